"""What a study file asks for."""

import itertools
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from lightning_rul.errors import require
from lightning_rul.recipes.files import find_config, read_config
from lightning_rul.recipes.options import Option
from lightning_rul.study.rivals import RIVALS

# Options of `fit` without their dashes. `config` names overlays to stack first.
Overrides = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """Variants of a base recipe. Each of the `variants` meets each point of the `grid`.

    Args:
        base: The config, or the configs to stack.
        overrides: Options for every run.
        variants: By name, the options of each. The option `model` puts `age` or `lightgbm` in the
            network's place, and so does a variant of that name without options.
        grid: By option, the values to try. A point is named like `w_max=2, lr=0.01`.
        baseline: The variant that the others are compared with. Null: the first.
        subsets: C-MAPSS subsets. Null: the data that the base names.
        seeds: Each fixes a split of the units, the sampling and the first weights.
        folds: Cross-validate in this many folds of the units. Null: validate as `fit` does.
        test_on: C-MAPSS subsets that each network is also tested on, for a transfer matrix.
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
    folds: int | None = None
    test_on: list[str] | None = None

    def __post_init__(self) -> None:
        for name in ("overrides", "variants", "grid"):
            require(
                isinstance(getattr(self, name), dict),
                f"In the study, {name} must map names to values.",
            )
        lists = {"seeds": self.seeds, **self.grid}
        for name in ("subsets", "test_on"):
            if getattr(self, name) is not None:
                lists[name] = getattr(self, name)
        for name, values in lists.items():
            is_list = isinstance(values, list) and len(values) > 0
            require(
                is_list and len(set(map(repr, values))) == len(values),
                f"In the study, {name} must be a list without repeats, not {values!r}.",
            )
        for name, options in self.variants.items():
            require(
                isinstance(options, dict | None), f"The variant {name} must map options to values."
            )
        require(
            self.folds is None or (isinstance(self.folds, int) and self.folds >= 2),
            f"In the study, folds must be a whole number from 2 up, not {self.folds!r}.",
        )
        require(not (self.folds and self.test_on), "A study takes folds or test_on, not both.")
        names = list(self.options())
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
        return next(iter(self.options())) if self.baseline is None else str(self.baseline)

    def options(self) -> dict[str, list[Option]]:
        """By variant, the options of its runs."""
        labels = [option.rpartition(".")[2] for option in self.grid]
        if len(set(labels)) < len(labels):
            labels = list(self.grid)
        shared = self._options({"config": self.base}) + self._options(self.overrides)
        variants = {}
        for name, own in (self.variants or {"": None}).items():
            if not own and name in RIVALS:
                own = {"model": name}
            for point in itertools.product(*self.grid.values()):
                words = [f"{label}={value}" for label, value in zip(labels, point, strict=True)]
                title = ", ".join(filter(None, [str(name), *words])) or "base"
                of_point = dict(zip(self.grid, point, strict=True))
                variants[title] = shared + self._options(own or {}) + self._options(of_point)
        return variants

    def _options(self, overrides: Overrides) -> list[Option]:
        configs = overrides.get("config", [])
        names = configs if isinstance(configs, list) else [configs]
        options = [Option("config", find_config(name, self.folder).absolute()) for name in names]
        return options + [Option(*item) for item in overrides.items() if item[0] != "config"]
