apiVersion: 1
providers:
  - name: finish-reason
    type: file
    options:
      path: /etc/grafana/dashboards
