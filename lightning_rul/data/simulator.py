"""A made-up fleet of degrading machines, for demonstrations and tests."""

import numpy as np
import pandas as pd

SETTINGS = ["load", "speed"]
SENSORS = [
    "temperature",
    "pressure",
    "vibration",
    "current",
    "flow",
    "torque",
    "oil_debris",
    "efficiency",
]
CONDITIONS = np.array([[40.0, 900.0], [70.0, 1500.0], [100.0, 1800.0]])  # [K, settings]
# A new machine's readings at 70% load, and how strongly the load moves each.
LEVEL = np.array([60.0, 8.0, 2.0, 30.0, 120.0, 400.0, 5.0, 0.9])
LOAD_EFFECT = np.array([0.5, 0.8, 0.4, 1.0, 0.9, 1.0, 0.0, 0.1])
# How a worn bearing and a worn seal show in each sensor.
FAULTS = np.array([[1, 0, 1, 0.5, 0, 0.7, 1, -0.5], [0.4, -1, 0.3, -0.6, -1, 0, 0, -1]])
# Relative to LEVEL:
WEAR_AT_FAILURE = 0.1
NOISE = 0.012
BUILD_TOLERANCE = 0.008


def simulate_fleet(units: int = 80, seed: int = 0) -> pd.DataFrame:
    """Simulated machines, each run to failure: `unit`, `cycle`, `rul`, 2 settings and 8 sensors.

    Each machine meets three operating conditions at random. One of two faults grows exponentially
    in it, and shows in the sensors under noise.
    """
    rng = np.random.default_rng(seed)
    lives = np.round(200 * rng.lognormal(0, 0.22, units)).astype(int)
    unit = np.repeat(np.arange(units), lives)
    cycle = np.arange(lives.sum()) - np.repeat(lives.cumsum() - lives, lives) + 1
    steepness = rng.uniform(3, 5, units)[unit]
    wear = np.expm1(steepness * cycle / lives[unit]) / np.expm1(steepness)
    settings = CONDITIONS[rng.integers(len(CONDITIONS), size=len(unit))]
    relative = (
        1
        + LOAD_EFFECT * (settings[:, :1] / 70 - 1)
        + WEAR_AT_FAILURE * wear[:, None] * FAULTS[rng.integers(len(FAULTS), size=units)][unit]
        + rng.normal(0, BUILD_TOLERANCE, (units, len(SENSORS)))[unit]
        + rng.normal(0, NOISE, (len(unit), len(SENSORS)))
    )
    readings = np.hstack([settings * rng.normal(1, 0.001, settings.shape), LEVEL * relative])
    labels = pd.DataFrame({"unit": unit + 1, "cycle": cycle, "rul": lives[unit] - cycle})
    return labels.join(pd.DataFrame(readings, columns=SETTINGS + SENSORS))
