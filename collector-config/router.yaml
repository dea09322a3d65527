# The first of two tiers: sends all spans of a trace to the same one of two Collectors that run collector.yaml,
# by the last digit of the trace id. It judges nothing, and any number of routers may run side by side.
# For another shard, add a filter, an exporter and a pipeline, and divide the sixteen digits again.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:FINISH_REASON_LISTEN_HOST:-127.0.0.1}:${env:FINISH_REASON_GRPC_PORT:-4317}
        max_recv_msg_size_mib: 20
      http:
        endpoint: ${env:FINISH_REASON_LISTEN_HOST:-127.0.0.1}:${env:FINISH_REASON_HTTP_PORT:-4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:FINISH_REASON_MEMORY_MIB:-1024}
  filter/shard_1:
    trace_conditions:
      - not IsMatch(span.trace_id.string, "[0-7]$")
  filter/shard_2:
    trace_conditions:
      - not IsMatch(span.trace_id.string, "[89a-f]$")

connectors:
  forward:

exporters:
  otlp_http/shard_1: &shard
    endpoint: ${env:FINISH_REASON_SHARD_1:-http://127.0.0.1:24318}
    retry_on_failure:
      initial_interval: 1s
      max_elapsed_time: 0s
    sending_queue:
      storage: file_storage/queue
      sizer: bytes
      queue_size: ${env:FINISH_REASON_QUEUE_BYTES:-2147483648}
  otlp_http/shard_2:
    <<: *shard
    endpoint: ${env:FINISH_REASON_SHARD_2:-http://127.0.0.1:24319}

extensions:
  file_storage/queue:
    directory: ${env:FINISH_REASON_DATA_DIR:-finish-reason-data}/router-queue
    create_directory: true
    directory_permissions: "0700"

service:
  extensions: [file_storage/queue]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:FINISH_REASON_LISTEN_HOST:-127.0.0.1}
                port: ${env:FINISH_REASON_TELEMETRY_PORT:-8888}
  pipelines:
    traces/in:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [forward]
    traces/shard_1:
      receivers: [forward]
      processors: [filter/shard_1]
      exporters: [otlp_http/shard_1]
    traces/shard_2:
      receivers: [forward]
      processors: [filter/shard_2]
      exporters: [otlp_http/shard_2]
    # Metrics and logs need no dividing. One shard takes them all, which keeps each series in order.
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/shard_1]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/shard_1]
