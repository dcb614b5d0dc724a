"""Speed beside the textbook stack, in one run. It needs the benchmark extra and an idle machine.

python benchmarks/speed.py [--epochs 30]
"""

import argparse
import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from pathlib import Path

import pandas as pd
import pytorch_lightning as pl
import torch
from stopwatch import Stopwatch, timed_fit
from textbook import Textbook, loaders

from lightning_rul import CMAPSSDataModule, Predictor
from lightning_rul.common.hardware import cpu_has_bf16
from lightning_rul.recipes.options import Option
from lightning_rul.recipes.recipe import Recipe

HERE = Path(__file__).absolute().parent


def median_seconds(function, repeat: int) -> float:
    return statistics.median(
        timeit.repeat(function, "import gc; gc.enable()", number=1, repeat=repeat)
    )


def command(arguments: str) -> None:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE), *sys.path])}
    subprocess.run(
        [sys.executable, "-m", "lightning_rul", *arguments.split()],
        env=environment,
        check=True,
        capture_output=True,
    )


def quiet_fit(options: str) -> tuple[Stopwatch, pl.Trainer]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return timed_fit(*options.split())


def textbook_stack(epochs: int) -> Stopwatch:
    torch.manual_seed(0)
    data = Recipe.read([Option("config", "book.yaml")]).build().data
    watch = Stopwatch()
    model = Textbook()
    assert sum(parameter.numel() for parameter in model.parameters()) == 3_497_476
    settings = {
        "devices": 1,
        "num_sanity_val_steps": 0,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    pl.Trainer(max_epochs=epochs, gradient_clip_val=1.0, callbacks=watch, **settings).fit(
        model, *loaders(data, Path.cwd())
    )
    return watch


def time_to_accuracy(theirs: Stopwatch) -> None:
    """Our time includes starting Python and reading the data. Theirs does not."""
    when, best = min(theirs.validations, key=lambda each: each[1])
    total = theirs.validations[-1][0] - theirs.start
    print("textbook RMSE by epoch:", *(f"{rmse:.1f}" for _, rmse in theirs.validations))
    print(
        f"textbook: {total:.0f} s in all; its best RMSE, {best:.2f}, "
        f"after {when - theirs.start:.0f} s"
    )
    start = time.time()
    command(
        "fit --config amnl.yaml --data.val_fraction 0.2 --trainer.callbacks+ stopwatch.Stopwatch "
        "--trainer.callbacks.output ours.json"
    )
    ours = json.loads(Path("ours.json").read_text())
    seconds, rmse = next((moment - start, rmse) for moment, rmse in ours if rmse <= best)
    print(
        f"amnl.yaml: RMSE {rmse:.2f} after {seconds:.1f} s, "
        f"{total / seconds:.0f} times sooner; last {ours[-1][1]:.2f}"
    )


def same_network(theirs: Stopwatch) -> None:
    rate = theirs.windows / theirs.seconds
    mixed = cpu_has_bf16() or torch.cuda.is_available()
    print(f"the book's network, textbook: {rate:.0f} windows/s")
    for precision in ["32-true", "bf16-mixed"] if mixed else ["32-true"]:
        watch, trainer = quiet_fit(
            f"--config book.yaml --trainer.max_epochs 2 --trainer.precision {precision} "
            "--trainer.profiler simple"
        )
        times = trainer.profiler.recorded_durations
        watching = sum(
            sum(each)
            for name, each in times.items()
            if "GradientTail" in name or "Overshoot" in name
        )
        ours = watch.windows / watch.seconds
        print(
            f"  {precision}: {ours:.0f}, {ours / rate:.2f} times; "
            f"diagnostics take {watching / watch.seconds:.2%}"
        )


def whole_fit(theirs: Stopwatch) -> None:
    seconds = median_seconds(lambda: command("fit --config amnl.yaml --data.subset FD004"), 3)
    step = theirs.seconds / theirs.steps
    print(f"fit on FD004: {seconds:.1f} s, or {seconds / step:.1f} textbook steps of {step:.2f} s")


def loader() -> None:
    ours = CMAPSSDataModule(history=False, augmentation=None, batch_size=512, seed=0)
    rates = {}
    for name, batches in {
        "rul-datasets": next(loaders(ours, Path.cwd())),
        "ours": ours.train_dataloader(),
        "ours, augmented": CMAPSSDataModule(
            history=False, batch_size=512, seed=0
        ).train_dataloader(),
    }.items():
        windows = sum(len(batch[0]) for batch in batches)
        rates[name] = windows / median_seconds(lambda batches=batches: sum(1 for _ in batches), 5)
        print(
            f"loader, {name}: {rates[name]:,.0f} windows/s, "
            f"{rates[name] / rates['rul-datasets']:.0f} times"
        )


def diagnostics() -> None:
    both = "--trainer.callbacks+ GradientTail --trainer.callbacks+ Overshoot"
    seconds = []
    for _ in range(5):
        seconds.append(
            [
                quiet_fit(f"--config amnl.yaml --model.diagnostics false {each}")[0].seconds
                for each in ("", both)
            ]
        )
    neither, watched = map(statistics.median, zip(*seconds, strict=True))
    print(
        f"default training steps: {neither:.2f} s, "
        f"with both diagnostics {watched:.2f} s, {watched / neither - 1:+.1%}"
    )


def predictions() -> None:
    predictor = Predictor.load("runs/FD004_0")
    table = CMAPSSDataModule("FD004").report_table().drop(columns="rul").astype({"unit": int})
    copies = [table.assign(unit=table["unit"] + 1000 * copy) for copy in range(25)]
    million = pd.concat(copies)[:1_000_000]
    seconds = median_seconds(lambda: predictor.predict(million, every_cycle=True), 3)
    print(f"a million rows: {seconds:.2f} s")
    engine = table[table["unit"] == 1]
    seconds = median_seconds(lambda: predictor.predict(engine), 200)
    print(f"one engine of {len(engine)} rows: {1000 * seconds:.1f} ms")
    for option in ("--help", "--version"):
        print(f"{option}: {median_seconds(lambda option=option: command(option), 5):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=30, help="of the textbook stack")
    epochs = parser.parse_args().epochs
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        theirs = textbook_stack(epochs)
        for compare in (time_to_accuracy, same_network, whole_fit):
            compare(theirs)
        for measure in (loader, diagnostics, predictions):
            measure()


if __name__ == "__main__":
    main()
