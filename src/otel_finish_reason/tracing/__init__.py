"""The span processor, the exporter and what they share."""
