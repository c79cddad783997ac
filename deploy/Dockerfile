# From the repository's root: docker build -f deploy/Dockerfile -t lupi:0.3.0 .
# One image serves every role, since lupi refuses workers that run other code than the driver.
FROM python:3.11.13-slim-bookworm

COPY pyproject.toml constraints.txt README.md /src/
COPY lupi_core /src/lupi_core
COPY catalogs /src/catalogs
COPY flows /src/flows
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && useradd --create-home --uid 1000 lupi \
    && install --directory --owner lupi /data

ENV DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false

# Both would otherwise be written inside the installed packages, which belong to root.
ENV NUMBA_CACHE_DIR=/home/lupi/numba \
    PREFECT_UI_STATIC_DIRECTORY=/home/lupi/ui

# Parallelism is Dask's.
ENV OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1 \
    NUMBA_NUM_THREADS=1

USER 1000
WORKDIR /home/lupi
CMD ["lupi", "--help"]
