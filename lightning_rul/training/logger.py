"""A run's TensorBoard events."""

from collections.abc import Mapping
from pathlib import Path

from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.utilities import rank_zero_only
from tensorboard.compat.proto.summary_pb2 import Summary


class RunLogger(TensorBoardLogger):
    """TensorBoard events, straight in the run's folder.

    Args:
        folder: The run's folder.
        first_step: Where training starts. Events that a killed run left from there on are hidden,
            so that none is doubled.
    """

    def __init__(self, folder: Path, first_step: int | None = None) -> None:
        super().__init__(
            folder,
            name="",
            version="",
            default_hp_metric=False,
            purge_step=first_step,
            max_queue=10_000,
        )
        self.folder = folder

    @property
    def log_dir(self) -> str:
        """The folder as it is: Lightning would expand a $ in its name."""
        return str(self.folder)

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
        self.experiment.flush()
