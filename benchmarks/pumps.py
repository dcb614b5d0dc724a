"""A generated plant: pumps that wear out in about 290 days, and run as new on the day after."""

import numpy as np
import pandas as pd

SENSORS = ["vibration", "temperature", "flow"]
AT_REST = {"vibration": 0.05, "temperature": 20.0, "flow": 0.0}
FIRST_DAY = pd.Timestamp("2022-01-01")


def plant(pumps: int = 150, days: int = 1096, seed: int = 0, most_idle: int = 0) -> pd.DataFrame:
    """Daily rows of `unit`, `date`, the sensors, `failed` and the true `rul`.

    With `most_idle`, a failure is flagged only after 1 to that many days at rest.
    """
    random = np.random.default_rng(seed)
    records = []
    for unit in range(pumps):
        vibration_when_new = random.normal(2, 0.3)
        lives = []
        while sum(map(len, lives)) < days:
            life = _life(random, vibration_when_new)
            if most_idle:
                idle_days = random.integers(1, most_idle + 1)
                life = pd.concat([life, pd.DataFrame([AT_REST | {"rul": 0}] * idle_days)])
            lives.append(life.assign(failed=(np.arange(len(life)) == len(life) - 1).astype(int)))
        record = pd.concat(lives).head(days)
        records.append(record.assign(unit=unit, date=pd.date_range(FIRST_DAY, periods=days)))
    return pd.concat(records, ignore_index=True)


def _life(random: np.random.Generator, vibration_when_new: float) -> pd.DataFrame:
    lifetime = int(300 * random.weibull(3)) + 20
    age = np.arange(lifetime + 1)
    wear = (age / lifetime) ** 3
    readings = {
        "vibration": random.normal(vibration_when_new + 3 * wear, 0.25),
        "temperature": random.normal(60 + 10 * wear, 2),
        "flow": random.normal(100 - 6 * wear, 3),
    }
    return pd.DataFrame(readings | {"rul": lifetime - age})
