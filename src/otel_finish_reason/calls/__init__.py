"""One record for each call, however many spans describe it. No OpenTelemetry and no I/O."""
