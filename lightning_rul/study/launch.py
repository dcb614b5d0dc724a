"""Running a study's runs side by side, here or on SLURM. Both ways yield each run as it ends."""

import logging
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import torch

from lightning_rul.common.hardware import start_cuda
from lightning_rul.common.slurm import minutes
from lightning_rul.errors import UserError, require
from lightning_rul.study.worker import Run, work

# What a run imports only once it needs it.
PRELOAD = [
    "lightning_rul.study.worker",
    "matplotlib.backends.backend_agg",
    "sklearn.cluster",
    "tensorboard.backend.event_processing.event_accumulator",
    "torch.utils.tensorboard",
]
SLURM_DEFAULTS: dict[str, Any] = {"job_name": "lightning-rul-study", "time": 120}

log = logging.getLogger(__name__)


def run_locally(runs: list[Run], workers: int | None) -> Iterator[Run]:
    """Each run in a process of its own, so that a crash spares the rest.

    The processes are forks of a server that has done the imports. By default one runs on each GPU,
    or on each core.
    """
    cores = _usable_cores()
    gpus = _visible_gpus()
    # The server is a new program and no fork of this one, so its forks can still start CUDA.
    if failure := start_cuda():
        log.warning("%s\nUsing the CPU.", failure)
    workers = workers or (len(gpus) if gpus and not failure else cores)
    context: Any = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    context.set_forkserver_preload(PRELOAD)
    free: SimpleQueue[dict[str, str]] = SimpleQueue()  # the environment of each idle worker
    for slot in range(workers):
        own_gpu = {"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}
        free.put(dict(os.environ) | own_gpu)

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
        for future in as_completed([pool.submit(attend, run) for run in runs]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_on_slurm(runs: list[Run], parameters: dict[str, Any], logs: Path) -> Iterator[Run]:
    """One array with a task for each run. `parameters` are those of submitit's `SlurmExecutor`."""
    import submitit

    class Task(submitit.helpers.Checkpointable):
        """submitit requeues this before its time limit, and `work` then resumes the run."""

        def __call__(self, run: Run) -> None:
            work(run)

    parameters = SLURM_DEFAULTS | parameters
    parameters["time"] = minutes(parameters["time"])  # submitit calculates with it on a requeue
    require(
        submitit.SlurmExecutor.affinity() > 0,
        "SLURM's srun is not on this machine. Leave out --slurm.",
    )
    executor = submitit.SlurmExecutor(logs)
    try:
        executor.update_parameters(**parameters)
        jobs = executor.map_array(Task(), runs)
    except (ValueError, RuntimeError) as error:
        raise UserError(f"SLURM did not take the study: {error}") from error
    owner = {job.job_id: run for job, run in zip(jobs, runs, strict=True)}
    for job in submitit.helpers.as_completed(jobs, poll_frequency=2):
        yield owner[job.job_id]


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _visible_gpus() -> list[str]:
    """The names by which CUDA_VISIBLE_DEVICES knows this process's GPUs."""
    count = torch.cuda.device_count()
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return os.environ["CUDA_VISIBLE_DEVICES"].split(",")[:count]
    return [str(index) for index in range(count)]
