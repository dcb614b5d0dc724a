"""One HTML page on a fleet and on the model that judged it."""

from lightning_rul.report.page import write_report

__all__ = ["write_report"]
