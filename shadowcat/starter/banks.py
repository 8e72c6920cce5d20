"""The generated bank of each recipe, as its table of parameters and its table of attributes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.bank.exports import attribute_frame
from shadowcat.bank.generator import generate_bank

Tables = tuple[pd.DataFrame, pd.DataFrame]


def _generated(count: int, **options: Any) -> Tables:
    bank = generate_bank(count, enemies=0.15, **options)
    return bank.to_frame(), attribute_frame(bank.attributes, bank.origin.parameters)


def _state_assessment() -> Tables:
    """Most of the easiest items are from the grade below, and of the hardest from that above."""
    items, attributes = _generated(600, difficulty="peak", seed=1)
    rng, count = np.random.default_rng(1), len(items)
    difficulty = -items["d"] / items["a1"] + rng.normal(0, 0.3, count)
    return items, attributes.drop(columns=["AREA", "TOPIC", "SECONDS"]).assign(
        CLAIM=rng.choice([1, 2, 3], count, p=[0.5, 0.25, 0.25]),
        GRADE=7 + np.digitize(difficulty, [-1.3, 1.3]),
        CALCULATOR=1 * (rng.random(count) < 0.55),
        BRAILLE=1 * ((rng.random(count) < 0.6) & (attributes["FORMAT"] != "match")),
    )


def _licensure() -> Tables:
    """The last 30 items are new, and have no parameters yet."""
    items, attributes = _generated(630, seed=2)
    is_new = np.arange(len(items)) >= 600
    items.loc[is_new, items.columns[1:]] = np.nan
    return items, attributes.drop(columns="AREA").assign(NEW=1 * is_new)


def _health_battery() -> Tables:
    """Graded items with five answers each, of one domain each."""
    rng, domain = np.random.default_rng(3), np.repeat(np.arange(3), 40)
    count, ids = len(domain), [f"H{k + 1:03}" for k in range(len(domain))]
    slopes = rng.uniform(1.4, 3.2, count)
    thresholds = rng.normal(-1, 0.6, (count, 1)) + rng.uniform(0.5, 1.0, (count, 4)).cumsum(1) - 0.5
    items = {f"a{k + 1}": slopes * (domain == k) for k in range(3)}
    items |= {f"d{k + 1}": -slopes * thresholds[:, k] for k in range(4)}
    attributes = {
        "DOMAIN": np.array(["fatigue", "pain", "mood"])[domain],
        "FACET": rng.choice(["frequency", "intensity", "impact"], count),
        "FAMILY": [f"F{k // 2 + 1}" if k % 8 < 2 else "NA" for k in range(count)],
    }
    return pd.DataFrame({"id": ids, **items}), pd.DataFrame({"ID": ids, **attributes})


BANKS: dict[str, Callable[[], Tables]] = {
    "basic": lambda: _generated(200),
    "state-assessment": _state_assessment,
    "licensure": _licensure,
    "health-battery": _health_battery,
    "multidimensional": lambda: _generated(450, dimensions=3, graded=0.1, seed=4),
}
