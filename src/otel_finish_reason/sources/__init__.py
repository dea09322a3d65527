"""Where observations come from: spans, `generation()` blocks and replies on the wire."""
