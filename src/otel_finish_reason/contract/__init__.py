"""The record, how it is derived and the rules that judge it. No OpenTelemetry and no I/O."""
