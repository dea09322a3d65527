"""Everything that touches the OpenTelemetry SDK's own objects."""
