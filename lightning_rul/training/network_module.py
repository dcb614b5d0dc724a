"""A network's life in Lightning: it is built or restored once the data is known."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from lightning_rul.backbones import Backbone, EnsembleMLP
from lightning_rul.common.hardware import start_cuda
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.plain_windows import PlainWindows
from lightning_rul.data.provenance import DataRequest, Provenance
from lightning_rul.errors import require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.fleet import Fleet
from lightning_rul.heads import Head
from lightning_rul.model.calibration import Calibration
from lightning_rul.model.checkpoint import NETWORK, Checkpoint
from lightning_rul.model.network import (
    BackboneFactory,
    RULNetwork,
    build_backbone,
    members_of,
)
from lightning_rul.training.hooks import EssentialHooks, essential

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
UNFAMILIAR_SHARE = 0.05  # of a fleet's rows, above which a scaling does not suit it
LOSS_PARTS = ("weight_fn.", "error.", "balancer.")  # their prefixes in the state dict


class NetworkModule(EssentialHooks, pl.LightningModule):
    """The part of `DualTaskModule` that holds the network."""

    network: RULNetwork
    provenance: Provenance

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
        self.trust = trust
        self.validated: dict[str, float] = {}  # the scores of the present weights, if any
        self._plain_windows: PlainWindows | None = None
        self._is_from_elsewhere = False  # whether the network has yet to meet the data
        self._weights_are_lost = False

    @property
    def data(self) -> WindowDataModule | PlainWindows:
        """The trainer's data module, or what is known of its plain loader."""
        return self._plain_windows or self.trainer.datamodule  # type: ignore[attr-defined]

    @property
    def data_request(self) -> DataRequest:
        """How a data module is to serve this model."""
        network = self.network
        return DataRequest(network.preprocessor, network.window, network.members, self.provenance)

    def on_network_built(self) -> None:
        """For a subclass: make here what needs the network, such as layers of its `width`."""

    def __getattr__(self, name: str) -> Any:
        """Callbacks are set up before their module, and some need its network then."""
        if name == "network" and not self._has_network:
            if self._trainer is None or self.trainer.state.status != "running":
                raise AttributeError("The network depends on the data: call model.build(data).")
            self._build_for_trainer()
        return super().__getattr__(name)

    @property
    def _has_network(self) -> bool:
        return "network" in self._modules

    def build(self, data: WindowDataModule, training: bool = True) -> None:
        """Make the network for `data` or load the pretrained one, unless there is one already."""
        if self.pretrained and not self._has_network:
            self.restore(Checkpoint.read(self.pretrained))
        if not self._has_network:
            # The split depends on the backbone, whose channels depend on the training units.
            with torch.random.fork_rng(devices=[]):
                backbone = build_backbone(self.make_backbone or EnsembleMLP, data.spec)
            split = data.split_of(members_of(backbone))
            self._build_new(data.fit_preprocessor(split), data.provenance(split, data.spec))
        self._adapt_to(data, training)

    def _build_for_trainer(self) -> None:
        stage = self.trainer.state.fn
        assert stage is not None
        # Lightning has no public way to ask this early where a loop's batches will come from.
        source = getattr(self.trainer, f"{stage.value}_loop")._data_source
        self._plain_windows = None
        if isinstance(source.instance, WindowDataModule):
            self.build(source.instance, training=stage == "fit")
        else:
            require(source.is_defined(), "Give the trainer a data module or a DataLoader.")
            self._build_for_loader(source.dataloader(), training=stage == "fit")

    def _build_for_loader(self, loader: Any, training: bool) -> None:
        data = self._plain_windows = PlainWindows.of(loader, self.trainer.world_size)
        if self.pretrained and not self._has_network:
            self.restore(Checkpoint.read(self.pretrained))
        if not self._has_network:
            spec = self.trainer.strategy.broadcast(data.spec(loader))
            self._build_new(Preprocessor(spec, conditions=1), data.provenance())
        data.refuse_conflicts(self.network.spec)
        if training:  # a fleet's calibration would not hold for the new weights
            self.network.calibration = Calibration(self.network.spec.max_rul)

    def _build_new(self, preprocessor: Preprocessor, provenance: Provenance) -> None:
        network = RULNetwork(preprocessor, self.make_backbone or EnsembleMLP, self.chosen_heads)
        network.refuse_unread_outputs()
        self.provenance = provenance
        self._take(network)

    def _take(self, network: RULNetwork) -> None:
        self.network = network
        self.on_network_built()

    def restore(self, checkpoint: Checkpoint, resuming: bool = False) -> None:
        """Take the weights from `checkpoint`. A backbone or head that was given needs no trust."""
        backbone = None if self.pretrained else self.make_backbone
        network = checkpoint.network(self.trust, backbone, self.chosen_heads)
        self.provenance = checkpoint.provenance
        self.validated = checkpoint.module.scores
        self._is_from_elsewhere = not resuming
        self._weights_are_lost = False
        if self._has_network and self._is_built_like(network, has_given_backbone=bool(backbone)):
            self.network.load_state_dict(network.state_dict())  # hooks and aliases stay valid
        else:
            self._take(network)
        stored = checkpoint.content["state_dict"]
        of_a_subclass = [key for key in stored if not key.startswith((NETWORK, *LOSS_PARTS))]
        self.load_state_dict({key: stored[key] for key in of_a_subclass}, strict=False)

    def _is_built_like(self, network: RULNetwork, has_given_backbone: bool) -> bool:
        """Whether `network` differs from the present one only in its values. A pickle may not."""
        is_known = has_given_backbone or isinstance(network.backbone, Backbone)
        return is_known and network.structure() == self.network.structure()

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Note it if forked or spawned ranks hand back a network that only they have built."""
        self._weights_are_lost |= not self._has_network
        return super().load_state_dict(state_dict, *args, **kwargs)

    def refuse_lost_weights(self) -> None:
        """Refuse to go on with a new network in place of the one that was trained."""
        require(
            not self._weights_are_lost,
            "This model was trained in other processes, and had no network to take their weights. "
            "Give ckpt_path, or call model.build(data) before trainer.fit.",
        )

    def _adapt_to(self, data: WindowDataModule, training: bool) -> None:
        data.refuse_conflicts(self.network.spec)
        if self._is_from_elsewhere and self.rescale:
            fleet = data.fleet.take(data.split_for(self.data_request).training)
            self.network.preprocessor = Preprocessor.fit(fleet, self.network.spec, data.conditions)
            self.validated = {}
        if self._is_from_elsewhere and training:
            self._prepare_fine_tuning(data)
            self._is_from_elsewhere = False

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
        self._build_for_trainer()
