"""Telemetry to go with the event tables of Microsoft's Azure predictive maintenance sample."""

from pathlib import Path

import numpy as np
import pandas as pd

TABLES = {
    "failures": "PdM_failures.csv",
    "overhauls": "PdM_maint.csv",
    "events": "PdM_errors.csv",
    "attributes": "PdM_machines.csv",
}
HOURS = pd.date_range("2020-01-01 06:00", "2021-01-01 06:00", freq="h")
WARNING_HOURS = 48
FALSE_SHIFTS = 3  # of each sensor in the year
SENSORS = {  # by name: its mean and noise, its shift before a failure, and whose
    "volt": (170, 15, 20, "comp1"),
    "rotate": (450, 50, -75, "comp2"),
    "pressure": (100, 10, 25, "comp3"),
    "vibration": (40, 5, 10, "comp4"),
}


def failures_in(folder: Path) -> pd.DataFrame:
    """The sample's failures."""
    return pd.read_csv(folder / TABLES["failures"], parse_dates=["datetime"])


def telemetry(folder: Path, seed: int = 0, machines: int = 100) -> pd.DataFrame:
    """Hourly rows. A sensor shifts before its component fails, and now and then for no reason."""
    random = np.random.default_rng(seed)
    failures = failures_in(folder)
    records = []
    for machine in range(1, machines + 1):
        record = pd.DataFrame({"datetime": HOURS, "machineID": machine})
        for name, (mean, noise, shift, component) in SENSORS.items():
            own = failures[(failures["machineID"] == machine) & (failures["failure"] == component)]
            is_shifted = np.zeros(len(HOURS), bool)
            for stop in HOURS.searchsorted(own["datetime"], side="right"):
                is_shifted[max(stop - WARNING_HOURS, 0) : stop] = True
            for start in random.integers(0, len(HOURS), FALSE_SHIFTS):
                is_shifted[start : start + WARNING_HOURS] = True
            record[name] = (random.normal(mean, noise, len(HOURS)) + shift * is_shifted).round(2)
        records.append(record)
    return pd.concat(records, ignore_index=True)
