# Choose three secrets, keep them for later starts, and then start:
#   export POSTGRES_PASSWORD=$(openssl rand -hex 24) PREFECT_API_AUTH_STRING=lupi:$(openssl rand -hex 24)
#   export LUPI_DASK_PEM=$(openssl req -x509 -newkey rsa:3072 -nodes -days 3650 -subj /CN=lupi -keyout -)
#   docker compose -f deploy/compose.yaml up --build
# Only Prefect's UI is published, on loopback, but this machine's users can reach every container.
name: lupi

x-lupi: &lupi
  image: lupi:0.3.0
  pull_policy: never
  init: true
  restart: unless-stopped
  environment:
    PREFECT_API_URL: http://prefect-server:4200/api
    PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?choose a secret for Prefect, as USER:PASSWORD}
  secrets:
    - {source: dask, target: /etc/dask-tls/dask.pem}
  volumes:
    - data:/data
    - ./lupi.toml:/etc/lupi/lupi.toml:ro

services:
  postgres:
    image: postgres:15.13-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  prefect-server:
    <<: *lupi
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    pull_policy: build
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${POSTGRES_PASSWORD:?}
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?}
      PREFECT_UI_API_URL: /api
    secrets: []
    volumes: []
    ports:
      - 127.0.0.1:4200:4200
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 5s
      retries: 60
    depends_on:
      postgres: {condition: service_healthy}

  prefect-worker:
    <<: *lupi
    command: prefect worker start --pool lupi --type process --install-policy never
    depends_on:
      prefect-server: {condition: service_healthy}

  # Fails, and is restarted, until the worker has created its pool.
  deploy:
    <<: *lupi
    restart: on-failure:10
    command:
      - sh
      - -c
      - lupi deployments /etc/lupi/lupi.toml > prefect.yaml && prefect --no-prompt deploy --all
    depends_on: [prefect-worker]

  dask-scheduler:
    <<: *lupi
    command: >-
      dask scheduler --port 8786 --protocol tls --dashboard-address 127.0.0.1:0
      --tls-ca-file /etc/dask-tls/dask.pem --tls-cert /etc/dask-tls/dask.pem

  dask-worker:
    <<: *lupi
    command: >-
      dask worker tls://dask-scheduler:8786 --nthreads 1 --memory-limit 2GB
      --dashboard-address 127.0.0.1:0
      --tls-ca-file /etc/dask-tls/dask.pem --tls-cert /etc/dask-tls/dask.pem
    deploy:
      replicas: 2
    depends_on: [dask-scheduler]

secrets:
  dask: {environment: LUPI_DASK_PEM}

volumes:
  data:
  database:
