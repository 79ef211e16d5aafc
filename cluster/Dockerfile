# From the root of a clone: docker build -f cluster/Dockerfile -t leadtime:0.1.0 .
FROM python:3.14-slim

# KubeRay's health checks call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -r /var/lib/apt/lists/*
RUN useradd --create-home --uid 1000 leadtime

COPY pyproject.toml constraints.txt README.md LICENSE /opt/leadtime/
COPY leadtime /opt/leadtime/leadtime
COPY cluster/*.sh /opt/leadtime/cluster/
RUN pip install --no-cache-dir --constraint /opt/leadtime/constraints.txt "/opt/leadtime[cluster,controls]"

USER 1000
WORKDIR /home/leadtime
# Ray probes cloud metadata services unless this file is in its home directory.
RUN echo '{}' >ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled \
    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
# Otherwise concurrent jobs continually restart each other's worker processes.
ENV RAY_idle_worker_killing_time_threshold_ms=120000
