# Jaeger with spans in memory, and no listener but these three.
receivers:
  otlp:
    protocols:
      http:
        endpoint: 127.0.0.1:${env:OTLP_PORT}
exporters:
  jaeger_storage_exporter:
    trace_storage: spans
extensions:
  jaeger_storage:
    backends:
      spans:
        memory:
          max_traces: 100000
  jaeger_query:
    storage:
      traces: spans
    http:
      endpoint: 127.0.0.1:${env:QUERY_PORT}
    grpc:
      endpoint: 127.0.0.1:${env:QUERY_GRPC_PORT}
service:
  extensions: [jaeger_storage, jaeger_query]
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
