"""What a study file asks for."""

import itertools
import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from lightning_rul.errors import require
from lightning_rul.recipes.files import find_config, read_config

Overrides = dict[
    str, Any
]  # options of `fit` without their dashes; `config` names overlays to stack first


@dataclass(frozen=True)
class Plan:
    """Variants of a base recipe. With both `variants` and a `grid`, each variant meets each point of the grid.

    Args:
        base: The config, or the configs to stack.
        overrides: Options for every run.
        variants: By name, the options of each.
        grid: By option, the values to try. A point is named like `w_max=2, lr=0.01`.
        baseline: The variant that the others are compared with. Null: the first.
        subsets: C-MAPSS subsets. Null: the data that the base names.
        seeds: Each fixes a split of the units, the sampling and the first weights.
        folder: Where the names of configs are looked up first.
    """

    base: str | list[str] = "amnl.yaml"
    overrides: Overrides = field(default_factory=dict)
    variants: dict[str, Overrides | None] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    baseline: str | None = None
    subsets: list[str] | None = None
    seeds: list[int] = field(default_factory=lambda: [0, 1, 2, 3, 4])
    folder: Path = Path()

    def __post_init__(self) -> None:
        for name in ("overrides", "variants", "grid"):
            require(
                isinstance(getattr(self, name), dict),
                f"In the study, {name} must map names to values.",
            )
        lists = {"seeds": self.seeds, **self.grid} | (
            {} if self.subsets is None else {"subsets": self.subsets}
        )
        for name, values in lists.items():
            distinct = (
                isinstance(values, list) and values and len(set(map(repr, values))) == len(values)
            )
            require(
                distinct, f"In the study, {name} must be a list without repeats, not {values!r}."
            )
        for name, options in self.variants.items():
            require(
                isinstance(options, dict | None), f"The variant {name} must map options to values."
            )
        names = list(self.arguments())
        require(
            self.reference in names,
            f"The baseline {self.baseline!r} is none of the variants: {'; '.join(names)}.",
        )

    @classmethod
    def read(cls, name: str | Path) -> "Plan":
        """The study in the YAML file `name`, or the shipped one of that name."""
        path = find_config(name)
        content = read_config(path)
        known = [entry.name for entry in fields(cls) if entry.name != "folder"]
        require(
            set(content) <= set(known),
            f"{path} is not a study. A study has only the keys {', '.join(known)}.",
        )
        return cls(**content, folder=path.parent)

    @property
    def reference(self) -> str:
        """The name of the baseline."""
        return next(iter(self.arguments())) if self.baseline is None else str(self.baseline)

    def arguments(self) -> dict[str, list[str]]:
        """By variant, the arguments of `fit`."""
        short = [option.rsplit(".")[-1] for option in self.grid]
        labels = short if len(set(short)) == len(short) else list(self.grid)
        common, variants = (
            self._arguments({"config": self.base}) + self._arguments(self.overrides),
            {},
        )
        for name, options in (self.variants or {"": None}).items():
            for point in itertools.product(*self.grid.values()):
                parts = [
                    str(name),
                    *(f"{label}={value}" for label, value in zip(labels, point, strict=True)),
                ]
                own = self._arguments(options or {}) + self._arguments(
                    dict(zip(self.grid, point, strict=True))
                )
                variants[", ".join(filter(None, parts)) or "base"] = common + own
        return variants

    def _arguments(self, options: Overrides) -> list[str]:
        configs = options.get("config", [])
        paths = [
            find_config(name, self.folder)
            for name in (configs if isinstance(configs, list) else [configs])
        ]
        values = {name: value for name, value in options.items() if name != "config"}
        return [f"--config={path.absolute()}" for path in paths] + [
            f"--{name}={value if isinstance(value, str) else json.dumps(value)}"
            for name, value in values.items()
        ]
