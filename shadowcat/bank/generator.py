"""Banks drawn at random, for studies and examples."""

import numpy as np
import pandas as pd

from shadowcat.bank.bank import Bank
from shadowcat.errors import InputError, suggestion, whole
from shadowcat.formats.layouts.base import MOST_ITEMS
from shadowcat.irt.items import MOST_DIMENSIONS

_UNIFORM_SHARE = {"uniform": 1.0, "normal": 0.0, "peak": 0.5}


def generate_bank(
    n: int = 100,
    *,
    difficulty: str = "normal",
    shift: float = 0.0,
    dimensions: int = 1,
    cross_loading: float = 0.25,
    graded: float = 0.0,
    passages: int = 0,
    passage_size: int = 8,
    enemies: float = 0.0,
    seed: int = 0,
) -> Bank:
    """Draw a bank of 3PL items at random, as Gilavert and Freire (2021) did.

    Slopes are 1.702 times a lognormal with log-SD 0.35, and guessing is Beta(1, 4).

    Parameters
    ----------
    n
        The number of items.
    difficulty
        The distribution of difficulties: standard ``"normal"``, ``"uniform"`` on -3 to 3, or
        ``"peak"``, an even mixture of the two.
    shift
        Added to every difficulty.
    dimensions
        The number of abilities. Each item has a main one.
    cross_loading
        The share of items that also load on a second dimension.
    graded
        The share of items that are graded, with four scores.
    passages
        The number of passages. The other items stand alone.
    passage_size
        The number of items in each passage.
    enemies
        The share of items that fall in families of three, named by the attribute ``FAMILY``.
    seed
        Fixes the draw.

    Returns
    -------
    Bank
        The items, with the attributes ``AREA`` (the main dimension), ``TOPIC``, ``FORMAT``,
        ``DEPTH`` and ``SECONDS`` to state rules on.

    Raises
    ------
    InputError
        If an argument is out of range, or the passages need more than ``n`` items.
    """
    n, size = whole("n", n, 1, MOST_ITEMS), whole("dimensions", dimensions, 1, MOST_DIMENSIONS)
    inside = whole("passages", passages, 0, n) * whole("passage_size", passage_size, 1, MOST_ITEMS)
    if inside > n:
        raise InputError(f"{passages} passages of {passage_size} need more than {n} items")
    if difficulty not in _UNIFORM_SHARE:
        raise InputError(
            f"difficulty cannot be {difficulty!r}{suggestion(str(difficulty), _UNIFORM_SHARE)}"
        )
    if not (isinstance(shift, int | float) and abs(shift) < 50):
        raise InputError("shift must be a number between -50 and 50")
    if not all(
        isinstance(s, int | float) and 0 <= s <= 1 for s in (cross_loading, graded, enemies)
    ):
        raise InputError("cross_loading, graded and enemies are shares, from 0 to 1")
    rng = np.random.default_rng(whole("the seed", seed, 0, 2**63 - 1))

    flat = rng.random(n) < _UNIFORM_SHARE[difficulty]
    b = np.where(flat, rng.uniform(-3, 3, n), rng.normal(size=n)) + shift
    rows = np.arange(n)
    area = rng.permutation(n) % size
    slopes = np.zeros((n, size))
    second = (area + rng.integers(1, max(size, 2), n)) % size
    slopes[rows, second] = rng.uniform(0.3, 0.9, n) * (rng.random(n) < cross_loading)
    slopes[rows, area] = 1.702 * rng.lognormal(0, 0.35, n)
    intercepts = -np.linalg.norm(slopes, axis=1) * b
    essay = rng.random(n) < graded
    items = pd.DataFrame(slopes, columns=[f"a{k + 1}" for k in range(size)]).assign(
        d=np.where(essay, np.nan, intercepts), g=np.where(essay, np.nan, rng.beta(1, 4, n))
    )
    for step, offset in enumerate([1.5, 0, -1.5] if essay.any() else [], 1):
        items[f"d{step}"] = np.where(essay, intercepts + offset, np.nan)

    families = np.full(n, "", object)
    related = rng.permutation(n)[: round(enemies * n)]
    families[related] = [f"F{k // 3 + 1}" for k in range(len(related))]
    depth = np.digitize(b - shift + rng.normal(size=n), [-0.7, 0.7]) + 1
    table = items.assign(
        id=[f"I{k + 1:0{len(str(n))}}" for k in range(n)],
        AREA=area + 1,
        TOPIC=rng.integers(1, 5, n),
        FORMAT=np.where(essay, "essay", rng.choice(["choice", "match", "short"], n)),
        DEPTH=depth,
        SECONDS=((40 + 10 * depth + 120 * essay) * rng.lognormal(0, 0.25, n)).round(),
    )
    if len(related):
        table["FAMILY"] = np.where(families == "", "NA", families)
    if passages:
        table["STID"] = [f"P{k // passage_size + 1}" if k < inside else "" for k in range(n)]
    return Bank.from_frame(table, layout="mirt")
