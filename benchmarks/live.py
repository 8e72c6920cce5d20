"""The time of one live request: resume, answer, next item and save. Also the time to import.

python benchmarks/live.py [DESIGN ...]
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from measure import default_designs, heading, row

import shadowcat as sc


def requests(design: sc.Design, seconds: float) -> tuple[np.ndarray, int]:
    engine = sc.Engine(design, seed=0)
    rng = np.random.default_rng(0)
    times = []
    while sum(times) < seconds:
        truth = rng.multivariate_normal(design.prior.mean, design.prior.covariance)
        chances = sc.probabilities(design.bank, truth).fillna(0)
        session = engine.start()
        item, saved = session.next_item(), session.to_json()
        while item is not None:
            score = rng.choice(chances.shape[1], p=chances.loc[item])
            began = time.perf_counter()
            session = engine.resume(saved)
            session.answer(item, score)
            item, saved = session.next_item(), session.to_json()
            times.append(time.perf_counter() - began)
    return 1000 * np.array(times), len(saved)


def import_seconds(code: str) -> float:
    timer = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", timer])) for _ in range(3))


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]] or default_designs()
    heading("Bank", "Median ms", "99th percentile", "Slowest", "Saved session, KB")
    for path in paths:
        ms, size = requests(sc.Design.load(path), 8 if path.parent.name == "severe" else 2)
        row(
            path.parent.name,
            *(f"{q:.2f}" for q in np.quantile(ms, [0.5, 0.99, 1])),
            f"{size / 1000:.1f}",
        )
    print(f"\n`import shadowcat`: {import_seconds('import shadowcat'):.3f} s", end="; ")
    print(f"with `shadowcat.Engine`: {import_seconds('from shadowcat import Engine'):.2f} s")
