"""Training windows per second and time to accuracy on FD001, as a page for the manual.

python benchmarks/throughput.py [--output FILE.md] [options of fit, such as --trainer.devices 8]

It needs a GPU, unless it is given --trainer.accelerator cpu.
"""

import argparse
import shlex
import sys
import tempfile
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytorch_lightning as pl
import torch
from stopwatch import Stopwatch, timed_fit
from textbook import Textbook, loaders

from lightning_rul.common.files import write_text
from lightning_rul.errors import UserError
from lightning_rul.recipes.options import read_options
from lightning_rul.recipes.recipe import Recipe
from lightning_rul.training.trainer import make_trainer

TARGETS = {"amnl.yaml": 8.0, "book.yaml": 15.0}  # validation RMSE
PRECISIONS = ["32-true", "bf16-mixed", "16-mixed"]
PAGE = """\
# Training speed

`{command}` on {hardware}, with PyTorch {torch} and Lightning {lightning}.

{table}

Each row is one fit on FD001, stopped after {seconds} s of training at the latest. Windows per
second count the training steps alone, less the first few. The time to the target counts from the
start of training, with validation. The RMSE is that of the validation windows that need no padding.

{textbook}
"""
WITH_TEXTBOOK = (
    "The textbook stack is `rul-datasets`' loaders and the book's network, on one device."
)
WITHOUT_TEXTBOOK = "The textbook stack was not run, because rul-datasets is not installed."


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--output", type=Path, help="a Markdown file for the page")
    parser.add_argument("--seconds", type=int, default=30, help="the longest that a fit may train")
    parser.add_argument("--precisions", nargs="+", default=PRECISIONS)
    given, options = parser.parse_known_args(args)
    limit = f"--trainer.max_time={{seconds: {given.seconds}}}"
    options = ["--trainer.accelerator=cuda", limit, *options]

    rows = []
    has_textbook = find_spec("rul_datasets") is not None
    try:
        for config, target in TARGETS.items():
            for precision in given.precisions:
                watch, trainer = ours(config, precision, options)
                rows.append(row(f"`{config}`", trainer.precision, watch, target))
    except UserError as error:
        sys.exit(str(error))
    if not trainer.is_global_zero:
        return
    if has_textbook:
        watch = textbook(options, given.seconds)
        rows.append(row("textbook", "32-true", watch, TARGETS["book.yaml"]))

    page = PAGE.format(
        command=shlex.join(["python", "benchmarks/throughput.py", *args]),
        hardware=hardware(trainer),
        torch=torch.__version__,
        lightning=pl.__version__,
        table=pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True),
        seconds=given.seconds,
        textbook=WITH_TEXTBOOK if has_textbook else WITHOUT_TEXTBOOK,
    )
    print(page)
    if given.output:
        write_text(given.output, page)


def ours(config: str, precision: str, options: list[str]) -> tuple[Stopwatch, pl.Trainer]:
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"--trainer.precision={precision}", f"--trainer.default_root_dir={folder}"]
        return timed_fit("--config", config, *settings, *options)


def textbook(options: list[str], seconds: int) -> Stopwatch:
    """The textbook stack, on the data and the kind of device that book.yaml has with `options`."""
    recipe = Recipe.read(read_options(["--config", "book.yaml", *options]))
    recipe.seed_everything()
    _, data, book_options = recipe.build()
    watch = Stopwatch()
    settings = {name: book_options[name] for name in ("accelerator", "gradient_clip_val")}
    settings |= {"precision": "32-true", "max_time": timedelta(seconds=seconds), "callbacks": watch}
    with tempfile.TemporaryDirectory() as folder:
        make_trainer(settings, cpu_bf16=False).fit(Textbook(), *loaders(data, Path(folder)))
    return watch


def row(name: str, precision: str, watch: Stopwatch, target: float) -> dict[str, str]:
    reached = [moment - watch.start for moment, rmse in watch.validations if rmse <= target]
    return {
        "Recipe": name,
        "Precision": precision,
        "Windows/s": f"{watch.windows / watch.seconds:,.0f}" if watch.steps else "too few steps",
        "Target RMSE": f"{target:g}",
        "Time to it": f"{reached[0]:.1f} s" if reached else "not reached",
        "Best RMSE": f"{min(rmse for _, rmse in watch.validations):.2f}",
        "Validations": str(len(watch.validations)),
    }


def hardware(trainer: pl.Trainer) -> str:
    device = trainer.strategy.root_device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    return f"{trainer.world_size} x {name}"


if __name__ == "__main__":
    main(sys.argv[1:])
