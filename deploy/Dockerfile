# One image for every service. BASE_IMAGE is any Debian 12 or later, or Ubuntu 24.04 or later.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates git python3 python3-venv redis-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -m 1777 /data /secrets /spare /workspace

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY shared /src/shared
COPY services /src/services
RUN python3 -m venv /opt/agentd \
    && /opt/agentd/bin/pip install --no-cache-dir -c /src/constraints.txt \
        '/src[otel]' 'python-dotenv[cli]' \
    && rm -rf /src

# More Debian packages, for the tools that actors should have.
ARG PACKAGES=""
RUN if [ -n "${PACKAGES}" ]; then \
        apt-get update \
        && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ${PACKAGES} \
        && rm -rf /var/lib/apt/lists/*; \
    fi
COPY deploy/bin /usr/local/bin

ENV HOME=/tmp AGENTD_WORKSPACE=/workspace
USER 1000:1000
WORKDIR /workspace
ENTRYPOINT ["tini", "--"]
CMD ["agentd", "--help"]
