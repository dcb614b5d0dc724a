"""The commands over a checkpoint. A function's parameters and docstring are its `--help`."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from jsonargparse import ArgumentError, auto_cli

from lightning_rul.common import console
from lightning_rul.common.files import check_output
from lightning_rul.errors import UserError
from lightning_rul.inference.onnx import export_onnx
from lightning_rul.inference.predictor import Predictor
from lightning_rul.inference.warnings import has_failed
from lightning_rul.model.calibration import LEVEL
from lightning_rul.tables.cells import FileFormat
from lightning_rul.tables.sources import files_of
from lightning_rul.tables.spreadsheet import write_csv

SHOWN = 10


def command(function: Callable[..., None]) -> Callable[[list[str]], None]:
    """`function` as a command that takes its parameters as options."""

    def run(args: list[str]) -> None:
        try:
            auto_cli(
                function,
                args,
                as_positional=False,
                prog=f"lightning-rul {function.__name__}",
                exit_on_error=False,
            )
        except ArgumentError as error:
            hint = (
                ". Every option takes a value; a switch takes true or false."
                if "expected one" in str(error)
                else ""
            )
            raise UserError(f"{error}{hint}") from error

    return run


@command
def predict(
    ckpt_path: Path,
    input: Path,
    output: Path,
    every_cycle: bool = False,
    level: float = LEVEL,
    trust: bool = False,
    data: FileFormat = FileFormat(),
) -> None:
    """Write each unit's RUL, interval and health at its latest time.

    Args:
        ckpt_path: The checkpoint, or a folder: the newest best.ckpt under it.
        input: A file or folder with the columns that the model was trained on, and each unit's history.
        output: The CSV file to write.
        every_cycle: Whether to predict at every row.
        level: How often the interval should hold the capped RUL.
        trust: Let the checkpoint run code of its own choice.
        data: What an ambiguous input does not show.
    """
    predictor = Predictor.load(ckpt_path, trust)
    check_output(output, ".csv", *predictor.checkpoint.files(), *files_of(input))
    checkpoint, unit = (
        predictor.checkpoint,
        predictor.schema.time_unit or f"the unit of {predictor.schema.time_column}",
    )
    console.say(
        f"{checkpoint.path}, trained on {checkpoint['source']['name']}. The RUL counts in {unit}."
    )
    table = predictor.predict(input, every_cycle, level, data)
    write_csv(table, output)
    _show_most_urgent(table.drop_duplicates("unit", keep="last"))
    console.say(f"Wrote {len(table):,} rows to {output}.")


def _show_most_urgent(latest: pd.DataFrame) -> None:
    running = latest[~has_failed(latest)]
    shown = running.sort_values(["rul_low", "rul"]).head(SHOWN).loc[:, :"health"]
    cells = shown.assign(
        **{name: shown[name].map(console.number) for name in ("rul", "rul_low", "rul_high")}
    )
    console.say(f"Most urgent of {len(running):,} running units:")
    console.table(cells.astype(str).to_numpy().tolist(), list(shown.columns))
    notes = latest["note"].str.split("; ").explode().value_counts().drop("", errors="ignore")
    for note, count in notes.items():
        console.say(f"Note on {count:,} of {len(latest):,} units: {note}.")


@command
def report(
    ckpt_path: Path,
    output: Path,
    input: Path | None = None,
    level: float = LEVEL,
    trust: bool = False,
    data: FileFormat = FileFormat(),
) -> None:
    """Write one HTML page: units by urgency, RUL curves, errors, the sensors that matter, and the training curves.

    Args:
        ckpt_path: The checkpoint, or a folder: the newest best.ckpt under it.
        output: The HTML file to write.
        input: A file or folder of units. Null: the table that the model was trained on, or its test units.
        level: How often the interval should hold the capped RUL.
        trust: Let the checkpoint run code of its own choice.
        data: What an ambiguous input does not show.
    """
    from lightning_rul.report import write_report

    write_report(Predictor.load(ckpt_path, trust), output, input, level, data)
    console.say(f"Wrote {output}.")


@command
def export(ckpt_path: Path, output: Path, level: float = LEVEL, trust: bool = False) -> None:
    """Write the model as ONNX, preprocessing and interval included.

    Args:
        ckpt_path: The checkpoint, or a folder: the newest best.ckpt under it.
        output: The ONNX file to write.
        level: How often the interval should hold the capped RUL.
        trust: Let the checkpoint run code of its own choice.
    """
    console.facts(export_onnx(Predictor.load(ckpt_path, trust), output, level))
    console.say(
        f"Wrote {output}. It takes unit [N] int64, time [N] float64 and readings [N, columns] float32."
    )
