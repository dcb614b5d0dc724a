"""Pictures for TensorBoard."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pytorch_lightning as pl

from lightning_rul.callbacks.blocks import tensorboards
from lightning_rul.callbacks.watched import watched

if TYPE_CHECKING:  # both are slow to import, and a run without TensorBoard needs neither
    from matplotlib.axes import Axes
    from torch.utils.tensorboard import SummaryWriter

POINTS = 5000


class Figures(pl.Callback):
    """Draws the weight curve and predicted against true RUL."""

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        module = watched(trainer)
        for writer in tensorboards(trainer):
            rul, weight = module.sample_weight.probe(pl_module.device)
            axes = _axes("weight", "Per-sample weight")
            axes.plot(rul.cpu(), weight.detach().cpu(), "." if module.sample_weight.facts else "-")
            axes.set_ylim(bottom=0)
            _add_picture(writer, "weight_curve", axes, trainer.global_step)

    def on_train_end(self, trainer: pl.Trainer, *_: Any) -> None:
        module = watched(trainer)
        if not module.scores:
            return
        for writer in tensorboards(trainer):
            known = module.outcomes[module.outcomes.observed]
            every = len(known.rul) // POINTS + 1
            axes = _axes("predicted RUL", f"Validation units: {module.data.label}")
            axes.plot(known.label[::every], known.prediction[::every], ".", markersize=3, alpha=0.3)
            axes.axline((0, 0), slope=1, color="black", linewidth=1)
            _add_picture(writer, "val/predicted_against_true", axes, trainer.global_step - 1)


def _axes(ylabel: str, title: str) -> "Axes":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 4))
    axes = figure.add_axes((0.14, 0.13, 0.82, 0.78), xlabel="true RUL, capped", ylabel=ylabel)
    axes.set_title(title, parse_math=False)
    return axes


def _add_picture(writer: "SummaryWriter", tag: str, axes: Any, step: int) -> None:
    """As `add_figure`, which imports pyplot and with it a window system."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    writer.add_image(tag, np.asarray(canvas.buffer_rgba()), step, dataformats="HWC")
