"""Training windows per second and time to accuracy on FD001, on the GPU if there is one.

python benchmarks/throughput.py [--epochs N] [options of fit, such as --trainer.devices 8]
"""

import argparse
import tempfile

import torch
from stopwatch import timed_fit

TARGETS = {"amnl.yaml": 8.0, "book.yaml": 18.0}  # validation RMSE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--epochs", type=int, default=15, help="of the book's network")
    given, options = parser.parse_known_args()
    lines = []
    for config, target in TARGETS.items():
        with tempfile.TemporaryDirectory() as folder:
            epochs = [f"--trainer.max_epochs={given.epochs}"] if config == "book.yaml" else []
            watch, trainer = timed_fit(
                "--config", config, f"--trainer.default_root_dir={folder}", *epochs, *options
            )
        device = trainer.strategy.root_device
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        reached = [
            f"after {time - watch.start:.1f} s"
            for time, rmse in watch.validations
            if rmse <= target
        ]
        lines.append(
            f"{config} on {trainer.world_size} x {hardware}, {trainer.precision}: "
            f"{watch.windows / watch.seconds:,.0f} windows/s; "
            f"RMSE {target:g} {[*reached, 'not reached'][0]}"
        )
    if trainer.is_global_zero:
        print(*lines, sep="\n")


if __name__ == "__main__":
    main()
