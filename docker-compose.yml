# `docker compose up` starts a cluster and its page, and says what to do next.
# Settings and tokens come from .env beside this file. docs/deployment.md lists them.

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  args: &build-args
    BASE_IMAGE: ${AGENTD_BASE_IMAGE:-debian:bookworm-slim}
    PACKAGES: ${AGENTD_PACKAGES:-}

x-container: &container
  build: *build
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  AGENTD_CHOSEN_WORKSPACE: ${AGENTD_WORKSPACE:-}

x-service: &service
  <<: *container
  user: ${AGENTD_USER:-1000:1000}
  volumes:
    - ${AGENTD_WORKSPACE:-.}:/workspace
    - spare:/spare
    - secrets:/secrets:ro
  environment: *environment
  depends_on:
    redis:
      condition: service_healthy
  healthcheck:
    test: [CMD, agentd-healthy]
    interval: 5s
    start_period: 20s

# A service's volumes, and the folder that has .env.
x-with-settings: &volumes-with-settings
  - ${AGENTD_WORKSPACE:-.}:/workspace
  - spare:/spare
  - secrets:/secrets:ro
  - .:/settings:ro

# Docker's default profiles and its masked /proc each keep bubblewrap from making a sandbox.
x-sandboxing: &sandboxing
  <<: *service
  stop_grace_period: 5m
  security_opt:
    - no-new-privileges:true
    - seccomp=unconfined
    - apparmor=unconfined
    - ${AGENTD_PROC_OPTION:-systempaths=unconfined}

services:
  redis:
    <<: *container
    command: [agentd-redis]
    ports: ["127.0.0.1:${AGENTD_REDIS_PORT:-6380}:6379"]
    environment:
      AGENTD_REDIS_PORT: ${AGENTD_REDIS_PORT:-6380}
    volumes: ["data:/data", "secrets:/secrets"]
    healthcheck:
      test: [CMD-SHELL, "agentd-redis-cli ping | grep -q PONG"]
      interval: 2s
      start_period: 60s

  worker:
    <<: *sandboxing
    command: [agentd, worker, --health-port, "8080"]
    volumes: *volumes-with-settings
    environment:
      <<: *environment
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:

  watcher:
    <<: *service
    command: [agentd, watcher, --health-port, "8080"]
    volumes: *volumes-with-settings
    environment:
      <<: *environment
      AGENTD_RETENTION:
      OTEL_EXPORTER_OTLP_ENDPOINT:

  ui:
    <<: *service
    command: [agentd-welcome, agentd-ui, --port, "${AGENTD_UI_PORT:-8420}"]
    ports: ["127.0.0.1:${AGENTD_UI_PORT:-8420}:${AGENTD_UI_PORT:-8420}"]
    environment:
      <<: *environment
      AGENTD_UI_TOKEN:
    healthcheck:
      test: [CMD, agentd-healthy, "${AGENTD_UI_PORT:-8420}", /static/icon.svg]
      interval: 5s
      start_period: 20s

  # An example toolchain, with a C compiler and no API key: docker compose --profile runner up
  runner:
    <<: *sandboxing
    profiles: [runner]
    build:
      <<: *build
      args:
        <<: *build-args
        PACKAGES: gcc libc6-dev make
    command: [agentd, runner, --toolchain, c, --health-port, "8080"]

  # Prometheus, reading every worker's and the watcher's /metrics: docker compose --profile metrics up
  prometheus:
    <<: *container
    profiles: [metrics]
    build:
      <<: *build
      args:
        <<: *build-args
        PACKAGES: prometheus
    command: [prometheus, --config.file=/etc/agentd-prometheus.yml, --storage.tsdb.path=/data]
    ports: ["127.0.0.1:${AGENTD_PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./deploy/prometheus.yml:/etc/agentd-prometheus.yml:ro", "metrics:/data"]

volumes:
  data:
  metrics:
  spare:
  secrets:
