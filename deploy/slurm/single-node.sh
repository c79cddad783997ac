#!/bin/bash
# Runs a study of simulated galaxies on a throwaway one-node SLURM and on a local cluster, and
# fails unless the numbers are equal. As root on Debian, in an environment with lupi[jobqueue]:
#   apt-get install slurmctld slurmd slurm-client munge iproute2
#   deploy/slurm/single-node.sh DIR
set -euo pipefail

# In namespaces of their own the daemons have loopback only, and end when this script does.
if [[ $$ != 1 ]]; then
    exec unshare --net --uts --pid --mount-proc --kill-child bash "$0" "${1:?give a new folder}"
fi
here=$(dirname "$(realpath "$0")")
mkdir "$1"
cd "$1"
hostname localhost
ip link set lo up
# SLURM's name lookup fails unless there is an address besides 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

await() {
    for _ in {1..120}; do "$@" && return; sleep 1; done
    echo "gave up waiting for: $*" >&2
    return 1
}

mkdir state spool
export SLURM_CONF=$PWD/slurm.conf
cat > slurm.conf <<CONF
ClusterName=lupi
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$PWD/munge.socket
SlurmUser=root
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobCompType=jobcomp/filetxt
JobCompLoc=$PWD/jobs.txt
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
# Room for the driver and two workers, whatever this machine has.
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=3 RealMemory=16000
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
mungekey --create --keyfile munge.key
munged --foreground --force --key-file "$PWD/munge.key" --socket "$PWD/munge.socket" \
    --pid-file "$PWD/munged.pid" --seed-file "$PWD/munged.seed" &> munged.log &
await test -S munge.socket
slurmctld -D &> slurmctld.log &
slurmd -D &> slurmd.log &
is_idle() { [[ $(sinfo --noheader --format %t) == idle ]]; }
await is_idle

lupi sandbox --port 8765 --galaxies 1000 &> sandbox.log &
await grep --quiet http sandbox.log
lupi catalog build --out catalog --skyserver http://127.0.0.1:8765 --min-interval 0

study=(study catalog --splits 3 --no-tune)
lupi "${study[@]}" --out local --workers 1
sed 's/^workers = .*/workers = 2/; /^interface = /d' "$here/lupi.toml" > lupi.toml
sbatch --wait --output driver.log "$here/lupi.sbatch" "${study[@]}" --out batch \
    --settings lupi.toml || { cat driver.log; exit 1; }
cut --delimiter ' ' --fields 1,4,5 jobs.txt

python - <<'PYTHON'
import pyarrow.parquet as pq

for name in ("results", "controls"):
    local, batch = (
        pq.read_table(f"{run}/{name}.parquet").drop_columns("seconds") for run in ("local", "batch")
    )
    if not local.equals(batch):
        raise SystemExit(f"{name}.parquet differs between the local run and SLURM")
    print(f"{name}.parquet: all {len(local)} fits are identical")
PYTHON
