"""The proxy, and running a command behind it."""
