#!/bin/bash
# One task for each GPU. Options before the script's name are SLURM's, and those after it are fit's:
#
#   sbatch --ntasks-per-node 8 --gpus-per-node 8 scripts/fit.sbatch --config book.yaml --config multi_gpu.yaml
#
# Submit from a folder that all nodes share, with lightning-rul on the PATH. The run goes to runs/slurm_JOBID, and
# carries on from its last checkpoint whenever the job is requeued.
#SBATCH --job-name=lightning-rul
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -euo pipefail

name=slurm_$SLURM_JOB_ID
last=runs/$name/checkpoints/last.ckpt
resume=()
if [ -f "$last" ]; then
    resume=(--ckpt_path "$last" --trust true)  # this job wrote it
fi

# A node's name need not resolve, but SLURM knows its address.
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
MASTER_ADDR=${MASTER_ADDR:-$(sinfo --noheader --nodes "$first" --Format NodeAddr:255 | awk 'NR == 1 {print $1}')}
export MASTER_ADDR

# A minute before the time limit, go back into the queue.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1

srun --kill-on-bad-exit=1 --cpus-per-task "${SLURM_CPUS_PER_TASK:-1}" lightning-rul fit "$@" \
    --trainer.num_nodes "$SLURM_JOB_NUM_NODES" --trainer.devices "$SLURM_NTASKS_PER_NODE" \
    --trainer.default_root_dir runs --run_name "$name" ${resume[@]+"${resume[@]}"} &
wait $!
