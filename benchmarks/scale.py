"""Time and peak memory of whole commands, start-up included. Run it on an idle machine.

python benchmarks/scale.py cmapss
python benchmarks/scale.py table [ROWS ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def measure(command: str, folder: str) -> None:
    start = time.perf_counter()
    program = [sys.executable, "-m", "lightning_rul", *command.split()]
    process = subprocess.Popen(program, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    print(f"{time.perf_counter() - start:6.1f} s {usage.ru_maxrss / 1e6:5.2f} GB  {command}", flush=True)


def write_table(rows: int, path: Path) -> None:
    """Simulated machines with 20 sensors: their own 8, and 12 noisy copies."""
    import numpy as np
    import pyarrow.csv

    from lightning_rul.data.simulator import SENSORS, simulate_fleet

    table, rng = simulate_fleet(rows // 205), np.random.default_rng(0)
    for number in range(12):
        table[f"extra_{number}"] = table[SENSORS[number % 8]] * rng.normal(1, 0.01, len(table))
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table.round(3)), path)


def main(what: str, *sizes: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if what == "cmapss":
            for subset in ("FD001", "FD002", "FD003", "FD004"):
                measure(f"fit --config amnl.yaml --data.subset {subset}", folder)
            for command in ("test", "report --output report.html", "export --output model.onnx"):
                measure(f"{command} --ckpt_path runs", folder)
            measure("--help", folder)
            return
        for rows in map(int, sizes or (1_500_000, 3_000_000, 6_000_000)):
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
                pool.submit(write_table, rows, Path(folder, f"{rows}.csv")).result()
            measure(f"fit --config fleet.yaml --data.table {rows}.csv", folder)
        measure(f"predict --ckpt_path runs --input {rows}.csv --output rul.csv", folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
