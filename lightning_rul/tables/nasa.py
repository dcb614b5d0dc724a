"""NASA's C-MAPSS text format."""

import io

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require

SETTINGS = [f"setting_{number}" for number in range(1, 4)]
SENSORS = [f"sensor_{number}" for number in range(1, 22)]
COLUMNS = ["unit", "cycle", *SETTINGS, *SENSORS]


def read_numbers(content: bytes, name: str, columns: int) -> np.ndarray:
    """[N, columns] The numbers in the headerless text file `name`."""
    fix = "Replace it with a fresh copy."
    require(content.strip(), f"{name} is empty. {fix}")
    try:
        table = pd.read_csv(io.BytesIO(content), sep=r"\s+", header=None, dtype=float).to_numpy()
    except ValueError as error:
        raise UserError(
            f"{name} is not a table of numbers ({str(error).strip()}). {fix}"
        ) from error
    require(
        table.shape[1] == columns,
        f"{name} has {table.shape[1]} columns; NASA's has {columns}. {fix}",
    )
    broken = np.flatnonzero(~np.isfinite(table).all(1))
    if len(broken):
        raise UserError(
            f"Row {broken[0] + 1} of {name} lacks values: the file is cut short or damaged. {fix}"
        )
    return table
