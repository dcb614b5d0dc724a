"""Timing a command from the outside."""

import os
import subprocess
import sys
import time
from pathlib import Path


def measured_command(arguments: list[str], folder: Path, is_quiet: bool = False) -> str:
    """Run `lightning-rul` in `folder`, and give its time and its peak memory."""
    start = time.perf_counter()
    program = [sys.executable, "-m", "lightning_rul", *arguments]
    output = subprocess.DEVNULL if is_quiet else None
    process = subprocess.Popen(program, cwd=folder, stdout=output, stderr=output)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(arguments)}")
    return f"{time.perf_counter() - start:6.1f} s {usage.ru_maxrss * 1024 / 1e9:4.1f} GB"
