"""Saving a module and loading it again."""

import zipfile
from collections.abc import Collection
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, Self

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from lightning_rul.common.loading import SafeLoading, open_verified
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.errors import UserError
from lightning_rul.model import arguments
from lightning_rul.model.checkpoint import KEY, NETWORK, Checkpoint, StoredModule, own_entry
from lightning_rul.training.checkpoint_io import AtomicCheckpointIO
from lightning_rul.training.hooks import essential
from lightning_rul.training.network_module import LOSS_PARTS, NetworkModule

# The caller's word during `load_from_checkpoint`, for a subclass that takes no `trust`.
_loading_with_trust: ContextVar[bool] = ContextVar("trust", default=False)


class CheckpointModule(SafeLoading, NetworkModule):
    """The part of `DualTaskModule` that writes and reads checkpoints."""

    init_arguments: dict[str, Any]  # that the module was made with, by name

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Note the arguments here, where those of any subclass pass."""
        self = super().__new__(cls)
        vars(self)["init_arguments"] = arguments.by_name(cls, args, kwargs)
        return self

    def __init__(self, trust: bool, **kwargs: Any) -> None:
        super().__init__(trust=trust or _loading_with_trust.get(), **kwargs)
        self.recipe_config: dict[str, Any] | None = None  # which checkpoints keep for a resume
        self._stage: str | None = None  # until a trainer sets this module up

    @property
    def kept_arguments(self) -> dict[str, Any]:
        """The `init_arguments`, less those of a subclass that `save_hyperparameters` left out."""
        own = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("lightning_rul."))
        return {
            name: value
            for name, value in self.init_arguments.items()
            if not self.hparams or name in self.hparams or arguments.takes(own, name)
        }

    @essential
    def setup(self, stage: str) -> None:
        """Also see to it that a kill leaves the checkpoints whole."""
        if type(self.trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            self.trainer.strategy.checkpoint_io = AtomicCheckpointIO()
        self._stage = stage
        super().setup(stage)

    @essential
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add what it takes to predict from raw rows, and to make this module and its data."""
        # These have done their work, and a loaded module must not do it again.
        spent = [name for name in ("pretrained", "rescale") if getattr(self, name)]
        given = {
            name: None if name in spent else each for name, each in self.kept_arguments.items()
        }
        stored = arguments.store(given)
        if config := self.recipe_config:  # the parser wraps these two in code of its own
            named = config["model"].keys() & {"optimizer", "scheduler"}
            stored |= {name: arguments.as_part(config["model"][name]) for name in named}
        module = StoredModule(type(self).__name__, stored, self.validated)
        data_settings = self.data.settings_to_store()
        checkpoint[KEY] = own_entry(self.network, self.provenance, data_settings, config, module)
        # Objects from `save_hyperparameters` would make the whole file unsafe to read.
        for owner in (pl.LightningModule, pl.LightningDataModule):
            checkpoint.pop(owner.CHECKPOINT_HYPER_PARAMS_TYPE, None)
            if saved := checkpoint.get(owner.CHECKPOINT_HYPER_PARAMS_KEY):
                checkpoint[owner.CHECKPOINT_HYPER_PARAMS_KEY] = {
                    name: each
                    for name, each in saved.items()
                    if arguments.is_plain(each) and name not in spent
                }

    def refuse_unloadable(self) -> None:
        """Refuse a network that was changed in a way which its checkpoints would not describe."""
        module = StoredModule(type(self).__name__, {}, {})
        entry = own_entry(self.network, self.provenance, {}, None, module)
        content = {KEY: entry, "state_dict": self.state_dict()}
        try:
            with torch.random.fork_rng(devices=[]):
                Checkpoint(content).network(trust=True)
        except UserError as error:
            raise UserError(
                "The network's layers were replaced after it was built, so its checkpoints would "
                "not load. Give a backbone or a Head instead. To compile: model.network.compile()."
            ) from error

    @essential
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take the network from `checkpoint`."""
        stored = Checkpoint(checkpoint)
        self.restore(stored, resuming=self._stage == "fit")
        if self._stage is not None:
            self._verify_for_other_plugin()
            if isinstance(self.data, WindowDataModule):
                self._adapt_to(self.data, training=False)
        if self._stage != "fit":
            checkpoint["state_dict"] = self._state_outside_a_fit(stored)

    def _state_outside_a_fit(self, checkpoint: Checkpoint) -> dict[str, Tensor]:
        """The state to load where the loss may have other parts, and the module another class."""
        own = self.state_dict()
        stored = checkpoint.content["state_dict"]
        state = self.network.state_dict(prefix=NETWORK)
        for key, value in own.items():
            if key.startswith(LOSS_PARTS):
                fits = key in stored and stored[key].shape == value.shape
                state[key] = stored[key] if fits else value
        is_same_class = checkpoint.module.name == type(self).__name__
        for key, value in stored.items():
            if not key.startswith((NETWORK, *LOSS_PARTS)) and (is_same_class or key in own):
                state[key] = value
        return state

    def _verify_for_other_plugin(self) -> None:
        """Check the checksums of a file that a checkpoint plugin of the user's has loaded."""
        path = self.trainer.ckpt_path
        is_checked = isinstance(self.trainer.strategy.checkpoint_io, AtomicCheckpointIO)
        if path and not is_checked and zipfile.is_zipfile(path):
            open_verified(path)

    @classmethod
    def stored_arguments(cls, content: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
        """Those that this class takes."""
        stored = Checkpoint(content)
        wanted = {
            name: value
            for name, value in stored.module.arguments.items()
            if name not in given and arguments.takes(cls, name)
        }
        if "optimizer" in given:  # a stored rate would overrule it
            wanted.pop("lr", None)
        return arguments.rebuild(wanted, _loading_with_trust.get(), stored.path)

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: str | Path | IO[bytes], *args: Any, trust: bool = False, **kwargs: Any
    ) -> Self:
        """The module as it was trained, but for `kwargs`. Only the caller gives `trust`."""
        token = _loading_with_trust.set(trust)
        try:
            return super().load_from_checkpoint(checkpoint_path, *args, trust=trust, **kwargs)
        finally:
            _loading_with_trust.reset(token)
