"""Looks for blueprints on which a shadow test is slow: random ones, each beside the baseline.

python benchmarks/shapes.py [--first 0] [--count 100] [--seconds 20] [--keep DIR]
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from measure import heading, row, timed
from random_blueprints import write_design
from speed import BASELINE

import shadowcat as sc


def load_kernels() -> None:
    """So that each design's process, where it is forked, has them."""
    for dimensions in 1, 3:
        bank = sc.generate_bank(100, dimensions=dimensions, passages=3)
        rules, limit = [sc.Length(min=8, max=10)], {"max_rate": 0.5}
        sc.simulate(sc.Design(bank, rules, stop={"max_se": 0.3}, exposure=limit), 3)


def ours(path: Path, results) -> None:
    """Sends ms per item, the seconds before the first item, the items in a test, and a remark."""
    warnings.simplefilter("ignore")
    design = sc.Design.load(path)
    try:
        result, seconds = timed(lambda: sc.simulate(design, 3, seed=1))
    except (sc.InfeasibleError, sc.LimitError) as error:
        results.send(type(error).__name__)
        return
    figures = result.figures
    assert figures["valid_tests"] == 1 or any(rule.soft for rule in design.blueprint.rules)
    each = figures["ms_per_item"]
    solves = ", ".join(name for name in result.solves if name != "warm")
    results.send(
        (each, seconds - each * len(result.responses) / 1000, figures["mean_length"], solves)
    )


def within(seconds: float, path: Path):
    """What `ours` sends, or None if it takes too long."""
    receiving, sending = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=ours, args=(path, sending))
    process.start()
    sending.close()
    try:
        return receiving.recv() if receiving.poll(seconds) else None
    finally:
        process.kill()


def baseline(path: Path, seconds: float, length: float) -> tuple[str, float]:
    """Its ms per item in words, and as a number. If it takes too long, that is a lower bound."""
    command = [sys.executable, "-B", BASELINE, path, "-n"]
    began = time.perf_counter()
    subprocess.run([*command, "0"], capture_output=True)  # Its reading is not counted.
    try:
        limit = seconds + time.perf_counter() - began
        done = subprocess.run([*command, "1"], capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return f"over {1000 * seconds / length:.0f}", 1000 * seconds / length
    return ("fails", 0) if done.returncode else (done.stdout.strip(), float(done.stdout))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=20, help="for each engine on each design")
    parser.add_argument("--above", type=float, default=0, help="ms per item that needs a baseline")
    parser.add_argument("--keep", type=Path, help="a folder for the designs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        load_kernels()
        heading("Seed", "Design", "Set-up, s", "ms per item", "Baseline", "Factor", "Remark")
        for seed in range(args.first, args.first + args.count):
            folder = (args.keep or Path(scratch)) / str(seed)
            words = write_design(seed, folder)
            found = within(args.seconds, folder / "design.toml")
            if not isinstance(found, tuple):
                row(seed, words, "-", "-", "-", "-", found or "too slow")
                continue
            each, setup, length, remark = found
            theirs, ms = "-", 0
            if BASELINE.exists() and each > args.above:
                theirs, ms = baseline(folder / "design.toml", args.seconds, length)
            row(
                seed,
                words,
                f"{setup:.1f}",
                f"{each:.2f}",
                theirs,
                f"{ms / each:.0f}" if ms else "-",
                remark,
            )
