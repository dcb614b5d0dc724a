"""What a model knows of the data that trained it, and what it asks of the data that it meets."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.fleet.lifetimes import Survival
from lightning_rul.tables.schema import Schema


@dataclass(frozen=True)
class Provenance:
    """What it takes to read new rows as a model's training rows were, and to score it fairly."""

    name: str
    simulated: bool
    schema: Schema
    training: list[int]  # the fingerprints of the lives that trained, flattened
    validation: list[int]  # of the lives that were held out of all training
    folds: list[int]  # for each life that trained, the member that left it out; -1 if none did
    survival: Survival  # of the lives that trained

    def to_dict(self) -> dict[str, Any]:
        """The plain data that a checkpoint stores."""
        return vars(self) | {"schema": asdict(self.schema), "survival": list(self.survival)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Provenance":
        """The inverse of `to_dict`."""
        values = dict(stored)
        values["schema"] = Schema(**stored["schema"])
        values["survival"] = Survival(*stored["survival"])
        return cls(**values)


class DataRequest(NamedTuple):
    """How a model needs its data served. A data module reads this, and keeps none of it."""

    preprocessor: Preprocessor
    window: int  # the rows of each window that the backbone reads
    members: int  # of its ensemble
    provenance: Provenance
