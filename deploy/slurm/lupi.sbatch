#!/bin/bash
# Runs a lupi command as a batch job, which submits its Dask workers as further jobs.
# From an environment that has lupi[jobqueue], on a file system that the nodes share:
#   sbatch lupi.sbatch study catalog --out study --settings lupi.toml
#SBATCH --job-name=lupi
#SBATCH --output=lupi-%j.log
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=04:00:00
# Two minutes before its time is up, lupi cancels its workers. Submit it again to resume.
#SBATCH --signal=B:TERM@120

exec lupi "$@"
