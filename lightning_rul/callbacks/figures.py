"""Pictures and settings for TensorBoard."""

from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

from lightning_rul.callbacks.blocks import tensorboards

POINTS = 5000


class Figures(pl.Callback):
    """Fills the HParams tab, and draws the weight curve and the last validation's predictions against the truth."""

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        for writer in tensorboards(trainer):
            from torch.utils.tensorboard.summary import hparams

            # Only the metrics' names are used: the tab shows the last value logged under each.
            metrics = dict.fromkeys(
                ("val/rmse", "val/nasa_score", "test/rmse", "test/nasa_score"), 0
            )
            for summary in hparams(_settings(trainer, pl_module), metrics):
                writer.file_writer.add_summary(summary, trainer.global_step)
            rul = torch.linspace(0, pl_module.network.layout.max_rul, 500, device=pl_module.device)
            axes = _axes("weight", "Per-sample weight")
            axes.plot(rul.cpu(), pl_module.sample_weight(rul).detach().cpu())
            axes.set_ylim(bottom=0)
            _add(writer, "weight_curve", axes, trainer.global_step)

    def on_train_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        for writer in tensorboards(trainer) if pl_module.scores else ():
            known = pl_module.outcomes[pl_module.outcomes.observed]
            every = len(known.rul) // POINTS + 1
            axes = _axes("predicted RUL", f"Validation units: {pl_module.data.label}")
            axes.plot(known.label[::every], known.prediction[::every], ".", markersize=3, alpha=0.3)
            axes.axline((0, 0), slope=1, color="black", linewidth=1)
            _add(writer, "val/predicted_against_true", axes, trainer.global_step - 1)


def _settings(trainer: pl.Trainer, module: Any) -> dict[str, Any]:
    layout, data = module.network.layout, module.data
    return module.describe() | {
        "data": data.label,
        "seed": data.seed,
        "lr": float(trainer.optimizers[0].defaults["lr"]),
        "batch_size": data.batch_size,
        "window": layout.window,
        "max_rul": layout.max_rul,
        "history": layout.history,
        "augmentation": data.augmentation is not None,
        "precision": trainer.precision,
    }


def _axes(ylabel: str, title: str) -> Any:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(5, 4)).add_axes(
        (0.14, 0.13, 0.82, 0.78), xlabel="true RUL, capped", ylabel=ylabel
    )
    axes.set_title(title, parse_math=False)
    return axes


def _add(writer: Any, tag: str, axes: Any, step: int) -> None:
    """As `add_figure`, which imports pyplot and with it a window system."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    writer.add_image(tag, np.asarray(canvas.buffer_rgba()), step, dataformats="HWC")
