"""What a data module holds and how a model uses it, in words."""

import numpy as np

from lightning_rul.data.split import Split
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.fleet import Fleet


def summarise(
    label: str, fleet: Fleet, overhauled: int, split: Split, preprocessor: Preprocessor
) -> dict[str, str]:
    """A line under each heading."""
    spec = preprocessor.spec
    lives = len(fleet.units)
    units = len(set(fleet.units))
    failed = int(fleet.failed.sum())
    with_lives = f" with {lives:,} lives" if lives > units else ""
    shortest, median, longest = np.quantile(fleet.end[fleet.failed], [0, 0.5, 1])
    sides = f"{len(split.training):,} train, {len(split.validation):,} validate"
    if len(split.held_out) < len(split.validation):
        sides += " out of fold"
    settings = ", ".join(spec.settings) or "no settings"
    ended = f"{failed:,} failed" + (f", {overhauled:,} overhauled" if overhauled else "")
    return {
        "data": f"{label}: {len(fleet):,} rows of {units:,} units{with_lives}",
        "lives": f"{ended}, {lives - failed - overhauled:,} still running; {sides}",
        "lifetimes": f"{shortest:g} to {longest:g}, median {median:g}; max_rul {spec.max_rul:g}",
        "features": ", ".join(spec.sensors),
        "conditions": f"{len(preprocessor.centres)}, from {settings}",
    }
