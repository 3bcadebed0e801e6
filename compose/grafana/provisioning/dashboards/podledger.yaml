apiVersion: 1
providers:
  - name: podledger
    type: file
    options:
      path: /etc/grafana/dashboards
