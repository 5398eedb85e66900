#!/usr/bin/env bash
# Runs one sweep script as a Slurm job array, a shard and a GPU for each task:
#
#   sbatch scripts/slurm/sweep.sbatch results scripts/sweeps/reference_study.lua
#   build/ropelab report results/*.jsonl
#
# Submit it again after a time limit or a lost node: each task resumes its own file.
# ROPELAB names the executable, which must be on a file system that the nodes share.
#SBATCH --job-name=ropelab
#SBATCH --array=1-4
#SBATCH --gpus=1
#SBATCH --time=01:00:00
set -euo pipefail

folder=${1:?usage: sweep.sbatch RESULTS_FOLDER SCRIPT [ARGS]}
shift
mkdir -p "$folder"
exec "${ROPELAB:-build/ropelab}" --shard slurm --resume --timeout 300 \
  --out "$folder/shard-$SLURM_ARRAY_TASK_ID.jsonl" "$@"
