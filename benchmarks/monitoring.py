"""Monitoring: how often it flags rightly and wrongly, and its time beside the simulation's.

python benchmarks/monitoring.py [drift] [banks] [populations] [people] [times] [speed]
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measure import SHARED, heading, peak_megabytes, row, run_parts, timed
from scipy.special import ndtr

import shadowcat as sc
from shadowcat.irt.curves import draw_scores

warnings.simplefilter("ignore", sc.DesignWarning)
LIMITED = {"exposure.max_rate": 0.3}


def load(bank: str, changes: dict) -> sc.Design:
    return sc.Design.load(SHARED / "banks" / bank / "design.toml", changes)


def drawn(design: sc.Design, rng: np.random.Generator, count: int = 3000) -> np.ndarray:
    return rng.multivariate_normal(design.prior.mean, design.prior.covariance, count)


def scores_of(design, abilities, rng, easier=()) -> np.ndarray:
    """On every item, where those that are ``easier`` have a difficulty that is 0.5 lower."""
    items, uniforms = design.bank.items, rng.random((len(abilities), len(design.bank)))
    scores = draw_scores(items, abilities, uniforms)
    for item in design.bank.places(easier):
        lift = 0.5 * items.slopes[item] / np.linalg.norm(items.slopes[item])
        scores[:, item] = draw_scores(items, abilities + lift, uniforms)[:, item]
    return scores


def replayed(design: sc.Design, scores: np.ndarray, seed: int) -> pd.DataFrame:
    """The responses of adaptive tests in which the examinees score so."""
    answers = pd.DataFrame(scores, columns=design.bank.ids).rename_axis("examinee").reset_index()
    return sc.simulate(design, answers=answers, seed=seed).responses


def drift_row(name: str, design: sc.Design, seeds: int) -> None:
    found, false, idle, z = [], [], [], []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        items = sc.monitor(design, sc.simulate(design, 3000, seed=seed).responses).items
        idle.append(items["flagged"].sum())
        z += items.dropna(subset="p")["z"].tolist()
        easier = rng.choice(items.nlargest(20, "count")["item"], 5, replace=False)
        scores = scores_of(design, drawn(design, rng), rng, easier)
        items = sc.monitor(design, replayed(design, scores, seed)).items
        flagged = set(items["item"][items["flagged"]])
        found.append(len(flagged & set(easier)))
        false.append(len(flagged - set(easier)))
    figures = (
        f"{np.mean(own):.2f} ({own_end(own)})"
        for own, own_end in ((found, min), (false, max), (idle, max))
    )
    row(name, seeds, *figures, f"{np.mean(z):+.2f}", f"{np.std(z):.2f}")


DRIFT = (
    "Bank",
    "Seeds",
    "Found of 5 (fewest)",
    "False (most)",
    "With no drift (most)",
    "Mean z",
    "SD of z",
)


def drift() -> None:
    """Five of the twenty most used items become 0.5 easier, among 3,000 examinees."""
    heading(*DRIFT)
    drift_row("math4", load("math4", LIMITED), 20)


def banks() -> None:
    heading(*DRIFT)
    drift_row("math8", load("math8", LIMITED), 1)
    for bank in ("science", "bayes", "fatigue", "naep"):
        drift_row(f"{bank}, no limit", load(bank, {}), 1)


def populations() -> None:
    """Nothing has moved, but 10,000 examinees are not like the prior."""
    design, rng, count = load("math4", {}), np.random.default_rng(0), 10_000
    shapes = {
        "1 higher, SD 1.4": rng.normal(1, 1.4, count),
        "Skewed": 1 - rng.exponential(1, count),
        "Two groups": rng.normal(rng.choice([-1.2, 1.2], count), 0.5),
    }
    heading("Population", "Flagged", "Mean z", "SD of z", "Examinees flagged")
    for name, abilities in shapes.items():
        people = pd.DataFrame({"examinee": range(count), "true_1": abilities + design.prior.mean})
        found = sc.monitor(design, sc.simulate(design, examinees=people).responses, min_shift=0)
        z = found.items.dropna(subset="p")["z"]
        flags = [table["flagged"].sum() for table in (found.items, found.examinees)]
        row(name, flags[0], f"{z.mean():+.2f}", f"{z.std():.2f}", flags[1])


def passing(p_values: pd.Series) -> str:
    """How often a statistic passes its 5%, 1% and 0.1% points."""
    return " / ".join(f"{(p_values <= level).mean():.2%}" for level in (0.05, 0.01, 0.001))


def tails(name: str, people: pd.DataFrame) -> None:
    p_values = ndtr(people["fit_z"].dropna()), 2 * ndtr(-people["change_z"].dropna().abs())
    row(name, f"{len(people):,}", *map(passing, p_values), people["flagged"].sum())


def people() -> None:
    heading("Bank", "Examinees", "Fit of scores", "Change of ability", "Flagged")
    for bank, changes in (("math4", {}), ("science", {}), ("fatigue", {}), ("naep", {})):
        design = load(bank, changes)
        tails(bank, sc.monitor(design, sc.simulate(design, 10_000).responses).examinees)
    design, rng = load("math4", LIMITED), np.random.default_rng(0)
    scores = scores_of(design, drawn(design, rng), rng)
    scores[:150] = rng.integers(0, design.bank.items.categories, scores[:150].shape)
    known = rng.random(scores[150:300].shape) < 0.3
    scores[150:300] = np.where(known, design.bank.items.categories - 1, scores[150:300])
    found = sc.monitor(design, replayed(design, scores, 0)).examinees
    heading("Examinees on math4", "Count", "Fit below its 5% point", "Flagged")
    for name, own in (
        ("Answer at random", found[:150]),
        ("Know 30% of the bank", found[150:300]),
        ("Fit", found[300:]),
    ):
        row(name, len(own), f"{(ndtr(own['fit_z']) < 0.05).mean():.0%}", own["flagged"].sum())


def times() -> None:
    """Lognormal times of people who fit, under a limit that the selection adapts to."""
    bank = sc.generate_bank(300, seed=1).to_frame().assign(SECONDS=np.linspace(30, 200, 300))
    timing = {"expected": "SECONDS", "limit": 2400}
    design = sc.Design(sc.Bank.from_frame(bank, layout="mirt"), [sc.Length(20)], timing=timing)
    found = sc.monitor(design, sc.simulate(design, 10_000).responses).examinees
    heading("Examinees", "Speed", "Spread of times", "Flagged")
    rates = (passing(2 * ndtr(-found[name].dropna().abs())) for name in ("speed_z", "spread_z"))
    row(f"{len(found):,}", *rates, found["flagged"].sum())


def speed() -> None:
    heading("Design", "Examinees", "simulate, s", "monitor, s", "monitor's peak, MB")
    for bank, count in (("math4", 100_000), ("fatigue", 100_000), ("naep", 10_000)):
        design = load(bank, {})
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            sc.monitor(design, sc.simulate(design, 50).responses, out=folder / "first")
            _, simulating = timed(
                lambda d=design, n=count, f=folder: sc.simulate(d, n, out=f / "run")
            )
            responses = folder / "run" / "responses.csv"
            _, monitoring = timed(
                lambda d=design, r=responses, f=folder: sc.monitor(d, r, out=f / "out")
            )
            peak = peak_megabytes("monitor", design.path, responses, "--out", folder / "out")
        row(bank, f"{count:,}", f"{simulating:.1f}", f"{monitoring:.1f}", f"{peak:.0f}")


if __name__ == "__main__":
    run_parts(drift, banks, populations, people, times, speed)
