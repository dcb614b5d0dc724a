"""A snapshot's file as columns of numbers."""

import io
import re
import struct
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import wavfile

from lightning_rul.errors import UserError, require
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.text_layout import SPACES, TextLayout, detect_layout

TEXT = (".csv", ".tsv", ".txt", ".dat", ".asc")
BINARY = (".wav", ".npy")
SUFFIXES = TEXT + BINARY
SAMPLE_BYTES = 100_000
LEAST_SAMPLES = 64
ONE_NUMBER = re.compile(rb"\s*([-+]?\d*\.?\d*(e[-+]?\d+)?|nan)\s*", re.IGNORECASE)
UNREADABLE = (ValueError, OSError, struct.error)  # what the libraries raise for a damaged file


class Snapshot(NamedTuple):
    """What a file holds."""

    columns: np.ndarray  # [C, samples] float64; NaN where a cell is no number
    text: Sequence[int] = ()  # the places of the columns that hold words, and no number
    header: bytes = b""  # the line that names the columns
    ends_in_mid_line: bool = False


def is_readable(file: Path) -> bool:
    """Whether `file` ends as a snapshot may. The end of 2003.10.22.12.06.24 is no suffix."""
    return file.suffix.lower() in ("", *SUFFIXES) or file.suffix[1:].isdigit()


def reason_of(error: Exception) -> str:
    """Why a file was unreadable, as part of a sentence."""
    # Only the first sentence: a table's reader goes on to options that this command lacks.
    reason = str(error).strip().rstrip(".").split(". ")[0]
    return reason if isinstance(error, UserError) else f"it is damaged ({reason})"


@dataclass(frozen=True)
class Format:
    """How the files of one folder are read."""

    sample_rate: float
    layout: TextLayout | None  # None unless they are text

    @classmethod
    def of(cls, file: Path, sample_rate: float) -> "Format":
        """The format that `file` has."""
        return cls(sample_rate, None if file.suffix.lower() in BINARY else _layout_of(file))

    @property
    def names(self) -> list[str]:
        """The columns' names, if the files have a header."""
        return _names(self.layout) if self.layout else []

    def read(self, file: Path) -> Snapshot:
        """The snapshot in `file`."""
        require(file.stat().st_size, "it is empty")
        if self.layout:
            snapshot = _read_text(file, self.layout)
        elif file.suffix.lower() == ".wav":
            snapshot = _read_wav(file, self.sample_rate)
        else:
            snapshot = _read_npy(file)
        is_long_enough = snapshot.columns.shape[1] >= LEAST_SAMPLES
        require(is_long_enough, f"it has fewer than {LEAST_SAMPLES} samples")
        return snapshot


def _layout_of(file: Path) -> TextLayout:
    with file.open("rb") as stream:
        sample = stream.read(SAMPLE_BYTES)
    lines = sample.splitlines()
    samples = lines[len(lines) // 2 : -1]
    # 0,012 is one number, whereas 512,498 may be the counts of two channels.
    has_decimal_comma = any(re.search(rb"^\s*-0,|,0\d", line) for line in samples)
    numbers = (line.replace(b",", b".", 1) if has_decimal_comma else line for line in samples)
    if all(map(ONE_NUMBER.fullmatch, numbers)):
        # A table needs two columns, but a snapshot does not.
        sample = b"\n".join(line + b"\t" + line for line in lines)
    return detect_layout(sample, file.name, FileFormat())


def _read_text(file: Path, layout: TextLayout) -> Snapshot:
    content = file.read_bytes()
    table = pd.read_csv(
        io.BytesIO(content),
        encoding=layout.encoding,
        sep=r"\s+" if layout.separator == SPACES else layout.separator,
        quotechar=layout.quote,
        decimal=layout.decimal or ".",
        skiprows=layout.header_lines,
        skipinitialspace=True,
        header=None,
        low_memory=False,
    )
    with_words = [place for place, dtype in enumerate(table.dtypes) if dtype.kind not in "iuf"]
    for place in with_words:
        cells = table[place].astype(str).str.replace(",", ".")
        table[place] = pd.to_numeric(cells, errors="coerce")
    if with_words and table.iloc[0].isna().all():
        table = table.iloc[1:]  # the units of measurement, under the header
    columns = table.to_numpy(float).T
    text = [place for place in with_words if np.isnan(columns[place]).all()]
    titles = content.split(b"\n", layout.header_lines)[:-1]
    header = titles[-1].strip() if titles and _names(layout) else b""
    return Snapshot(columns, text, header, ends_in_mid_line=b"\n" not in content[-2:])


def _names(layout: TextLayout) -> list[str]:
    return layout.names if layout.header_lines and layout.names[0] != "column_1" else []


def _read_wav(file: Path, sample_rate: float) -> Snapshot:
    # Recorders add chunks of their own, and a short file gets a note anyway.
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        rate, samples = wavfile.read(file)
    require(rate == round(sample_rate), f"it was sampled at {rate} Hz, not at --sample_rate")
    columns = np.atleast_2d(samples.T).astype(float)
    if samples.dtype.kind != "f":
        # Full scale is 1, so that levels do not depend on the bit depth.
        limits = np.iinfo(samples.dtype)
        columns = (columns - limits.min) / 2 ** (limits.bits - 1) - 1
    return Snapshot(columns)


def _read_npy(file: Path) -> Snapshot:
    with file.open("rb") as stream:
        samples = np.lib.format.read_array(stream, allow_pickle=False)
    is_table = samples.ndim in (1, 2) and samples.dtype.kind in "iuf"
    require(is_table, "it is not an array of real numbers with one or two axes")
    columns = np.atleast_2d(samples).astype(float)
    return Snapshot(columns.T if len(columns) > columns.shape[1] else columns)
