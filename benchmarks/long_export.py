"""A historian's export of 100 million rows: the time and memory of `fit` and of `predict`.

    python benchmarks/long_export.py FOLDER [ROWS]

100 machines have 10 tags, each read at moments of its own about every 5 minutes. Three of the tags
drift as a machine wears. The failures are a table of their own.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from process import measured_command
from pyarrow.parquet import ParquetWriter

MACHINES = 100
TAGS = 10
WORN_TAGS = 3
STEP = 300  # seconds
START = np.datetime64("2024-01-01T00:00:00", "ms")
SCHEMA = pa.schema(
    {"machine": pa.string(), "tag": pa.string(), "time": pa.timestamp("ms"), "value": pa.float32()}
)


def write_plant(folder: Path, rows: int) -> None:
    """Write export.parquet in the order of time, as a historian does, and failures.csv."""
    random = np.random.default_rng(0)
    steps = rows // (MACHINES * TAGS)
    lives = (0.05 + 0.3 * random.weibull(3, (MACHINES, 20))) * steps * STEP
    ends = np.column_stack([np.zeros(MACHINES), lives.cumsum(1)])
    names = np.array([f"M{number:03}" for number in range(MACHINES)])
    failures = pd.DataFrame({"machine": names.repeat(20), "time": moments(ends[:, 1:].ravel())})
    failures[ends[:, 1:].ravel() < steps * STEP].to_csv(folder / "failures.csv", index=False)

    tags = pa.array([f"sensor_{letter}" for letter in "abcdefghij"])
    with ParquetWriter(folder / "export.parquet", SCHEMA) as writer:
        for block in np.array_split(np.arange(steps), max(steps // 1000, 1)):
            step, machine, tag = (
                each.ravel()
                for each in np.meshgrid(block, range(MACHINES), range(TAGS), indexing="ij")
            )
            seconds = (step + random.random(len(step))) * STEP
            life = (seconds[:, None] > ends[machine, 1:]).sum(1)
            wear = ((seconds - ends[machine, life]) / lives[machine, life]) ** 3
            value = 10 * (tag + 1) + 2 * wear * (tag < WORN_TAGS) + random.normal(0, 1, len(step))
            columns = [pa.array(names).take(machine), tags.take(tag), moments(seconds), value]
            writer.write_table(pa.table(columns, names=SCHEMA.names).cast(SCHEMA))


def moments(seconds: np.ndarray) -> np.ndarray:
    return START + (1000 * seconds).astype("timedelta64[ms]")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "export.parquet").exists():
        write_plant(folder, int(sys.argv[2]) if sys.argv[2:] else 100_000_000)
    commands = [
        "fit --config fleet.yaml --data.table export.parquet --data.resample 1h",
        "predict --ckpt_path runs --input export.parquet --output rul.csv",
    ]
    for command in commands:
        print(
            measured_command([*command.split(), "--data.failures=failures.csv"], folder), flush=True
        )
