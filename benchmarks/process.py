"""Timing a command from the outside."""

import os
import subprocess
import sys
import time
from pathlib import Path


def measured_command(arguments: list[str], folder: Path) -> None:
    """Run `lightning-rul` in `folder`, and print its time and its peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "lightning_rul", *arguments], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds = time.perf_counter() - start
    print(f"{arguments[0]}: {seconds:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.1f} GB", flush=True)
