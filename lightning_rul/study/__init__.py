"""Studies: the same recipe over variants, subsets and seeds, with paired comparisons."""

from lightning_rul.study.plan import Plan
from lightning_rul.study.results import Results
from lightning_rul.study.runner import run_study

__all__ = ["Plan", "Results", "run_study"]
