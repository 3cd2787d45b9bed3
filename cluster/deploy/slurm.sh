#!/usr/bin/env bash
# A sweep on a Slurm allocation. With Sonder's environment active, and a shared home folder:
#
#   sbatch cluster/deploy/slurm.sh cluster/deploy/sweep.toml runs/study
#
# A minute before the time limit the trials checkpoint. Submit the same line again to go on.
#SBATCH --job-name=sonder
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail
sweep=${1:?usage: sbatch slurm.sh SWEEP_FILE OUT}
out=${2:?usage: sbatch slurm.sh SWEEP_FILE OUT}
sonder sweep "$sweep" --out "$out" --dry-run

# This job's own token, in a file that only its owner can read.
export RAY_AUTH_TOKEN_PATH=$HOME/.ray/token-$SLURM_JOB_ID
export RAY_USAGE_STATS_ENABLED=0
mkdir -p "$HOME/.ray"
(umask 077 && python -c 'import secrets; print(secrets.token_hex(32))' >"$RAY_AUTH_TOKEN_PATH")

# This script runs on the first node, which is the head. Slurm ends the steps when it exits.
head=$SLURMD_NODENAME
# Another job may share these nodes, so no port is Ray's usual one. 0 takes any that is free.
read -r port client_port < <(python -c '
import socket
servers = [socket.create_server(("", 0)) for _ in range(2)]
print(*(server.getsockname()[1] for server in servers))')
read -r cores memory store < <(python -c '
from sonder_envs.resources import memory_limit, usable_cores
size = memory_limit().size
print(usable_cores(), size * 9 // 10, size // 10)')
# Since Slurm 22.05, srun does not take --cpus-per-task from sbatch.
step=(srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-$cores}")
start=(ray start --block --num-cpus="$cores" --memory="$memory" --object-store-memory="$store"
  --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
# Ray's sockets need a short path, and it must be the same on every node.
export RAY_TMPDIR=/tmp/sonder-$SLURM_JOB_ID

"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$head" \
  "${start[@]}" --head --port="$port" --ray-client-server-port="$client_port" \
  --include-dashboard=false &
head_step=$!
until timeout 12 ray health-check --address="$head:$port" 2>/dev/null; do
  if ! kill -0 "$head_step" 2>/dev/null; then
    echo "slurm.sh: Ray's head on $head ended as it started; its error is above" >&2
    exit 1
  fi
  echo "Waiting for Ray's head on $head:$port" >&2
  sleep 2
done
if ((SLURM_JOB_NUM_NODES > 1)); then
  workers=$((SLURM_JOB_NUM_NODES - 1))
  "${step[@]}" --nodes="$workers" --ntasks="$workers" --exclude="$head" \
    "${start[@]}" --address="$head:$port" &
fi

exec sonder sweep "$sweep" --out "$out" --address "$head:$port"
