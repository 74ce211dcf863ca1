# For the compose stack's profile `metrics`. Docker's DNS lists every replica of a service.
global:
  scrape_interval: 15s
scrape_configs:
  - job_name: agentd
    dns_sd_configs:
      - {names: [worker, watcher], type: A, port: 8080, refresh_interval: 15s}
