"""From a file of any kind to a table of cells under their column names."""

import csv
import zipfile
from pathlib import Path

import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables.file_format import FileFormat, require_size
from lightning_rul.tables.grid import tidy
from lightning_rul.tables.text_files import TextColumns, read_text
from lightning_rul.tables.workbooks import read_workbook

EXCEL = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *EXCEL, *PARQUET)


def read_cells(path: Path, form: FileFormat, text_columns: TextColumns) -> pd.DataFrame:
    """The table in `path`. `attrs["decimal"]` is its decimal mark, if that is known."""
    require(path.is_file(), f"{path} does not exist.")
    try:
        if path.suffix.lower() in PARQUET:
            return _read_parquet(path, form)
        if path.suffix.lower() in EXCEL or zipfile.is_zipfile(path):
            return read_workbook(path, form)
        return read_text(path, form, text_columns)
    except UserError:
        raise
    except (UnicodeError, LookupError) as error:
        raise UserError(
            f"{path} cannot be decoded ({error}). Name its encoding with --data.encoding."
        ) from error
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path} cannot be read as a table: {str(error).strip()}") from error


def cells_of_frame(frame: pd.DataFrame, form: FileFormat) -> pd.DataFrame:
    """The cells of a DataFrame, with the named levels of its index as columns."""
    levels = [name for name in frame.index.names if name and name not in frame]
    if levels:
        frame = frame.reset_index(levels)
    return tidy(frame.reset_index(drop=True), "The table", form.decimal_mark)


def _read_parquet(path: Path, form: FileFormat) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    metadata = read_metadata(path)
    require_size(metadata.num_rows * metadata.num_columns, path)
    return cells_of_frame(pd.read_parquet(path), form)
