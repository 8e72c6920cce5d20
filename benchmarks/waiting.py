"""What people wait for, by the clock, beside U: the baseline's time per item on reading.

python benchmarks/waiting.py [first_run] [check] [forms]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import EXAMPLE, default_designs, heading, row, run_parts
from speed import READING, baseline_ms


def waited(*arguments, **environment) -> float:
    """The seconds that one shadowcat command takes, in a process of its own."""
    command, began = [sys.executable, "-m", "shadowcat", *arguments], time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - began


def report(name: str, seconds: float) -> None:
    # U is measured again for each row, since a machine's speed drifts.
    unit = baseline_ms(READING, 2) if READING.exists() else None
    against = (f"{unit:.1f}", f"{1000 * seconds / unit:.0f}") if unit else ("-", "-")
    row(name, f"{seconds:.1f}", *against)


def first_run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("first", "second"):
            command = "compare", EXAMPLE, "-n", "300", "--out", Path(folder, name)
            report(f"README's command, {name} run", waited(*command, NUMBA_CACHE_DIR=folder))


def check() -> None:
    for path in default_designs():
        waited("check", path, "--quick")  # Compiles what is not yet cached.
        report(f"check, {path.parent.name}", waited("check", path))


def forms() -> None:
    if READING.exists():
        waited("check", READING, "--quick")
        with tempfile.TemporaryDirectory() as out:
            report("seven forms, reading", waited("assemble", READING, "--forms=7", "--out", out))


if __name__ == "__main__":
    heading("Command", "Seconds", "U, ms", "In U")
    run_parts(first_run, check, forms)
