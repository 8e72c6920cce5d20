"""Writes the example bank in generated/. Its items are drawn at random; none is real.

python examples/generate.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

STRANDS = ["reading", "language", "research"]
PASSAGES, PER_PASSAGE, ALONE = 18, 8, 216


def generate(folder: Path, seed: int = 1) -> None:
    rng = np.random.default_rng(seed)
    inside = PASSAGES * PER_PASSAGE
    n = inside + ALONE
    ids = [f"G{i + 1:03}" for i in range(n)]
    passage_ids = [f"P{s + 1:02}" for s in range(PASSAGES)]
    strand = np.append(rng.choice(3, inside, p=[0.6, 0.15, 0.25]), rng.choice([1, 2], ALONE))
    kind = rng.choice(["choice", "short", "essay"], n, p=[0.7, 0.2, 0.1])
    depth = rng.choice([1, 2, 3], n, p=[0.3, 0.45, 0.25])

    slopes = np.zeros((n, 3))
    cross = rng.random(n) < 0.25
    slopes[cross, (strand[cross] + 1) % 3] = rng.uniform(0.3, 0.7, cross.sum())
    slopes[np.arange(n), strand] = rng.lognormal(0.2, 0.3, n)
    intercept = -np.linalg.norm(slopes, axis=1) * rng.normal(0.4 * (depth - 2), 1)
    essay = kind == "essay"
    items = pd.DataFrame(slopes, pd.Index(ids, name="id"), ["a1", "a2", "a3"])
    items["d"] = np.where(essay, np.nan, intercept)
    items["g"] = np.where(kind == "choice", rng.uniform(0.1, 0.25, n), 0)
    for step, offset in enumerate([1.5, 0, -1.5], 1):
        items[f"d{step}"] = np.where(essay, intercept + offset, np.nan)
    items.round(3).to_csv(folder / "items.csv", lineterminator="\n")

    usual_seconds = pd.Series(kind).map({"choice": 45, "short": 80, "essay": 240}).to_numpy()
    attributes = {
        "ID": ids,
        "STID": [*np.repeat(passage_ids, PER_PASSAGE), *[""] * ALONE],
        "STRAND": np.array(STRANDS)[strand],
        "FORMAT": kind,
        "DEPTH": depth,
        "SECONDS": (usual_seconds * rng.lognormal(0, 0.2, n)).round().astype(int),
        "FAMILY": [*["NA"] * inside, *(f"F{k + 1:02}" for k in rng.integers(0, 90, ALONE))],
    }
    passages = {
        "STID": passage_ids,
        "GENRE": np.resize(["story", "article"], PASSAGES),
        "WORDS": rng.integers(300, 800, PASSAGES),
    }
    for name, table in (("attributes", attributes), ("passages", passages)):
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "generated")
