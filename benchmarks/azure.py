"""Failures of components, from the event tables of Microsoft's Azure predictive maintenance sample.

    python benchmarks/azure.py FOLDER [SEED]

The sample's telemetry is not at hand, so one is generated that fits its events. A model with the
default settings trains on the readings to the end of August. In the months after, a machine-hour is
a true case if any component fails within 24 hours, and as many alarms are raised as there are such.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from process import measured_command

END_OF_TRAINING = "2020-09-01"
HORIZON = 24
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


def precision(predictions: pd.DataFrame, failures: pd.DataFrame, counts_now: bool) -> float:
    """With `counts_now`, the hour of a failure is a true case too."""
    survives = (1 - predictions["p_failure"]).groupby([predictions["time"], predictions["unit"]])
    hours = (1 - survives.prod()).reset_index()
    hours = pd.merge_asof(
        hours,
        failures.rename(columns={"machineID": "unit"}).sort_values("datetime"),
        left_on="time",
        right_on="datetime",
        by="unit",
        direction="forward",
        allow_exact_matches=counts_now,
    )
    is_case = hours["datetime"] - hours["time"] <= pd.Timedelta(hours=HORIZON)
    return float(is_case[hours["p_failure"].nlargest(is_case.sum()).index].mean())


def main(folder: Path, seed: int) -> None:
    sample = Path(os.environ["LIGHTNING_RUL_TABLES"]).absolute() / "azure_events"
    folder.mkdir(parents=True, exist_ok=True)
    rows = telemetry(sample)
    rows.to_csv(folder / "year.csv", index=False)
    rows[rows["datetime"] < END_OF_TRAINING].to_csv(folder / "training.csv", index=False)
    tables = [f"--data.{option}={sample / name}" for option, name in TABLES.items()]
    fit = f"fit --config fleet.yaml --data.table training.csv --seed_everything {seed}"
    print(measured_command([*fit.split(), "--data.by_component=true", *tables], folder), flush=True)
    predict = f"predict --ckpt_path runs --input year.csv --output rul.csv --horizon {HORIZON}"
    print(measured_command([*predict.split(), "--every_cycle=true", *tables], folder), flush=True)

    columns = ["unit", "time", "p_failure"]
    predictions = pd.read_csv(folder / "rul.csv", usecols=columns, parse_dates=["time"])
    predictions = predictions[predictions["time"] >= END_OF_TRAINING]
    for counts_now in (False, True):
        found = precision(predictions, failures_in(sample), counts_now)
        print(f"precision, {'with' if counts_now else 'without'} the hour of failure: {found:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
