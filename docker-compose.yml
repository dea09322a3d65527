# The demo, a Collector, Jaeger, Prometheus and Grafana on one machine. See docs/collector.md.
name: otel-finish-reason

services:
  # A new volume belongs to root, and the Collector's image runs as 10001 and has no shell.
  volume-owner:
    build: .
    user: root
    entrypoint: [chown, "10001:10001", /data]
    volumes:
      - collector-data:/data

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command:
      - --config=/etc/finish-reason/collector.yaml
      # - --config=/etc/finish-reason/overlays/reject.yaml
      # - --config=/etc/finish-reason/overlays/tail-sampling.yaml
    environment:
      FINISH_REASON_LISTEN_HOST: 0.0.0.0
      FINISH_REASON_DATA_DIR: /data
      FINISH_REASON_BACKEND_ENDPOINT: ${FINISH_REASON_BACKEND_ENDPOINT:-http://jaeger:4318}
      FINISH_REASON_BACKEND_HEADERS: ${FINISH_REASON_BACKEND_HEADERS:-[]}
    volumes:
      - ./collector-config:/etc/finish-reason:ro
      - collector-data:/data
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    depends_on:
      volume-owner:
        condition: service_completed_successfully
    restart: unless-stopped

  jaeger:
    image: jaegertracing/jaeger:2.23.0
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports:
      - 127.0.0.1:16686:16686
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/finish-reason/prometheus.yaml
      - --storage.tsdb.path=/prometheus
    volumes:
      - ./collector-config/prometheus:/etc/finish-reason:ro
      - prometheus-data:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.3.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/finish-reason.json
    volumes:
      - ./collector-config/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./collector-config/grafana/dashboards:/etc/grafana/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000
    restart: unless-stopped

  demo:
    build: .
    entrypoint: [sh, -c, "while true; do finish-reason demo; rm -rf /tmp/finish-reason-*; sleep 30; done"]
    init: true
    environment:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
    depends_on: [collector]

  # docker compose run --rm check
  check:
    build: .
    command: [check, /data/audit]
    volumes:
      - collector-data:/data:ro
    profiles: [tools]

volumes:
  collector-data:
  prometheus-data:
