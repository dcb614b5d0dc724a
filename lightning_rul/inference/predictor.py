"""Predictions from raw rows, with nothing but a checkpoint."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_rul.common.cycles import HEALTH_STATES
from lightning_rul.data.windows import BLOCK_ROWS, evaluation_batch, gather_windows
from lightning_rul.features.spacing import parts_of_gaps
from lightning_rul.fleet.fleet import Fleet
from lightning_rul.inference.warnings import doubts, notes, sampling_doubts
from lightning_rul.model.calibration import LEVEL, units_needed
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.model.network import Assessment
from lightning_rul.tables.cells import FileFormat
from lightning_rul.tables.lives import Lives
from lightning_rul.tables.records import read_for_model, with_readings
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import Source


class Predictor:
    """A trained model. It runs on the CPU, in fp32."""

    def __init__(self, checkpoint: Checkpoint, trust: bool = False) -> None:
        self.checkpoint, self.network = checkpoint, checkpoint.network(trust).eval()
        self.schema = Schema(**checkpoint["source"]["schema"])

    @classmethod
    def load(cls, path: str | Path, trust: bool = False) -> "Predictor":
        """The model in the checkpoint `path`, or in the newest `best.ckpt` under that folder.

        Args:
            path: The checkpoint or folder.
            trust: Whether the checkpoint may run code of its own choice, as one with a user's backbone must.
        """
        return cls(Checkpoint.read(path), trust)

    def predict(
        self,
        table: Source,
        every_cycle: bool = False,
        level: float = LEVEL,
        form: FileFormat = FileFormat(),
    ) -> pd.DataFrame:
        """RUL, interval and health of each unit at its latest time. A RUL at the cap means "at least this long".

        Args:
            table: A DataFrame, file or folder with the columns that the model was trained on, and each unit's history.
            every_cycle: Whether to predict at every row.
            level: How often the interval should hold the capped RUL.
            form: What an ambiguous table does not show, such as its sheet or the order of its dates.
        """
        lives, fleet = self.read(table, form)
        unit = lives.timeline.unit
        rows = (
            np.arange(len(unit))
            if every_cycle
            else np.flatnonzero(np.append(np.diff(unit) != 0, True))
        )
        return self.predict_rows(lives, fleet, rows, level)

    def read(
        self, table: Source, form: FileFormat = FileFormat(), labels: bool = False
    ) -> tuple[Lives, Fleet]:
        """The lives in `table`, and their rows as this model reads them. `labels`: use a RUL column too."""
        lives = read_for_model(table, form, self.schema, labels)
        return lives, self.fleet(lives)

    def fleet(self, lives: Lives) -> Fleet:
        """Every row of `lives`, as this model reads it."""
        preprocessor = self.network.preprocessor
        return with_readings(
            lives, preprocessor.layout.columns, float(preprocessor.origin), until_failure=False
        )

    def predict_rows(
        self, lives: Lives, fleet: Fleet, rows: np.ndarray, level: float
    ) -> pd.DataFrame:
        """The table of `predict` for these `rows` (ascending) of what `read` gave."""
        units_needed(level)
        (rul, low, high, health), kind = self.assess(fleet, torch.from_numpy(rows), level)
        found = list(doubts(self.network, lives, fleet, rows, kind.numpy(), level))
        found += sampling_doubts(self.network, lives, fleet, rows)
        if self.checkpoint["source"]["simulated"]:
            found.append((np.ones(len(rows), bool), "the model was trained on simulated data"))
        if task := self.checkpoint["untrained"]:
            found.append(
                (
                    np.ones(len(rows), bool),
                    f"the {task} task had no weight in training: ignore its columns",
                )
            )
        columns = {
            "unit": lives.timeline.typed_unit(rows),
            "time": lives.timeline.typed_time(rows),
            "rul": rul.numpy(),
            "rul_low": low.numpy(),
            "rul_high": high.numpy(),
            "health": np.array(HEALTH_STATES, dtype=object)[health.argmax(1).numpy()],
            **{f"p_{state}": health[:, index].numpy() for index, state in enumerate(HEALTH_STATES)},
            "note": notes(found, len(rows)),
        }
        return pd.DataFrame(columns, copy=False)

    @torch.inference_mode()
    def assess(self, fleet: Fleet, rows: Tensor, level: float = LEVEL) -> tuple[Assessment, Tensor]:
        """What the network says at `rows` (ascending) of the raw `fleet`, and the kind of record behind each."""
        network, outputs = self.network, []
        filled = int(parts_of_gaps(fleet.age, fleet.position, network.preprocessor.spacing).sum())
        for span in fleet.spans(BLOCK_ROWS * len(fleet) // filled):
            channels, position, given, kind = network.preprocessor(
                fleet.readings[span], fleet.age[span], fleet.position[span]
            )
            own = (
                rows[
                    slice(*torch.searchsorted(rows, torch.tensor([span.start, span.stop])).tolist())
                ]
                - span.start
            )
            for batch in own.split(evaluation_batch(network.window)) if len(own) else ():
                outputs.append(
                    (
                        *network(gather_windows(channels, position, given[batch], network.window)),
                        kind[batch],
                    )
                )
        rul, logits, kind = map(torch.cat, zip(*outputs, strict=True))
        return network.assess(rul, logits, kind, level), kind
