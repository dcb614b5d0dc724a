"""Filling the report's template."""

from pathlib import Path

import jinja2

import lightning_rul
from lightning_rul.common.cycles import LEVEL
from lightning_rul.common.files import check_output, write_text
from lightning_rul.common.formatting import format_number
from lightning_rul.errors import UserError, require
from lightning_rul.inference.predictor import Predictor
from lightning_rul.model.calibration import check_level
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.report import plots
from lightning_rul.report.findings import Findings
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.separate import Separate, separate_of
from lightning_rul.tables.sources import Source, files_of
from lightning_rul.training.run_folder import folder_of, read_curves

UNITS_WITH_CURVES = 12
TRAINING_CURVES = {
    "train/loss": "Loss",
    "grad_tail/p99_over_median": "Gradient tail: 99th percentile over median",
    "overshoot/rebound": "Overshoot: rebound of the smoothed loss",
}


def write_report(
    predictor: Predictor,
    output: str | Path,
    table: Source | None = None,
    level: float = LEVEL,
    form: FileFormat = FileFormat(),
    separate: Separate | None = None,
) -> None:
    """Write the report on `table`, or else on the table or test units that the checkpoint names.

    The `separate` tables are given by their options, such as "failures".
    """
    separate = separate or {}
    check_level(level)
    checkpoint = predictor.checkpoint
    if table is None:
        table, form, stored = _own_table(checkpoint)
        separate = {**stored, **separate}
        subject = checkpoint.provenance.name + ("" if files_of(table) else ", test units")
    else:
        subject = Path(table).name if isinstance(table, str | Path) else "a table"
    check_output(output, ".html", *checkpoint.files(), *files_of(table, *separate.values()))
    records = predictor.read(table, form, labels=True, separate=separate)
    if predictor.schema.run_to_failure and _is_training_table(table, checkpoint):
        records = records.all_run_to_failure()
    findings = Findings(predictor, records, level)

    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.filters["number"] = format_number
    schema = records.schema
    page = templates.get_template("page.html").render(
        subject=subject,
        source=checkpoint.provenance,
        cap=predictor.network.spec.max_rul,
        time_unit=schema.time_unit or f"the unit of the column “{schema.time_column}”",
        findings=findings,
        running=int((~findings.units["failed"]).sum()),
        curves=_rul_curves(findings),
        training=_training_curves(checkpoint),
    )
    write_text(output, page)


def _rul_curves(findings: Findings) -> list[tuple[str, str]]:
    """The first units' names, each with its picture."""
    rows = findings.rows
    cap = findings.predictor.network.spec.max_rul
    return [
        (unit.name, plots.rul_curve(rows[rows["life"] == unit.life], cap))
        for unit in findings.units.head(UNITS_WITH_CURVES).itertuples()
    ]


def _training_curves(checkpoint: Checkpoint) -> list[tuple[str, str]]:
    """The titles of the curves in the checkpoint's run folder, each with its picture."""
    folder = folder_of(checkpoint.path)
    logged = read_curves(folder) if folder else {}
    return [
        (title, plots.training_curve(logged[tag], logarithmic=tag == "train/loss"))
        for tag, title in TRAINING_CURVES.items()
        if tag in logged
    ]


def _is_training_table(table: Source, checkpoint: Checkpoint) -> bool:
    trained_on = checkpoint.data_settings["init_args"].get("table")
    return isinstance(table, str | Path) and str(Path(table).absolute()) == trained_on


def _own_table(checkpoint: Checkpoint) -> tuple[Source, FileFormat, Separate]:
    """The units that a shipped data module reports on. A user's own is never imported."""
    settings = checkpoint.data_settings
    package, _, name = str(settings["class_path"]).rpartition(".")
    require(
        package == lightning_rul.__name__ and name in lightning_rul.DATA_MODULES,
        "Give the units to report on: --input FILE.",
    )
    try:
        data = getattr(lightning_rul, name)(**settings["init_args"] | {"augmentation": None})
        require(all(path.exists() for path in data.files()), "Its table has moved.")
        return data.report_table(), getattr(data, "form", FileFormat()), separate_of(vars(data))
    except UserError as error:
        raise UserError(
            f"The checkpoint's own data is not at hand, so give --input FILE. ({error})"
        ) from error
