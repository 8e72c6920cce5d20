"""What a pool must allow."""

from typing import NamedTuple

import numpy as np

from shadowcat.design.design import Design
from shadowcat.errors import InputError, prefixed
from shadowcat.irt.prior import per_dimension
from shadowcat.scoring.estimation import OFF_SCALE
from shadowcat_solvers.compiled import Floats


class Aims(NamedTuple):
    """The design's limits and precision, which a plan makes stricter if a simulation misses them.

    Attributes
    ----------
    rates
        A factor on every limit on an exposure rate.
    overlap
        The highest mean overlap, if there is a limit.
    precision
        For each ability of ``plan.at``, a factor on the precision that ``plan.max_se`` stands for.
    """

    rates: float
    overlap: float | None
    precision: Floats

    @property
    def only_rates(self) -> bool:
        return self.overlap is None and not len(self.precision)

    @classmethod
    def stated(cls, design: Design) -> "Aims":
        return cls(1.0, design.settings.exposure.max_overlap, np.ones(len(abilities_of(design))))


def abilities_of(design: Design) -> Floats:
    """A row for each ability of ``plan.at``; by default the population's mean, and an SD off it."""
    stated, size, population = design.settings.plan, design.bank.dimensions, design.population
    if stated.max_se is None:
        if stated.at is not None:
            raise InputError("[plan] at needs max_se, the error to reach at those abilities")
        return np.empty((0, size))
    if stated.at is None:
        return np.asarray(population.mean + np.outer([-1, 0, 1], population.sd))
    abilities = np.array([_for_each_dimension("at", theta, size) for theta in stated.at])
    if design.estimation.off_scale(abilities).any():
        raise InputError(f"[plan] an ability under at {OFF_SCALE}")
    return abilities


def errors_of(design: Design) -> Floats:
    """``plan.max_se`` for each dimension."""
    return _for_each_dimension("max_se", design.settings.plan.max_se or [1], design.bank.dimensions)


def _for_each_dimension(name: str, values: list[float], size: int) -> Floats:
    with prefixed("[plan] "):
        return per_dimension(name, np.squeeze(values), size)
