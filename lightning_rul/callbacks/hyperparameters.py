"""A run's settings for every logger, and its row in TensorBoard's HParams tab."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import Logger, TensorBoardLogger

from lightning_rul.callbacks.blocks import tensorboards
from lightning_rul.callbacks.watched import watched

ROW = "checkpoint/"  # the prefix of the scores that the tab shows, which are of one set of weights
ROW_SCORES = ("val/rmse", "val/nasa_score", "test/rmse", "test/nasa_score")
# The tab opens with five columns. These are declared by every run, also by one that lacks some.
FIRST_COLUMNS = {"w_max": 0.0, "lam_hs": 0.0, "lr": 0.0, "data": "", "seed": 0}


class Hyperparameters(pl.Callback):
    """Gives each logger the settings, and TensorBoard the scores that stand beside them."""

    def on_train_start(self, trainer: pl.Trainer, *_: Any) -> None:
        settings = _settings(trainer)
        for logger in trainer.loggers:
            if not isinstance(logger, TensorBoardLogger):
                logger.log_hyperparams(settings)
        for writer in tensorboards(trainer):
            for summary in _summaries(settings):
                # `file_writer` is None once an earlier loop has closed it.
                writer._get_file_writer().add_summary(summary, trainer.global_step)

    def on_validation_end(self, trainer: pl.Trainer, *_: Any) -> None:
        """The latest scores, unless a callback keeps the best checkpoint and shows its own."""
        keeps_best = any(hasattr(saver, "best_scores") for saver in trainer.checkpoint_callbacks)
        if trainer.state.fn == "fit" and not trainer.sanity_checking and not keeps_best:
            log_row(trainer.loggers, watched(trainer).validated, trainer.global_step - 1)

    def on_test_end(self, trainer: pl.Trainer, *_: Any) -> None:
        module = watched(trainer)
        replace_row(trainer.loggers, module.validated | module.scores, trainer.global_step - 1)


def log_row(loggers: Iterable[Logger], scores: Mapping[str, float], step: int) -> None:
    """Put these `scores` of one checkpoint in the run's row."""
    row = {ROW + tag: scores[tag] for tag in ROW_SCORES if tag in scores}
    for logger in loggers:
        if row and isinstance(logger, TensorBoardLogger):
            logger.log_metrics(row, max(step, 0))


def replace_row(loggers: Iterable[Logger], scores: Mapping[str, float], step: int) -> None:
    """Replace the whole row, so that no score of other weights stays beside these."""
    log_row(loggers, dict.fromkeys(ROW_SCORES, math.nan) | dict(scores), step)


def _settings(trainer: pl.Trainer) -> dict[str, Any]:
    module = watched(trainer)
    spec = module.network.spec
    optimizer = trainer.optimizers[0]
    rates = optimizer.param_groups[0] | optimizer.defaults  # a schedule notes its peak there
    settings = module.hyperparameters() | {
        "data": module.data.label,
        "seed": getattr(module.data, "seed", None),
        "lr": float(rates.get("initial_lr", rates["lr"])),
        "batch_size": module.data.batch_size,
        "window": spec.window,
        "max_rul": spec.max_rul,
        "history": spec.history,
        "augmentation": getattr(module.data, "augmentation", None) is not None,
        "precision": trainer.precision,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _summaries(settings: dict[str, Any]) -> list[Any]:
    """The tab's columns and this run's values. `add_hparams` would start a run of its own."""
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
    from torch.utils.tensorboard.summary import hparams

    # Only the scores' names are used: the tab shows the last value logged under each.
    scores = dict.fromkeys((ROW + tag for tag in ROW_SCORES), 0)
    columns, _, _ = hparams(FIRST_COLUMNS | settings, scores)
    _, start, end = hparams(settings, scores)
    plugin = columns.value[0].metadata.plugin_data
    content = HParamsPluginData.FromString(plugin.content)
    for column in content.experiment.hparam_infos:
        column.differs = column.name in FIRST_COLUMNS  # TensorBoard sorts by this, then by name
    plugin.content = content.SerializeToString()
    return [columns, start, end]
