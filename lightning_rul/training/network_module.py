"""A network's life in Lightning: it is built once the data is known, saved and loaded."""

import zipfile
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, Self

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from lightning_rul.backbones import EnsembleMLP
from lightning_rul.common.hardware import start_cuda
from lightning_rul.common.loading import SafeLoading, open_verified
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.plain_windows import PlainWindows
from lightning_rul.data.provenance import DataRequest, Provenance
from lightning_rul.errors import require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.fleet import Fleet
from lightning_rul.heads import Head
from lightning_rul.model import arguments
from lightning_rul.model.calibration import Calibration
from lightning_rul.model.checkpoint import KEY, NETWORK, Checkpoint, StoredModule, own_entry
from lightning_rul.model.network import (
    BackboneFactory,
    Outputs,
    RULNetwork,
    build_backbone,
    members_of,
)
from lightning_rul.training.checkpoint_io import AtomicCheckpointIO
from lightning_rul.training.hooks import EssentialHooks, essential

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
UNFAMILIAR_SHARE = 0.05  # of a fleet's rows, above which a scaling does not suit it
LOSS_PARTS = ("weight_fn.", "error.", "balancer.")  # their prefixes in the state dict

# The caller's word during `load_from_checkpoint`, for a subclass that takes no `trust`.
_loading_with_trust: ContextVar[bool] = ContextVar("trust", default=False)


class NetworkModule(SafeLoading, EssentialHooks, pl.LightningModule):
    """The part of `DualTaskModule` that holds the network."""

    network: RULNetwork
    provenance: Provenance
    arguments: dict[str, Any]  # that the module was made with, by name

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Note the arguments here, where those of any subclass pass."""
        self = super().__new__(cls)
        vars(self)["arguments"] = arguments.by_name(cls, args, kwargs)
        return self

    def __init__(
        self,
        backbone: BackboneFactory | None,
        heads: Mapping[str, Head],
        pretrained: str | Path | None,
        rescale: bool,
        trust: bool,
    ) -> None:
        super().__init__()
        require(
            not isinstance(backbone, torch.nn.Module),
            "backbone must be a factory that takes the number of channels: "
            "a class, or `lambda channels: ...`.",
        )
        self.make_backbone = backbone
        self.chosen_heads = heads
        self.pretrained = pretrained
        self.rescale = rescale
        self.trust = trust or _loading_with_trust.get()
        self.lr: float | None = None  # in place of the optimiser's; `Tuner.lr_find` sets it
        self.config: dict[str, Any] | None = None  # the recipe that checkpoints keep for a resume
        self.validated: dict[str, float] = {}  # the scores of the present weights, if any
        self._plain_windows: PlainWindows | None = None
        self._stage: str | None = None  # until a trainer sets this module up

    @property
    def data(self) -> WindowDataModule | PlainWindows:
        """The trainer's data module, or what is known of its plain loader."""
        return self._plain_windows or self.trainer.datamodule  # type: ignore[attr-defined]

    @property
    def data_request(self) -> DataRequest:
        """How a data module is to serve this model."""
        network = self.network
        return DataRequest(network.preprocessor, network.window, network.members, self.provenance)

    def forward(self, windows: Tensor) -> Outputs:
        """The heads' outputs for `windows` [B, T, C], as means over the members."""
        return self.network(windows).pooled()

    def build(self, data: WindowDataModule, training: bool = True) -> None:
        """Make the network for `data` or load the pretrained one, unless there is one already."""
        if hasattr(self, "network"):
            data.refuse_conflicts(self.network.spec)
        elif self.pretrained:
            self.restore(Checkpoint.read(self.pretrained))
            data.refuse_conflicts(self.network.spec)
            self._rescale_if_asked(data)
            if training:
                self._prepare_fine_tuning(data)
        else:
            # The split depends on the backbone, whose channels depend on the training units.
            with torch.random.fork_rng(devices=[]):
                backbone = build_backbone(self.make_backbone or EnsembleMLP, data.spec)
            split = data.split_of(members_of(backbone))
            self._build_new(data.fit_preprocessor(split), data.provenance(split, data.spec))

    def _build_for_loader(self, loader: Any, training: bool) -> None:
        data = self._plain_windows = PlainWindows.of(loader, self.trainer.world_size)
        if self.pretrained and not hasattr(self, "network"):
            self.restore(Checkpoint.read(self.pretrained))
        if not hasattr(self, "network"):
            spec = self.trainer.strategy.broadcast(data.spec(loader))
            self._build_new(Preprocessor(spec, conditions=1), data.provenance())
        data.refuse_conflicts(self.network.spec)
        if training:  # a fleet's calibration would not hold for the new weights
            self.network.calibration = Calibration(self.network.spec.max_rul)

    def _build_new(self, preprocessor: Preprocessor, provenance: Provenance) -> None:
        network = RULNetwork(preprocessor, self.make_backbone or EnsembleMLP, self.chosen_heads)
        network.refuse_unread_outputs()
        self._take(network, provenance)

    def _take(self, network: RULNetwork, provenance: Provenance) -> None:
        """Make `network` this module's. What was frozen stays so."""
        if hasattr(self, "network"):
            earlier = dict(self.network.named_parameters())
            for name, parameter in network.named_parameters():
                parameter.requires_grad_(earlier.get(name, parameter).requires_grad)
        self.network = network
        self.provenance = provenance

    def restore(self, checkpoint: Checkpoint) -> None:
        """Take the weights from `checkpoint`. A backbone or head that was given needs no trust."""
        backbone = None if self.pretrained else self.make_backbone
        self._take(
            checkpoint.network(self.trust, backbone, self.chosen_heads), checkpoint.provenance
        )
        self.validated = checkpoint.module.scores
        stored = checkpoint.content["state_dict"]
        of_a_subclass = [key for key in stored if not key.startswith((NETWORK, *LOSS_PARTS))]
        self.load_state_dict({key: stored[key] for key in of_a_subclass}, strict=False)

    def _rescale_if_asked(self, data: WindowDataModule) -> None:
        if self.rescale:
            fleet = data.fleet.take(data.split_for(self.data_request).training)
            self.network.preprocessor = Preprocessor.fit(fleet, self.network.spec, data.conditions)
            self.validated = {}

    def _prepare_fine_tuning(self, data: WindowDataModule) -> None:
        spec = self.network.spec
        require(
            data.schema.running_when == spec.running_when,
            f"The checkpoint needs to know when a machine runs. Give --data.running_when "
            f"'{spec.running_when}'.",
        )
        if self.network.fault_model is not None:
            self.network.fault_model.is_trained.fill_(False)
        if not self.rescale:
            fleet = data.fleet.take(data.split_for(self.data_request).training)
            self.network.preprocessor.fit_spacing(fleet)  # the network is about to learn this one
            misfit = self.scaling_misfit(fleet)
            require(not misfit, misfit)

    def scaling_misfit(self, fleet: Fleet) -> str:
        """What to tell a user if the network's scaling does not suit the raw `fleet`."""
        share = self.network.preprocessor.unfamiliar_share(fleet)
        if share < UNFAMILIAR_SHARE:
            return ""
        return (
            f"{share:.0%} of the rows have conditions or readings that the checkpoint's scaling "
            "does not cover. Add --model.rescale true to fit the scaling anew and keep the weights."
        )

    @essential
    def setup(self, stage: str) -> None:
        """Build the network. Lightning does not yet say whether a checkpoint will replace it."""
        trainer = self.trainer
        require(
            trainer.precision in PRECISIONS,
            f"trainer.precision must be one of {', '.join(PRECISIONS)}, not {trainer.precision}.",
        )
        require(
            trainer.strategy.root_device.type != "mps",
            "Apple's MPS cannot hold the float64 that ages and running totals need. "
            'Give the trainer accelerator="cpu".',
        )
        start_cuda()  # or a broken driver would end even a plain trainer's run on the CPU
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = AtomicCheckpointIO()
        self._stage = stage
        # Lightning has no public way to ask this early where a loop's batches will come from.
        source = getattr(trainer, f"{getattr(stage, 'value', stage)}_loop")._data_source
        self._plain_windows = None
        if isinstance(source.instance, WindowDataModule):
            self.build(source.instance, training=stage == "fit")
        else:
            require(source.is_defined(), "Give the trainer a data module or a DataLoader.")
            self._build_for_loader(source.dataloader(), training=stage == "fit")

    @essential
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add what it takes to predict from raw rows, and to make this module and its data."""
        stored = arguments.store(self.arguments)
        if self.config:  # the parser wraps these two in code of its own
            named = self.config["model"].keys() & {"optimizer", "scheduler"}
            stored |= {name: arguments.as_part(self.config["model"][name]) for name in named}
        module = StoredModule(type(self).__name__, stored, self.lr, self.validated)
        data_settings = self.data.settings_to_store()
        checkpoint[KEY] = own_entry(
            self.network, self.provenance, data_settings, self.config, module
        )
        # Objects from `save_hyperparameters` would make the whole file unsafe to read.
        for owner in (pl.LightningModule, pl.LightningDataModule):
            checkpoint.pop(owner.CHECKPOINT_HYPER_PARAMS_TYPE, None)
            if saved := checkpoint.get(owner.CHECKPOINT_HYPER_PARAMS_KEY):
                plain = {name: each for name, each in saved.items() if arguments.is_plain(each)}
                checkpoint[owner.CHECKPOINT_HYPER_PARAMS_KEY] = plain

    @essential
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take the network from `checkpoint`."""
        stored = Checkpoint(checkpoint)
        self.restore(stored)
        if self._stage is not None:
            self._verify_for_other_plugin()
            self.data.refuse_conflicts(self.network.spec)
        if self._stage == "fit":
            return
        if self._stage is None:
            self.lr = stored.module.lr
        elif isinstance(self.data, WindowDataModule):
            self._rescale_if_asked(self.data)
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
    def load_from_checkpoint(
        cls, checkpoint_path: str | Path | IO[bytes], *args: Any, trust: bool = False, **kwargs: Any
    ) -> Self:
        """The module as it was trained, but for `kwargs`. Only the caller gives `trust`."""
        file = open_verified(checkpoint_path)
        content = torch.load(file, "cpu", weights_only=kwargs.get("weights_only") is not False)
        file.seek(0)
        stored = Checkpoint(content)
        # What `save_hyperparameters` kept may have been changed since, and Lightning passes it on.
        given = kwargs.keys() | content.get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {}).keys()
        missing = {
            name: value
            for name, value in stored.module.arguments.items()
            if name not in given and arguments.takes(cls, name)
        }
        kwargs |= arguments.rebuild(missing, trust, stored.path)
        token = _loading_with_trust.set(trust)
        try:
            return super().load_from_checkpoint(file, *args, trust=trust, **kwargs)
        finally:
            _loading_with_trust.reset(token)
