"""The commands over a checkpoint. A function's parameters and docstring are its `--help`."""

from pathlib import Path

from lightning_rul.cli import console
from lightning_rul.cli.command import command
from lightning_rul.cli.input_options import InputOptions
from lightning_rul.common.cycles import LEVEL
from lightning_rul.common.files import check_output
from lightning_rul.common.formatting import format_number
from lightning_rul.inference.onnx import export_onnx
from lightning_rul.inference.predictions import Predictions
from lightning_rul.inference.predictor import Predictor
from lightning_rul.model.assessment import Question
from lightning_rul.tables.separate import separate_of
from lightning_rul.tables.sources import files_of
from lightning_rul.tables.spreadsheet import write_csv

UNITS_SHOWN = 10


@command
def predict(
    ckpt_path: Path,
    input: Path,
    output: Path,
    every_cycle: bool = False,
    level: float = LEVEL,
    horizon: float | None = None,
    trust: bool = False,
    data: InputOptions = InputOptions(),
) -> None:
    """Write each unit's RUL, interval and health at its latest time.

    Args:
        ckpt_path: The checkpoint, or a folder: the newest best.ckpt under it.
        input: A file or folder with the model's columns, and each unit's history.
        output: The CSV file to write.
        every_cycle: Whether to predict at every row.
        level: How often the interval should hold the capped RUL.
        horizon: Adds p_failure, the chance of failing within this time. At most the model's cap.
        trust: Let the checkpoint run code of its own choice.
        data: The tables beside the input, and what an ambiguous one does not show.
    """
    predictor = Predictor.load(ckpt_path, trust)
    question = Question(level, horizon)
    question.check(predictor.network)
    checkpoint = predictor.checkpoint
    separate = separate_of(vars(data))
    check_output(output, ".csv", *checkpoint.files(), *files_of(input, *separate.values()))
    unit = predictor.schema.time_unit or f"the unit of {predictor.schema.time_column}"
    trained_on = checkpoint.provenance.name
    console.say(f"{checkpoint.path}, trained on {trained_on}. The RUL counts in {unit}.")
    records = predictor.read(input, data, separate=separate)
    for remark in records.remarks:
        console.say(f"{remark}.")
    predictions = predictor.predictions(records, predictor.fleet(records), every_cycle, question)
    write_csv(predictions.table, output)
    _show_most_urgent(predictions)
    _show_warnings(predictions)
    console.say(f"Wrote {len(predictions.table):,} rows to {output}.")


@command
def report(
    ckpt_path: Path,
    output: Path,
    input: Path | None = None,
    level: float = LEVEL,
    trust: bool = False,
    data: InputOptions = InputOptions(),
) -> None:
    """Write one HTML page: units by urgency, RUL curves, errors, sensors and training curves.

    Args:
        ckpt_path: The checkpoint, or a folder: the newest best.ckpt under it.
        output: The HTML file to write.
        input: A file or folder of units. Null: the model's training table, or its test units.
        level: How often the interval should hold the capped RUL.
        trust: Let the checkpoint run code of its own choice.
        data: The tables beside the input, and what an ambiguous one does not show.
    """
    from lightning_rul.report import write_report  # only this command needs matplotlib

    write_report(
        Predictor.load(ckpt_path, trust), output, input, level, data, separate_of(vars(data))
    )
    console.say(f"Wrote {output}.")


@command
def export(
    ckpt_path: Path,
    output: Path,
    level: float = LEVEL,
    horizon: float | None = None,
    warnings: bool = False,
    trust: bool = False,
) -> None:
    """Write the model as ONNX, preprocessing and interval included.

    Args:
        ckpt_path: The checkpoint, or a folder: the newest best.ckpt under it.
        output: The ONNX file to write.
        level: How often the interval should hold the capped RUL.
        horizon: Adds the output p_failure, the chance of failing within this time.
        warnings: Adds the output warnings, with a bit for each kind of note that a row has.
        trust: Let the checkpoint run code of its own choice.
    """
    console.facts(export_onnx(Predictor.load(ckpt_path, trust), output, level, horizon, warnings))
    console.say(
        f"Wrote {output}. It takes unit [N] int64, time [N] float64 and "
        "readings [N, columns] float32."
    )


def _show_most_urgent(predictions: Predictions) -> None:
    units = predictions.by_urgency()
    running = units[~units["failed"]]
    numbers = [name for name in ("rul", "rul_low", "rul_high", "p_failure") if name in running]
    shown = running.head(UNITS_SHOWN)[[*predictions.subject, "time", *numbers, "health"]]
    texts = {name: shown[name].map(format_number) for name in numbers}
    console.say(f"Most urgent of {len(running):,} running {predictions.subject[-1]}s:")
    console.table(shown.assign(**texts).astype(str).to_numpy().tolist(), list(shown.columns))


def _show_warnings(predictions: Predictions) -> None:
    is_latest = predictions.is_latest
    counts = {str(warning): warning.rows[is_latest].sum() for warning in predictions.warnings}
    what = f"{predictions.subject[-1]}s"
    for text in sorted(counts, key=lambda text: -counts[text]):
        if counts[text]:
            console.say(f"Note on {counts[text]:,} of {is_latest.sum():,} {what}: {text}.")
