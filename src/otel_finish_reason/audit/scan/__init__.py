"""Reading input in parts, on many workers, into a tally. Every command reads its input this way."""
