"""Predictions from raw rows, with nothing but a checkpoint."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_rul.common.cycles import HEALTH_STATES, LEVEL
from lightning_rul.data.windows import BLOCK_ROWS, evaluation_batch_size
from lightning_rul.features.timing import Extent
from lightning_rul.fleet import Fleet
from lightning_rul.inference.checks import Checks
from lightning_rul.inference.predictions import Predictions
from lightning_rul.inference.record_checks import Flags, record_flags, with_likely_faults
from lightning_rul.inference.warnings import notes
from lightning_rul.model.assessment import Assessment, Question, assess_rows
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.read import Records, read_records
from lightning_rul.tables.schema import COMPONENT
from lightning_rul.tables.separate import OPTIONS, Separate, separate_of
from lightning_rul.tables.sources import Source


class Assessed(NamedTuple):
    """What a network says of B rows, what that rests on, and what is doubtful about it."""

    assessment: Assessment
    extent: Extent
    flags: Flags

    @classmethod
    def concatenate(cls, parts: list["Assessed"]) -> "Assessed":
        """Several batches as one."""
        assessments, extents, flags = zip(*parts, strict=True)
        return cls(
            Assessment.concatenate(list(assessments)),
            Extent(*map(torch.cat, zip(*extents, strict=True))),
            {code: torch.cat([part[code] for part in flags]) for code in flags[0]},
        )


class Predictor:
    """A trained model. It runs on the CPU, in fp32."""

    def __init__(self, checkpoint: Checkpoint, trust: bool = False) -> None:
        checkpoint.refuse_plain_windows()
        self.checkpoint = checkpoint
        self.network = checkpoint.network(trust).eval()
        self.schema = checkpoint.provenance.schema

    @classmethod
    def load(cls, path: str | Path, trust: bool = False) -> "Predictor":
        """The model in the checkpoint `path`, or in the newest `best.ckpt` under that folder.

        Args:
            path: The checkpoint or folder.
            trust: Whether the checkpoint may run code of its own choice, such as a user's backbone.
        """
        return cls(Checkpoint.read(path), trust)

    def predict(
        self,
        table: Source,
        every_cycle: bool = False,
        level: float = LEVEL,
        form: FileFormat = FileFormat(),
        horizon: float | None = None,
        *,
        failures: Source | None = None,
        overhauls: Source | None = None,
        events: Source | None = None,
        attributes: Source | None = None,
    ) -> pd.DataFrame:
        """RUL, interval and health of each unit. A RUL at the cap means "at least this long".

        Args:
            table: A DataFrame, file or folder with the model's columns and each unit's history.
            every_cycle: Whether to predict at every row, and not only at each unit's latest.
            level: How often the interval should hold the capped RUL.
            form: What an ambiguous table does not show, such as its sheet or its order of dates.
            horizon: Adds `p_failure`, the chance of failing within this time. At most the cap.
            failures: The table of failures as it stands now, if the model was trained with one.
            overhauls: Likewise.
            events: Likewise.
            attributes: Likewise.
        """
        question = Question(level, horizon)
        question.check(self.network)
        separate = separate_of(
            dict(zip(OPTIONS, (failures, overhauls, events, attributes), strict=True))
        )
        records = self.read(table, form, separate=separate)
        return self.predictions(records, self.fleet(records), every_cycle, question).table

    def read(
        self,
        table: Source,
        form: FileFormat = FileFormat(),
        labels: bool = False,
        separate: Separate | None = None,
    ) -> Records:
        """The lives in `table`, by this model's schema. With `labels`, a RUL column counts too."""
        return read_records(table, form, self.schema, labels, separate or {})

    def fleet(self, records: Records) -> Fleet:
        """Every row of `records`, with this model's columns."""
        preprocessor = self.network.preprocessor
        fleet = records.fleet(preprocessor.spec.columns, float(preprocessor.origin))
        return preprocessor.failing_at_stops(fleet)

    def predictions(
        self, records: Records, fleet: Fleet, every_cycle: bool, question: Question
    ) -> Predictions:
        """The table of `predict`, with its warnings as data. `fleet` is that of `records`."""
        timeline = records.lives.timeline
        rows = np.arange(len(fleet)) if every_cycle else np.flatnonzero(timeline.is_latest)
        assessment, extent, flags = self.assess(fleet, torch.from_numpy(rows), question)
        checks = Checks(
            self.checkpoint, self.network, records, fleet, rows, extent, flags, question.level
        )
        warnings = checks.warnings()
        columns = {"unit": timeline.unit_as_given(rows)}
        if self.schema.components:
            columns[COMPONENT] = timeline.table[COMPONENT].to_numpy()[timeline.rows[rows]]
        columns |= {
            "time": timeline.time_as_given(rows),
            **{name: values.numpy() for name, values in assessment.columns().items()},
            "note": notes(warnings, len(rows)),
        }
        table = pd.DataFrame(columns, copy=False)
        health = np.array(HEALTH_STATES, dtype=object)[assessment.health.numpy().argmax(1)]
        table.insert(list(columns).index("rul_high") + 1, "health", health)
        return Predictions(table, warnings)

    @torch.inference_mode()
    def assess(
        self,
        fleet: Fleet,
        rows: Tensor,
        question: Question = Question(),
        fold: Tensor | None = None,
    ) -> Assessed:
        """What the network says at `rows` (ascending) of the raw `fleet`.

        Where `fold`, which has a value for each of `rows`, names a member, that one speaks alone.
        """
        network = self.network
        preprocessor = network.preprocessor
        # Filling the gaps adds rows, so a block of a sparse fleet starts with fewer.
        steps = preprocessor.timing(fleet.age, fleet.position, network.window).steps
        parts = []
        for span in fleet.spans(BLOCK_ROWS * len(fleet) // int(steps.sum())):
            first, stop = torch.searchsorted(rows, torch.tensor([span.start, span.stop])).tolist()
            if first == stop:
                continue
            raw = fleet.readings[span], fleet.age[span], fleet.position[span]
            prepared = preprocessor.prepare(*raw, network.window)
            past = preprocessor.past(prepared.z, prepared.age, prepared.position)
            of_block = record_flags(network, *raw, prepared)
            for batch in torch.arange(first, stop).split(evaluation_batch_size(network.window)):
                chosen = rows[batch] - span.start
                member = None if fold is None else fold[batch]
                assessment = assess_rows(network, prepared, past, chosen, question, member)
                flags = {code: values[chosen] for code, values in of_block.items()}
                flags = with_likely_faults(flags, assessment)
                parts.append(Assessed(assessment, prepared.extent.select(chosen), flags))
        return Assessed.concatenate(parts)
