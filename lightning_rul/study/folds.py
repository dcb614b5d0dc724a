"""The runs of a cross-validation as one result, in which every unit has been tested once."""

import numpy as np

from lightning_rul.metrics.scores import total_of
from lightning_rul.study.results import FORMAT, RunResult

OF_FOLD = "test/all_windows/"
POOLED = "cv/"


def pool_folds(folds: list[RunResult]) -> RunResult:
    """The `cv/` scores. Those without totals by life are means of the folds', by their rows."""
    lives = np.concatenate([fold["labels"]["test_lives"] for fold in folds])
    units = {}
    for tag in folds[0]["units"]:
        if tag.startswith(OF_FOLD):
            joined = {
                part: np.concatenate([fold["units"][tag][part] for fold in folds])[lives.argsort()]
                for part in ("sum", "count")
            }
            units[_pooled(tag)] = {part: values.tolist() for part, values in joined.items()}

    scores = {}
    for tag in dict.fromkeys(tag for fold in folds for tag in fold["scores"]):
        if totals := units.get(_pooled(tag)):
            scores[_pooled(tag)] = total_of(tag, sum(totals["sum"]), sum(totals["count"]))
        elif tag.startswith(OF_FOLD) or not tag.startswith(("val/", "test/")):
            scored = [fold for fold in folds if tag in fold["scores"]]
            values = [fold["scores"][tag] for fold in scored]
            rows = [sum(fold["units"][f"{OF_FOLD}rmse"]["count"]) for fold in scored]
            scores[_pooled(tag)] = float(np.average(values, weights=rows))
    labels = {
        "max_rul": folds[0]["labels"]["max_rul"],
        "test_lives": [fold["labels"]["test_lives"] for fold in folds],
    }
    return {"format": FORMAT, "scores": scores, "units": units, "labels": labels}


def _pooled(tag: str) -> str:
    return tag.replace(OF_FOLD, POOLED)
