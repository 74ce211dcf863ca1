# AGENTD_WORKSPACE=~/project docker compose up --scale worker=3
# docker compose exec watcher agentd run task.md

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

x-service: &service
  <<: *container
  user: ${AGENTD_USER:-1000:1000}
  volumes:
    - ${AGENTD_WORKSPACE:-.}:/workspace
    - secrets:/secrets:ro
  depends_on:
    redis:
      condition: service_healthy
  healthcheck:
    test: [CMD, agentd-healthy]
    interval: 5s
    start_period: 20s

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
    volumes: ["data:/data", "secrets:/secrets"]
    healthcheck:
      test: [CMD-SHELL, "agentd-redis-cli ping | grep -q PONG"]
      interval: 2s
      start_period: 60s

  worker:
    <<: *sandboxing
    command: [agentd, worker, --health-port, "8080"]
    environment: [ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL]

  watcher:
    <<: *service
    command: [agentd, watcher, --health-port, "8080"]
    environment: [AGENTD_RETENTION]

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

volumes:
  data:
  secrets:
