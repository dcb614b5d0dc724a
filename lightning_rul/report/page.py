"""Filling the report's template."""

from dataclasses import replace
from pathlib import Path

import jinja2

import lightning_rul
from lightning_rul.common import console
from lightning_rul.common.files import check_output, write_text
from lightning_rul.errors import UserError, require
from lightning_rul.inference.predictor import Predictor
from lightning_rul.model.calibration import LEVEL
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.report import plots
from lightning_rul.report.findings import Findings
from lightning_rul.tables.cells import FileFormat
from lightning_rul.tables.lives import find_lives
from lightning_rul.tables.sources import Source, files_of
from lightning_rul.training.run_folder import folder_of, read_curves

CURVES = 12
TRAINING = {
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
) -> None:
    """Write the report on `table` or, without one, on the table or test units that the checkpoint names."""
    checkpoint, cap = predictor.checkpoint, predictor.network.layout.max_rul
    if table is None:
        table, form = _own_table(checkpoint)
        subject = checkpoint["source"]["name"] + ("" if files_of(table) else ", test units")
    else:
        subject = Path(table).name if isinstance(table, str | Path) else "a table"
    check_output(output, ".html", *checkpoint.files(), *files_of(table))
    lives, fleet = predictor.read(table, form, labels=True)
    trained_on = checkpoint["data"]["init_args"].get("table")
    if (
        predictor.schema.run_to_failure
        and isinstance(table, str | Path)
        and str(Path(table).absolute()) == trained_on
    ):
        lives = find_lives(
            replace(
                lives.timeline,
                schema=replace(lives.timeline.schema, run_to_failure=True, rul_column=None),
            )
        )
        fleet = predictor.fleet(lives)
    findings = Findings(predictor, lives, fleet, level)
    rows, folder = findings.rows, folder_of(checkpoint.path)
    logged = read_curves(folder) if folder else {}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    templates.filters["number"] = console.number
    page = templates.get_template("page.html").render(
        subject=subject,
        source=checkpoint["source"],
        cap=cap,
        time_unit=predictor.schema.time_unit
        or f"the unit of the column “{findings.lives.timeline.schema.time_column}”",
        findings=findings,
        running=int((~findings.units["down"]).sum()),
        curves=[
            (unit.unit, plots.rul_curve(rows[rows["life"] == unit.life], cap))
            for unit in findings.units.head(CURVES).itertuples()
        ],
        training=[
            (title, plots.training_curve(logged[tag], logarithmic=tag == "train/loss"))
            for tag, title in TRAINING.items()
            if tag in logged
        ],
    )
    write_text(output, page)


def _own_table(checkpoint: Checkpoint) -> tuple[Source, FileFormat]:
    name, arguments = (
        checkpoint["data"]["class_path"].rpartition(".")[2],
        checkpoint["data"]["init_args"],
    )
    require(
        name.endswith("DataModule") and name in lightning_rul.__all__,
        "Give the units to report on: --input FILE.",
    )
    try:
        data = getattr(lightning_rul, name)(**arguments | {"augmentation": None})
        require(all(path.exists() for path in data.files()), "Its table has moved.")
        return data.report_table(), getattr(data, "form", FileFormat())
    except UserError as error:
        raise UserError(
            f"The checkpoint's own data is not at hand, so give --input FILE. ({error})"
        ) from error
