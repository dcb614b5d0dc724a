"""Running a study's runs side by side: on this machine, or as a SLURM array. Both yield each run as it ends."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import torch

from lightning_rul.errors import UserError, require
from lightning_rul.study.worker import Run, work

# What a run imports only once it needs it.
PRELOAD = [
    "lightning_rul.study.worker",
    "matplotlib.backends.backend_agg",
    "tensorboard.backend.event_processing.event_accumulator",
    "torch.utils.tensorboard",
]


def run_locally(runs: list[Run], workers: int | None) -> Iterator[Run]:
    """Each run in a process of its own, so that a crash spares the rest: one at a time on each GPU, or on each core.

    The processes are forks of a server that has done the imports.
    """
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    gpus = [str(gpu) for gpu in range(torch.cuda.device_count())]
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(gpus)).split(",")[: len(gpus)]
    workers = workers or len(gpus) or cores
    context: Any = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    context.set_forkserver_preload(PRELOAD)
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for slot in range(workers):
        free.put(
            dict(os.environ) | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {})
        )

    def attend(run: Run) -> Run:
        environment = free.get()
        try:
            process = context.Process(
                target=work, args=(run, max(1, cores // workers), environment), daemon=True
            )
            process.start()
            process.join()
        finally:
            free.put(environment)
        return run

    pool = ThreadPoolExecutor(workers)
    try:
        yield from (
            future.result() for future in as_completed([pool.submit(attend, run) for run in runs])
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_on_slurm(runs: list[Run], parameters: dict[str, Any], logs: Path) -> Iterator[Run]:
    """One array with a task for each run. `parameters` are those of submitit's `SlurmExecutor`."""
    import submitit

    class Task(submitit.helpers.Checkpointable):
        """submitit requeues such a task before its time limit, and `work` then finds the run's last checkpoint."""

        def __call__(self, run: Run) -> None:
            work(run)

    require(
        submitit.SlurmExecutor.affinity() > 0,
        "SLURM's srun is not on this machine. Leave out --slurm.",
    )
    executor = submitit.SlurmExecutor(logs)
    try:
        executor.update_parameters(**{"job_name": "lightning-rul-study", "time": 120} | parameters)
        jobs = executor.map_array(Task(), runs)
    except (ValueError, RuntimeError) as error:
        raise UserError(f"SLURM did not take the study: {error}") from error
    owner = {job.job_id: run for job, run in zip(jobs, runs, strict=True)}
    yield from (owner[job.job_id] for job in submitit.helpers.as_completed(jobs, poll_frequency=2))
