global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: podledger
    # The name resolves to every worker, however many `--scale` starts.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8080
        refresh_interval: 5s
    metric_relabel_configs:
      # A cluster or partition moves between workers with its totals. Without `instance` it stays one series,
      # so rate() sees no restart when it leaves and no jump when it comes back.
      - source_labels: [cluster, partition]
        separator: ""
        regex: .+
        target_label: instance
        replacement: ""
