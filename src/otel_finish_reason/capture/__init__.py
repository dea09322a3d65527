"""Read providers' own replies: on the wire with `instrument()`, or by hand with `generation()`."""
