"""The time of every command, and of the same job from Python. Run it on an idle machine.

    python benchmarks/interfaces.py [ROWS ...]
    python benchmarks/interfaces.py --limit [ROWS ...]

The first times every job, by default on simulated tables of 5,000 and 600,000 rows. The second
times fit and predict alone, by default on up to 6 million rows.

A command's time includes start-up, and its peak memory stands beside it. The time from Python
does not include the imports.
"""

import argparse
import contextlib
import io
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from process import measured_command

TABLE = "--config fleet.yaml --data.table fleet.csv --data.test_table fleet.csv"
PREDICT = "--ckpt_path runs --input fleet.csv --output rul.csv"
COMMANDS = {
    "inspect": TABLE,
    "fit": TABLE,
    "test": "--ckpt_path runs",
    "predict": f"{PREDICT} --every_cycle true",
    "report": "--ckpt_path runs --output report.html",
    "export": "--ckpt_path runs --output model.onnx",
    "study": "--config study.yaml --output study",
}
STUDY = (
    "{base: fleet.yaml, overrides: {data.table: fleet.csv}, "
    "grid: {model.weight_fn.w_max: [1, 2]}, seeds: [0, 1]}"
)


def write_table(rows: int) -> None:
    """Simulated machines with 20 sensors: their own 8, and 12 noisy copies."""
    import numpy as np
    import pyarrow.csv

    from lightning_rul.data.simulator import SENSORS, simulate_fleet

    table = simulate_fleet(rows // 205, seed=3)
    rng = np.random.default_rng(0)
    for number in range(12):
        table[f"extra_{number}"] = table[SENSORS[number % 8]] * rng.normal(1, 0.01, len(table))
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table.round(3)), "fleet.csv")


def from_the_shell(command: str, arguments: str) -> str:
    return measured_command([command, *arguments.split()], Path(), is_quiet=True)


def from_python() -> dict[str, float]:
    import pytorch_lightning as pl

    from lightning_rul import DualTaskModule, FleetDataModule, Predictor
    from lightning_rul.inference.onnx import export_onnx
    from lightning_rul.report import write_report
    from lightning_rul.study import Plan, run_study

    model = DualTaskModule()
    trainer = pl.Trainer(max_epochs=5, devices=1)
    seconds = {}
    jobs = {
        "inspect": lambda: FleetDataModule("fleet.csv").summary(),
        "fit": lambda: trainer.fit(model, FleetDataModule("fleet.csv")),
        "test": lambda: trainer.test(model, FleetDataModule("fleet.csv", test_table="fleet.csv")),
        "predict": lambda: Predictor.load("runs").predict("fleet.csv", every_cycle=True),
        "report": lambda: write_report(Predictor.load("runs"), "report.html"),
        "export": lambda: export_onnx(Predictor.load("runs"), "model.onnx"),
        "study": lambda: run_study(Plan.read("study.yaml"), "study_from_python"),
    }
    for name, job in jobs.items():
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            job()
        seconds[name] = time.perf_counter() - start
    return seconds


def apart(function, *arguments):
    """In another process: a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", type=int, nargs="*")
    parser.add_argument("--limit", action="store_true")
    given = parser.parse_args()
    if given.limit:
        commands = {"fit": TABLE, "predict": PREDICT}
        sizes = given.rows or [1_500_000, 3_000_000, 6_000_000]
    else:
        commands = COMMANDS
        sizes = given.rows or [5000, 600_000]
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            apart(write_table, rows)
            Path("study.yaml").write_text(STUDY)
            lines = {name: from_the_shell(name, arguments) for name, arguments in commands.items()}
            if not given.limit:
                for name, seconds in apart(from_python).items():
                    lines[name] += f" {seconds:6.1f} s from Python"
        for name, text in lines.items():
            print(f"{rows:>9,} rows  {name:8}{text}", flush=True)


if __name__ == "__main__":
    main()
