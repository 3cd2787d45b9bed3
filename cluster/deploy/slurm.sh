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
port=$((20000 + SLURM_JOB_ID % 10000))
start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK")
srun --nodes=1 --ntasks=1 --nodelist="$head" \
  "${start[@]}" --head --port="$port" --include-dashboard=false &
for _ in {1..60}; do
  ray health-check --address="$head:$port" 2>/dev/null && break
  sleep 2
done
if ((SLURM_JOB_NUM_NODES > 1)); then
  workers=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes="$workers" --ntasks="$workers" --exclude="$head" \
    "${start[@]}" --address="$head:$port" &
fi

exec sonder sweep "$sweep" --out "$out" --address "$head:$port"
