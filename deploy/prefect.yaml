# Written by `lupi deployments`. Deploy with: prefect --no-prompt deploy --all
# `pull: []` makes workers run the installed lupi, with no checkout.
pull: []
deployments:
- name: lupi
  entrypoint: lupi_flows.orchestration.scheduled.refresh
  parameters:
    settings_file: /etc/lupi/lupi.toml
  work_pool:
    name: lupi
  schedules:
  - cron: 0 3 * * *
  concurrency_limit: null
- name: lupi
  entrypoint: lupi_flows.orchestration.scheduled.classify
  parameters:
    settings_file: /etc/lupi/lupi.toml
  work_pool:
    name: lupi
  schedules:
  - cron: '*/10 * * * *'
  concurrency_limit: null
- name: lupi
  entrypoint: lupi_flows.orchestration.flows.study
  parameters:
    table: /data/catalog
    settings: {}
    cluster:
      scheduler: tls://dask-scheduler:8786
      tls:
        ca_file: /etc/dask-tls/dask.pem
        cert: /etc/dask-tls/dask.pem
  work_pool:
    name: lupi
- name: lupi
  entrypoint: lupi_flows.orchestration.flows.rebuild
  parameters:
    settings: {}
  work_pool:
    name: lupi
