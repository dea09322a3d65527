"""From paths to records and raw spans: finding files, compression, framing, and one file for each format."""
