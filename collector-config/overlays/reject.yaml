# A span that violates the contract goes, whole, to a quarantine file in place of the back end.
# It is still audited and counted.

exporters:
  file/quarantine:
    path: ${env:FINISH_REASON_DATA_DIR:-finish-reason-data}/quarantine/spans.otlp.jsonl
    create_directory: true
    directory_permissions: "0700" # Whole spans hold prompts and replies.
    rotation:
      max_megabytes: 100
      max_backups: 0

processors:
  filter/not_violated:
    trace_conditions:
      - span.attributes["generation.contract"] == "violated"

service:
  pipelines:
    traces/backend:
      processors: [filter/not_violated]
    traces/quarantine:
      receivers: [forward/judged]
      processors: [filter/violated]
      exporters: [file/quarantine]
