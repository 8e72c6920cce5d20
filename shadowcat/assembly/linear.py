"""Totals and averages as linear rows."""

from typing import NamedTuple

import numpy as np

from shadowcat.blueprint.constraints import Average, Total
from shadowcat_solvers import PRECISION
from shadowcat_solvers.compiled import Floats


class Row(NamedTuple):
    """A linear constraint: an amount for each of a rule's members, and bounds on their sum."""

    amounts: Floats
    lower: float
    upper: float

    @property
    def unit(self) -> float:
        """What a typical member adds, so that misses of different rules can be compared."""
        sizes = np.abs(self.amounts[self.amounts != 0])
        return float(sizes.mean()) if len(sizes) else 1.0


def linear_rows(constraint: Total | Average, length: int) -> list[Row]:
    if isinstance(constraint, Total):
        lower, upper = constraint.bounds(length)
        if constraint.counts:  # Whole bounds make a tighter relaxation.
            lower, upper = np.ceil(lower * (1 - PRECISION)), np.floor(upper * (1 + PRECISION))
        return [Row(constraint.amounts, lower, upper)]
    sides = [(constraint.lower, 0.0, np.inf), (constraint.upper, -np.inf, 0.0)]
    return [Row(constraint.excess(b), low, high) for b, low, high in sides if np.isfinite(b)]
