"""What the commands keep of the records. Each part of the input fills a tally, and the tallies are merged."""
