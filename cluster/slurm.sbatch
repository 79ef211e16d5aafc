#!/usr/bin/env bash
# From a clone on the shared file system, with leadtime's environment active:
#
#     sbatch --nodes 4 cluster/slurm.sbatch sweep.toml results
#
# The same command resumes a sweep that ran out of time.
#SBATCH --job-name=leadtime
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --requeue
# Otherwise the failure of one node ends the whole allocation.
#SBATCH --no-kill
set -euo pipefail

script_directory=$SLURM_SUBMIT_DIR/cluster
head_ip=${HEAD_IP:-$(hostname -I | cut -d' ' -f1)}
mkdir -p "$HOME/.ray"
token_directory=$(mktemp -d "$HOME/.ray/job.XXXXXX")
export RAY_AUTH_TOKEN_PATH=$token_directory/token
trap 'jobs -p | xargs -r kill; wait; rm -r "$token_directory"' EXIT

# This script runs on the first node, which keeps a core for the driver.
"$script_directory/head.sh" "$head_ip" --num-cpus "$((SLURM_CPUS_ON_NODE - 1))" --include-dashboard false &
until [[ -s $RAY_AUTH_TOKEN_PATH ]] && ray health-check --address "$head_ip:6379" 2>/dev/null; do
    kill -0 $!
    sleep 1
done

if ((worker_count = SLURM_JOB_NUM_NODES - 1)); then
    srun --nodes "$worker_count" --ntasks "$worker_count" --exclude "$SLURMD_NODENAME" --cpu-bind none --no-kill \
        "$script_directory/worker.sh" "$head_ip" &
fi

"$script_directory/sweep.sh" "$1" "$2" --address "$head_ip:6379"
