#!/usr/bin/env bash
# Submits a sweep as a Ray job. Sonder must be installed on every node.
#
#   export RAY_API_SERVER_ADDRESS=http://HEAD:8265
#   cluster/deploy/job.sh cluster/deploy/sweep.toml s3://BUCKET/study
#
# The sweep file's folder is uploaded, with any game files and modules in it, but without the runs
# that none of them names. OUT is a storage URI or a path on the head node, where a relative one
# starts at ~/sonder-jobs.
set -euo pipefail
sweep=${1:?usage: job.sh SWEEP_FILE OUT}
out=${2:?usage: job.sh SWEEP_FILE OUT}
folder=$(dirname "$sweep")
environment=$(python3 "$(dirname "$0")/excludes.py" "$folder")
exec ray job submit --working-dir "$folder" --runtime-env-json "$environment" -- \
  sonder sweep "$(basename "$sweep")" --out "$out"
