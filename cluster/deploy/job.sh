#!/usr/bin/env bash
# Submits a sweep as a Ray job. Sonder must be installed on every node.
#
#   export RAY_API_SERVER_ADDRESS=http://HEAD:8265
#   cluster/deploy/job.sh cluster/deploy/sweep.toml s3://BUCKET/study
#
# The sweep file's folder is uploaded, with any game files and modules in it. That copy is
# temporary, so OUT is a storage URI or an absolute path on the head node.
set -euo pipefail
sweep=${1:?usage: job.sh SWEEP_FILE OUT}
out=${2:?usage: job.sh SWEEP_FILE OUT}
if [[ $out != /* && $out != *://* ]]; then
  echo "job.sh: OUT must be a storage URI or an absolute path, not $out" >&2
  exit 2
fi
exec ray job submit --working-dir "$(dirname "$sweep")" -- \
  sonder sweep "$(basename "$sweep")" --out "$out"
