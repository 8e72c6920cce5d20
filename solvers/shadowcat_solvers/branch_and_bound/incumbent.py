"""Candidates for the best point so far."""

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Ints, allocating, routine

from .relaxation import HELD, Matrix, Relaxation, add_column, clear_ray

_SLACK = 1e-8


@allocating
def current_point(lp: Relaxation, binary: Bools) -> tuple[Ints, Floats]:
    """The relaxation's optimum, with its binary columns rounded."""
    n, size = len(lp.cost), 0
    for j in range(n):
        if lp.upper[j] > 0:
            value = min(max(lp.value[j], lp.lower[j]), lp.upper[j])
            if value > (0.5 if binary[j] else 1e-12):
                lp.queue[size] = j
                lp.ratios[size] = 1.0 if binary[j] else value
                size += 1
    columns, values = np.empty(size, np.int64), np.empty(size)
    for c in range(size):
        columns[c], values[c] = lp.queue[c], lp.ratios[c]
    return columns, values


@routine
def is_feasible(a: Matrix, lp: Relaxation, columns: Ints, values: Floats) -> bool:
    """Whether the point lies in the current node."""
    n, feasible, held = len(lp.cost), True, 0
    clear_ray(lp)
    for c in range(len(columns)):
        j = columns[c]
        feasible &= lp.lower[j] <= values[c] <= lp.upper[j]
        held += int(lp.lower[j] == lp.upper[j])
        add_column(a, j, values[c], lp.ray, 0)
    for row in range(len(lp.ray)):
        total = lp.ray[row]
        feasible &= (lp.lower[n + row] - _SLACK <= total) & (total <= lp.upper[n + row] + _SLACK)
    return bool(feasible and held == lp.counts[HELD])


@routine
def objective_value(lp: Relaxation, columns: Ints, values: Floats) -> tuple[float, float]:
    """The point's value, and the amount that a gap is relative to."""
    value = reward = 0.0
    for c in range(len(columns)):
        term = lp.cost[columns[c]] * values[c]
        value += term
        reward += max(term, 0.0)
    return value, min(abs(value), reward)
