"""The commands over a checkpoint. A function's parameters and docstring are its `--help`."""

from collections.abc import Callable
from pathlib import Path

from jsonargparse import ArgumentError, auto_cli

from lightning_rul import console
from lightning_rul.calibration import LEVEL
from lightning_rul.data.table.cells import FileFormat
from lightning_rul.data.table.sources import files_of
from lightning_rul.errors import UserError
from lightning_rul.export import export_onnx
from lightning_rul.files import refuse_overwriting
from lightning_rul.predictor import Predictor
from lightning_rul.spreadsheet import write_csv

SHOWN = 10


def command(function: Callable[..., None]) -> Callable[[list[str]], None]:
    """`function` as a command that takes its parameters as options."""

    def run(args: list[str]) -> None:
        try:
            auto_cli(
                function, args, as_positional=False, prog=f"lightning-rul {function.__name__}", exit_on_error=False
            )
        except ArgumentError as error:
            raise UserError(str(error)) from error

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
    refuse_overwriting(output, *predictor.checkpoint.files(), *files_of(input))
    table = predictor.predict(input, every_cycle, level, data)
    write_csv(table, output)
    latest = table.drop_duplicates("unit", keep="last").sort_values(["rul_low", "rul"], kind="stable")
    shown = latest[["unit", "time", "rul", "rul_low", "rul_high", "health", "note"]].head(SHOWN)
    cells = shown.assign(**{name: shown[name].map(console.number) for name in ("rul", "rul_low", "rul_high")})
    console.say(f"Most urgent of {len(latest):,} units:")
    console.table(cells.astype(str).to_numpy().tolist(), list(shown.columns))
    console.say(f"Wrote {len(table):,} rows to {output}.")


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
    console.say(f"Wrote {output}. It takes unit [N] int64, time [N] float64 and readings [N, columns] float32.")
