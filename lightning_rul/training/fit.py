"""Training a model into a run folder. The command line and studies both come here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import yaml
from pytorch_lightning.callbacks import ModelCheckpoint

from lightning_rul.callbacks.best_and_last import BestAndLast
from lightning_rul.callbacks.progress import FitProgress
from lightning_rul.common.files import write_text
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.errors import UserError, require
from lightning_rul.losses import LinearDecay
from lightning_rul.model.checkpoint import LAST, Checkpoint
from lightning_rul.training.logger import RunLogger
from lightning_rul.training.module import DualTaskModule
from lightning_rul.training.own_checkpoints import place_beside
from lightning_rul.training.ranks import ending_together
from lightning_rul.training.run_folder import (
    CHECKPOINTS,
    CONFIG,
    claim,
    folder_of,
    holds_run,
    new_folder,
    read_curves,
)
from lightning_rul.training.trainer import TrainerOptions, as_list, make_trainer

WITHOUT_RECIPE = "# Trained from Python, so only the data's settings are known.\n"


@dataclass(frozen=True)
class FitResult:
    """A finished fit. On several ranks, only the first knows the paths."""

    trainer: pl.Trainer
    folder: Path | None = None
    best_checkpoint: Path | None = None
    best_epoch: int = 0  # counted from 0
    best_scores: dict[str, float] = field(default_factory=dict)


def fit(
    model: DualTaskModule,
    data: WindowDataModule,
    trainer_options: TrainerOptions | None = None,
    *,
    run_name: str | None = None,
    resume: Checkpoint | str | Path | None = None,
    cpu_bf16: bool = False,
    callbacks: Sequence[pl.Callback] = (),
    config: dict[str, Any] | None = None,
    show_summary: Callable[[dict[str, str]], None] | None = None,
) -> FitResult:
    """Train `model` on `data`, and write the curves and checkpoints to a run folder.

    Args:
        model: The model.
        data: Its data.
        trainer_options: Arguments of Lightning's `Trainer`, such as `max_epochs`.
        run_name: The run's folder in `default_root_dir`. None: a new one, or that of `resume`.
        resume: A checkpoint to carry on from, or a folder: the newest last.ckpt under it. As in
            Lightning, its optimiser and schedule carry on with their stored settings.
        cpu_bf16: Whether to use bf16 also on a CPU that has it, unless a precision is given.
        callbacks: More callbacks, beside those in `trainer_options`. A progress bar replaces this
            package's, and a `ModelCheckpoint` saves beside best.ckpt unless it has a `dirpath`.
        config: The recipe that made these arguments, for config.yaml and the checkpoints.
        show_summary: Called before training with the data, the model and the hardware in words.
    """
    options = dict(trainer_options or {})
    options["callbacks"] = [*as_list(options.get("callbacks")), *callbacks]
    require(
        options.get("max_epochs") != 0 and options.get("max_steps") != 0,
        "trainer.max_epochs and max_steps must not be 0.",
    )
    checkpoint = Checkpoint.read(resume, LAST) if isinstance(resume, str | Path) else resume
    trainer = make_trainer(options, cpu_bf16)
    model.recipe_config = config
    if checkpoint:
        model.restore(checkpoint, resuming=True)
    if trainer.is_global_zero:
        # Bad data then ends the run before it has a folder or other ranks.
        data.prepare_data()
        model.build(data)
        summary = _summary(trainer, model, data)
        if show_summary:
            show_summary(summary)

    writes = not options.get("fast_dev_run")
    with ExitStack() as stack:
        root = Path(trainer.default_root_dir)
        folder = None
        if writes and trainer.is_global_zero:
            folder = stack.enter_context(_own_folder(root, run_name, data.label, checkpoint))
            _write_config(folder, config, data, checkpoint)
        # The other ranks need the same callbacks and logger, but write nothing through them.
        checkpoints = (folder or root) / CHECKPOINTS
        for callback in trainer.checkpoint_callbacks:
            if isinstance(callback, ModelCheckpoint):
                place_beside(callback, checkpoints)
        was_tested = bool(checkpoint and folder and "test/rmse" in read_curves(folder))
        saver = BestAndLast(checkpoints, was_tested)
        saves = writes and options.get("enable_checkpointing") is not False
        own_callbacks: list[pl.Callback] = []
        if saves:
            own_callbacks.append(saver)
        if options.get("enable_progress_bar") is not False and not trainer.progress_bar_callback:
            own_callbacks.append(FitProgress())
        trainer.callbacks += own_callbacks  # type: ignore[attr-defined]
        logger = RunLogger(folder or root, first_step=checkpoint.step if checkpoint else 0)
        if writes and options.get("logger") is not False:
            trainer.loggers = [logger, *as_list(options.get("logger"))]
        with ending_together(trainer):
            trainer.fit(model, datamodule=data, ckpt_path=checkpoint.path if checkpoint else None)
        logger.first_step = None  # later loops of this trainer must not hide the steps just made

    if not (saves and folder):
        return FitResult(trainer, folder)
    best = Path(saver.best_model_path)
    if not saver.best_scores and best.exists():  # spawned ranks train with copies of the callbacks
        saver.load_state_dict(Checkpoint.read(best).content["callbacks"][saver.state_key])
    return FitResult(trainer, folder, best, saver.best_epoch, saver.best_scores)


@contextmanager
def _own_folder(
    root: Path, name: str | None, label: str, resumed: Checkpoint | None
) -> Iterator[Path]:
    """The folder of the resumed run, the named one or a new one, which no other fit can enter."""
    resumed_folder = folder_of(resumed.path) if resumed else None
    folder = (resumed_folder or new_folder(root, label)) if name is None else root / name
    with claim(folder):
        # Only the claim's holder can be sure that no other run is about to save here.
        if not _carries_on(folder, resumed) and holds_run(folder):
            raise UserError(
                f"{folder} holds a run. Choose another --run_name, or resume: --ckpt_path {folder}"
            )
        yield folder


def _carries_on(folder: Path, resumed: Checkpoint | None) -> bool:
    """Whether `folder` is that of the run that is resumed."""
    resumed_folder = folder_of(resumed.path) if resumed else None
    return resumed_folder is not None and resumed_folder.resolve() == folder.resolve()


def _write_config(
    folder: Path, config: dict[str, Any] | None, data: WindowDataModule, resumed: Checkpoint | None
) -> None:
    name = CONFIG
    if resumed and _carries_on(folder, resumed):
        name = f"config_from_step_{resumed.step}.yaml"
    if config is None:
        text = WITHOUT_RECIPE + yaml.safe_dump({"data": data.settings_to_store()}, sort_keys=False)
    else:
        text = yaml.safe_dump(config, sort_keys=False)
    write_text(folder / name, text)


def _summary(trainer: pl.Trainer, model: DualTaskModule, data: WindowDataModule) -> dict[str, str]:
    slots = model.describe()
    parts = [slots["backbone"], *(slots[f"{task}_head"] for task in model.network.chosen_heads)]
    parameters = sum(parameter.numel() for parameter in model.network.parameters())
    regime = f": {model.weight_fn.regime}" if isinstance(model.weight_fn, LinearDecay) else ""
    device = trainer.strategy.root_device.type
    return data.summary(model.data_request) | {
        "network": f"{', '.join(parts)}, {parameters:,} parameters",
        "weight": slots["weight_fn"] + regime,
        "loss": f"{slots['error']}, lam_hs {slots['lam_hs']}",
        "hardware": f"{trainer.world_size} x {device}, {trainer.precision}",
    }
