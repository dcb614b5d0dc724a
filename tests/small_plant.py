"""Four pumps and a battery cycler, for the tests of the shapes that tables come in."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import recipe

from lightning_rul import FleetDataModule
from lightning_rul.errors import UserError

START = pd.Timestamp("2031-03-01")
LENGTHS = {"P1": 24, "P2": 31, "P3": 27, "P4": 36}


def pumps(step="1D", seed=0):
    """Each pump fails at its last row."""
    random = np.random.default_rng(seed)
    records = [
        pd.DataFrame(
            {
                "pump": pump,
                "time": pd.date_range(START, periods=rows, freq=step),
                "vib": (1 + np.linspace(0, 1, rows) + random.normal(0, 0.1, rows)).round(3),
                "temp": random.normal(50, 1, rows).round(2),
            }
        )
        for pump, rows in LENGTHS.items()
    ]
    return pd.concat(records, ignore_index=True)


def melted(table):
    return table.melt(["pump", "time"], var_name="tag")


def read(source, **options):
    return FleetDataModule(source, **{"run_to_failure": True} | options)


def save(table, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(name, index=False)


def following_the_advice(source, **options):
    """The message that refuses `source`, and the data as the first option in it has it read."""
    options = options or {"run_to_failure": True}
    with pytest.raises(UserError) as refusal:
        FleetDataModule(source, **options).summary()
    advice = re.search(r"(--data\.\w+ (?:'[^']*'|\w+) ?)+", str(refusal.value))[0]
    given = " ".join(f"--data.{name} {shlex.quote(str(each))}" for name, each in options.items())
    command = f"--config fleet.yaml --data.table {source} {given} {advice}"
    return str(refusal.value), recipe(command).build().data


PUMPS = pumps()


def cycler_log(fade, cycles=30):
    cycle = np.repeat(np.arange(1, cycles + 1), 4)
    done = np.tile([0, 1 / 3, 2 / 3, 1], cycles)
    capacity = done * (2 - fade * cycle + 1e-4)
    columns = {"Cycle_Index": cycle, "Test_Time (s)": 900 * np.arange(len(cycle))}
    return pd.DataFrame(
        columns | {"Voltage (V)": 4 - done + np.sin(cycle) / 99, "Q (Ah)": capacity}
    )
