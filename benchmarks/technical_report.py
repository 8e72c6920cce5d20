"""The technical report's time and memory, and its classification figures beside simulated ones.

python benchmarks/technical_report.py [speed] [agreement]
"""

import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measure import ROOT, SHARED, heading, peak_megabytes, row, run_parts, timed

import shadowcat as sc

LARGE = int(os.environ.get("EXAMINEES", 100_000))
MATH8 = SHARED / "banks" / "math8" / "design.toml"
FREE = {"selection": {"method": "unconstrained"}}
LEVELS = {"reporting": {"cuts": [-0.5, 0.6]}}


def generated(length, dimensions=1, **sections):
    bank = sc.generate_bank(300, dimensions=dimensions, seed=1)
    return sc.Design(bank, [length], **FREE, **sections)


def people_of(design, n):
    rng, population = np.random.default_rng(0), design.population
    truths = rng.multivariate_normal(population.mean, population.covariance, n)
    columns = {f"true_{name}": own for name, own in zip(design.dimensions, truths.T, strict=True)}
    groups = {"GROUP": rng.integers(0, 8, n), "BLIND": 1 * (rng.random(n) < 0.02)}
    return pd.DataFrame({"examinee": range(n), **columns, **groups})


def speed():
    """Both write their folders. The report is by a column with eight values."""
    designs = {
        "10 items, no rules": generated(sc.Length(10), **LEVELS),
        "20 items, no rules, MLE": generated(sc.Length(20), **LEVELS, estimation={"final": "mle"}),
        "state-assessment": sc.Design.load(ROOT / "examples" / "state-assessment" / "design.toml"),
    }
    heading("Design", "Examinees", "simulate, s", "report, s", "Ratio", "report, peak MB")
    for name, design in designs.items():
        with tempfile.TemporaryDirectory() as folder:
            small, results, out = (Path(folder, own) for own in ("small", "results", "out"))
            # The first run loads the kernels and the libraries.
            sc.simulate(design, 20, out=small)
            sc.technical_report(small, out=small / "report")
            people = people_of(design, LARGE)
            _, first = timed(
                lambda d=design, p=people, o=results: sc.simulate(d, examinees=p, out=o)
            )
            _, second = timed(lambda r=results, o=out: sc.technical_report(r, by="GROUP", out=o))
            peak = peak_megabytes("report", results, "--by", "GROUP", "--out", out)
        ratio = f"{second / first:.2f}"
        row(name, f"{LARGE:,}", f"{first:.1f}", f"{second:.1f}", ratio, f"{peak:.0f}")


def agreement(n=20_000):
    """The row ``all``, beside the true levels and a second simulation of the same people."""
    sprt = {"cuts": [0.2], "rule": "sprt", "alpha": 0.2, "beta": 0.2}
    correlated = {"covariance": [[1, 0.7], [0.7, 1]]}
    designs = {
        "6 items": generated(sc.Length(6), **LEVELS),
        "3 to 40 items, by the SPRT": generated(sc.Length(min=3, max=40), classification=sprt),
        "16 items, 2 dimensions": generated(sc.Length(16), 2, **LEVELS, prior=correlated),
    }
    if MATH8.exists():
        finals = {f"math8, {f.upper()}": {"estimation.final": f} for f in ("eap", "mle")}
        designs = {name: sc.Design.load(MATH8, own) for name, own in finals.items()} | designs
    heading("Design", "Accuracy", "Against truth", "Consistency", "Against a second test")
    for name, design in designs.items():
        first, second = (
            sc.simulate(design, examinees=people_of(design, n), seed=s) for s in (1, 2)
        )
        whole = sc.technical_report(first).classification.query("cut == 'all'").iloc[0]
        column = whole["classification"]
        same = (first.examinees[column] == second.examinees[column]).mean()
        figures = whole["accuracy"], whole["observed_accuracy"], whole["consistency"], same
        row(name, *(f"{figure:.3f}" for figure in figures))


if __name__ == "__main__":
    warnings.simplefilter("ignore", sc.DesignWarning)
    run_parts(speed, agreement)
