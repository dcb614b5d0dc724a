"""Training windows per second and time to accuracy on FD001, on the GPU if there is one.

python benchmarks/throughput.py [--epochs N] [options of fit, such as --trainer.devices 8]
"""

import argparse
import tempfile
import time
from typing import Any

import pytorch_lightning as pl
import torch

from lightning_rul.runs.arguments import RunCLI
from lightning_rul.runs.fit import fit

TARGETS = {"amnl.yaml": 8.0, "book.yaml": 18.0}  # validation RMSE


class Stopwatch(pl.Callback):
    """Times the training steps, less the first few, which warm up, and notes when the target is first met."""

    def __init__(self, target: float) -> None:
        self.target, self.seconds, self.steps, self.reached = target, 0.0, 0, None

    def now(self) -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    def on_train_start(self, *_: Any) -> None:
        self.start = self.now()

    def on_train_batch_start(self, trainer: pl.Trainer, _: Any, __: Any, index: int) -> None:
        if index == (0 if trainer.current_epoch else 5):
            self.since = self.now(), trainer.global_step

    def on_validation_start(self, trainer: pl.Trainer, _: Any) -> None:
        self.seconds += self.now() - self.since[0]
        self.steps += trainer.global_step - self.since[1]

    def on_validation_end(self, _: Any, module: Any) -> None:
        if self.reached is None and module.scores["val/rmse"] <= self.target:
            self.reached = self.now() - self.start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--epochs", type=int, default=15, help="of the book's network")
    given, options = parser.parse_known_args()
    lines = []
    for config, target in TARGETS.items():
        with tempfile.TemporaryDirectory() as folder:
            epochs = [f"--trainer.max_epochs={given.epochs}"] if config == "book.yaml" else []
            cli = RunCLI("fit", ["--config", config, f"--trainer.default_root_dir={folder}", *epochs, *options])
            watch = Stopwatch(target)
            cli.config_init.trainer.callbacks = [*(cli.config_init.trainer.callbacks or []), watch]
            trainer, _ = fit(cli)
        device = trainer.strategy.root_device
        hardware = (
            torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"
        )
        reached = "not reached" if watch.reached is None else f"after {watch.reached:.1f} s"
        lines.append(
            f"{config} on {trainer.world_size} x {hardware}, {trainer.precision}: "
            f"{watch.steps * cli.datamodule.batch_size / watch.seconds:,.0f} windows/s; val/rmse {target:g} {reached}"
        )
    if trainer.is_global_zero:
        print(*lines, sep="\n")


if __name__ == "__main__":
    main()
