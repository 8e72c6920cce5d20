"""The best point so far, and candidates for it."""

from typing import NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Floats, Ints, allocating, routine

from .core import Core
from .model import NEVER
from .relaxation import Matrix, Relaxation, add_column, clear_ray

LEAST_GAIN = 1e-9  # In the objective's unit.
_EXACT_NODES = 8  # A round this easy is solved exactly, whatever the gap.
_SLACK = 1e-8

Pass = tuple[float, int, float]  # The gap, the most nodes, and the floor: the least value sought.


class Candidate(NamedTuple):
    """A point, in the columns of the whole program."""

    columns: Ints
    values: Floats
    value: float  # -inf if it is not feasible.
    scale: float  # What a gap is relative to.


@allocating
def candidate(a: Matrix, core: Core, lp: Relaxation) -> Candidate:
    """The point in ``lp.value``, with its binary columns rounded."""
    size, value, scale = _judge(a, core, lp)
    columns, values = np.empty(size, np.int64), np.empty(size)
    for c in range(size):
        columns[c], values[c] = core.origin[lp.queue[c]], lp.ratios[c]
    return Candidate(columns, values, value, scale)


@routine
def _judge(a: Matrix, core: Core, lp: Relaxation) -> tuple[int, float, float]:
    """Put the point's columns in ``queue`` and their values in ``ratios``, and count them."""
    n, size, total, reward = len(lp.cost), 0, 0.0, 0.0
    clear_ray(lp)
    for j in range(n):
        value, binary = min(max(lp.value[j], lp.lower[j]), lp.upper[j]), core.priority[j] != NEVER
        if value > (0.5 if binary else 1e-12):
            value = 1.0 if binary else value
            lp.queue[size], lp.ratios[size], size = j, value, size + 1
            total, reward = total + lp.cost[j] * value, reward + max(lp.cost[j] * value, 0.0)
            add_column(a, j, value, lp.ray, 0)
    feasible = True
    for row in range(len(lp.ray)):
        feasible &= core.lower[n + row] - _SLACK <= lp.ray[row] <= core.upper[n + row] + _SLACK
    return size, total if feasible else -np.inf, min(abs(total), reward)


@routine
def cutoff(nodes: int, best: Candidate, gap: float) -> float:
    """The bound at or below which a node is pruned, after this many nodes."""
    return best.value + max(gap * best.scale if nodes > _EXACT_NODES else 0.0, LEAST_GAIN)
