"""A run's TensorBoard events."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.loggers.logger import rank_zero_experiment
from pytorch_lightning.utilities import rank_zero_only
from tensorboard.compat.proto.summary_pb2 import Summary

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

EVENTS = "events.out.tfevents."


class RunLogger(TensorBoardLogger):
    """TensorBoard events, straight in the run's folder.

    Args:
        folder: The run's folder.
        first_step: Where training starts. Events that a killed run left from there on are hidden,
            so that none is doubled.
    """

    def __init__(self, folder: Path, first_step: int | None = None) -> None:
        super().__init__(folder, name="", version="", default_hp_metric=False)
        self.folder = folder
        self.first_step = first_step

    @property
    def log_dir(self) -> str:
        """The folder as it is: Lightning would expand a $ in its name."""
        return str(self.folder)

    @property
    @rank_zero_experiment
    def experiment(self) -> "SummaryWriter":
        """The writer. Each loop of the trainer opens one, whose events follow all earlier ones."""
        if self._experiment is None:
            from torch.utils.tensorboard import SummaryWriter

            _make_way_for_new_events(self.folder)
            self._experiment = SummaryWriter(
                self.log_dir, purge_step=self.first_step, max_queue=10_000
            )
        return self._experiment

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """One event for all `metrics`. One each would take longer than the training step."""
        values = [
            Summary.Value(tag=tag, simple_value=float(value)) for tag, value in metrics.items()
        ]
        self.experiment.file_writer.add_summary(Summary(value=values), step)

    @rank_zero_only
    def save(self) -> None:
        """Flush the events. Lightning would also write an empty hparams.yaml."""
        if self._experiment is not None:
            self._experiment.flush()

    @rank_zero_only
    def finalize(self, status: str) -> None:
        """Close the writer."""
        super().finalize(status)
        self._experiment = None


def _make_way_for_new_events(folder: Path) -> None:
    """See to it that an event file made now sorts after those in `folder`.

    TensorBoard reads files in the order of their names, which hold the second, the host and the
    process. A file of the same second, or from a faster clock, could be read last and hide the new
    one's steps. The earlier files then get a number in front, which keeps their order.
    """
    files = sorted(folder.glob(f"*{EVENTS}*"))
    if not files or files[-1].name < f"{EVENTS}{int(time.time()):010d}":
        return
    for number, file in enumerate(files):
        if file.name.startswith(EVENTS):
            file.rename(file.with_name(f"{number:06d}.{file.name}"))
