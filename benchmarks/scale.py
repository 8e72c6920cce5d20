"""Large studies through the command line: two workers against one, and memory.

python benchmarks/scale.py [DESIGN] [-n 100000]
"""

import argparse
import tempfile
import time
from pathlib import Path

from measure import default_designs, heading, peak_megabytes, row

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("design", nargs="?", type=Path)
    parser.add_argument("-n", default="100000")
    args = parser.parse_args()
    design, times = args.design or default_designs()[0], []
    heading("Bank", "Examinees", "Workers", "Seconds", "Speed-up", "Largest process, MB")
    for workers in ("1", "2"):
        with tempfile.TemporaryDirectory() as out:
            began = time.perf_counter()
            memory = peak_megabytes(
                "simulate", design, "-n", args.n, "--workers", workers, "--out", out
            )
            times.append(time.perf_counter() - began)
        row(
            design.parent.name,
            args.n,
            workers,
            f"{times[-1]:.0f}",
            f"{times[0] / times[-1]:.2f}",
            f"{memory:.0f}",
        )
