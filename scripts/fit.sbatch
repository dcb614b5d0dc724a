#!/bin/bash
# One task for each GPU. Options before the script's name are SLURM's, and those after it are fit's:
#
#   sbatch --ntasks-per-node 8 --gpus-per-node 8 scripts/fit.sbatch --config book.yaml --config multi_gpu.yaml
#
# Submit from a folder that all nodes share, with lightning-rul on the PATH. The run goes to runs/slurm_JOBID, and
# carries on from its last checkpoint whenever the job is requeued. After scancel, submit again with only
# --ckpt_path runs/slurm_JOBID.
#SBATCH --job-name=lightning-rul
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -euo pipefail

root=runs name=slurm_$SLURM_JOB_ID checkpoint= previous=
for option in "$@"; do
    [[ $option == --*=* ]] && pair=$option || pair=$previous=$option
    case $pair in
        --trainer.default_root_dir=*) root=${pair#*=} ;;
        --run_name=*) name=${pair#*=} ;;
        --ckpt_path=*) checkpoint=${pair#*=} ;;
    esac
    previous=${option/*=*/}
done
own=(--trainer.default_root_dir "$root")
if [ -z "$checkpoint" ]; then  # a given checkpoint carries on in its own folder
    own+=(--run_name "$name")
    if [ "${SLURM_RESTART_COUNT:-0}" -gt 0 ] && [ -f "$root/$name/checkpoints/best.ckpt" ]; then  # saved first
        own+=(--ckpt_path "$root/$name" --trust true)  # this job wrote it
    fi
fi

# A node's name need not resolve, but SLURM knows its address.
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
MASTER_ADDR=${MASTER_ADDR:-$(sinfo --noheader --nodes "$first" --Format NodeAddr:255 | awk 'NR == 1 {print $1}')}
export MASTER_ADDR

# A minute before the time limit, go back into the queue.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1

srun --kill-on-bad-exit=1 --cpus-per-task "${SLURM_CPUS_PER_TASK:-1}" lightning-rul fit "$@" \
    --trainer.num_nodes "$SLURM_JOB_NUM_NODES" --trainer.devices "$SLURM_NTASKS_PER_NODE" "${own[@]}" &
wait $!
