"""Random numbers. Each examinee and purpose has a stream of its own, so none affects another."""

import numpy as np

from shadowcat.irt.curves import draw_scores
from shadowcat.irt.items import Items
from shadowcat.irt.prior import Prior
from shadowcat_solvers.compiled import Floats, Ints

ABILITIES, RESPONSES, EXPOSURE, ALLOTMENT, FIELD_TEST = range(5)


def stream(seed: int, purpose: int, examinee: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, examinee)))


def drawn_abilities(population: Prior, count: int, seed: int) -> Floats:
    """The true abilities of simulated examinees, a row for each."""
    normal = stream(seed, ABILITIES).standard_normal((count, len(population.mean)))
    return np.asarray(population.mean + normal @ np.linalg.cholesky(population.covariance).T)


def drawn_scores(items: Items, ability: Floats, seed: int, examinee: int) -> Ints:
    """What a simulated examinee would score on every item, whenever it came."""
    return draw_scores(items, ability, stream(seed, RESPONSES, examinee).random(len(items.form)))
