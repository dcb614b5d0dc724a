"""`Fleet`, the one form that all data takes, and what follows from a fleet alone."""

from lightning_rul.fleet.fleet import Fleet

__all__ = ["Fleet"]
