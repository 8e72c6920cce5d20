"""The dual simplex. All variables are boxed, so any basis is a valid start."""

import numpy as np

from shadowcat_solvers.compiled import inlined, routine

from .bounds import price, proves_infeasible
from .inverse import add_multiple, exchange, factorise
from .ratio_test import choose_entering
from .relaxation import (
    CANDIDATES,
    FEASIBLE,
    FREE,
    HELD,
    TIGHT,
    Matrix,
    Relaxation,
    add_column,
    clear_ray,
    combine,
    shift,
)

SOLVED, CUT_OFF, INFEASIBLE, STUCK, FULL = range(5)

_PIVOTS_PER_INVERSE = 100
_MOST_INVERSES = 30  # And one more for every 100 variables.


@routine
def relax(a: Matrix, lp: Relaxation, cutoff: float) -> float:
    """A proven bound on the relaxation: -inf if it is infeasible, NaN if the method failed.

    Reduced costs must be current, and are left so. If the bound is above the cut-off, ``value``
    holds the optimum.
    """
    for _ in range(_MOST_INVERSES + len(lp.value) // 100):
        if lp.interrupted[0]:
            break
        _place_at_bounds(a, lp)
        outcome = _pivot_until_done(a, lp, cutoff)
        if outcome == INFEASIBLE:
            return -np.inf
        if outcome == FULL:
            break
        if outcome != STUCK:
            bound = price(a, lp)
            if outcome == SOLVED or bound <= cutoff:
                return bound
        factorise(a, lp, lp.counts[TIGHT], lp.counts[TIGHT])
        price(a, lp)
    return np.nan


@routine
def _place_at_bounds(a: Matrix, lp: Relaxation) -> None:
    """Put each non-basic variable at the bound that its reduced cost favours."""
    n, free = len(lp.cost), lp.counts[FREE]
    for row in range(len(lp.base)):
        lp.base[row] = 0.0
    for f in range(free + lp.counts[HELD]):
        j = lp.free[f] if f < free else lp.held[f - free]
        if lp.place[j] < 0:
            lp.value[j] = lp.upper[j] if lp.reduced[j] > 0 else lp.lower[j]
            shift(a, lp, j, lp.value[j])
    for t in range(lp.counts[TIGHT]):
        j = n + lp.tight[t]
        lp.value[j] = lp.upper[j] if lp.reduced[j] > 0 else lp.lower[j]


@routine
def _pivot_until_done(a: Matrix, lp: Relaxation, cutoff: float) -> int:
    n = len(lp.cost)
    for _ in range(_PIVOTS_PER_INVERSE):
        if _solve_basic(a, lp) < cutoff - FEASIBLE / 10:
            return CUT_OFF
        edge = _choose_leaving(a, lp)
        if edge < 0:
            return SOLVED
        leaving = int(lp.queue[edge]) + 0  # Signed, as rows are found by subtraction.
        sign = 1.0 if lp.value[leaving] < lp.lower[leaving] else -1.0
        target = lp.lower[leaving] if sign > 0 else lp.upper[leaving]
        _pivot_row(a, lp, leaving, edge)
        entering = choose_entering(a, lp, sign, abs(target - lp.value[leaving]))
        if entering < 0:
            return INFEASIBLE if proves_infeasible(a, lp, sign) else STUCK
        if entering < n <= leaving and lp.counts[TIGHT] == len(lp.tight):
            return FULL

        step = lp.reduced[entering] / lp.alpha[entering]
        for f in range(lp.counts[FREE]):
            lp.reduced[lp.free[f]] -= step * lp.alpha[lp.free[f]]
        for t in range(lp.counts[TIGHT]):
            lp.reduced[n + lp.tight[t]] -= step * lp.alpha[n + lp.tight[t]]
        lp.reduced[leaving], lp.value[leaving] = step, target
        if entering < n:
            shift(a, lp, entering, -lp.value[entering])
        if leaving < n:
            shift(a, lp, leaving, target)
        exchange(a, lp, leaving, entering, edge)
    return STUCK


@routine
def _solve_basic(a: Matrix, lp: Relaxation) -> float:
    """Compute the basic columns and the slack rows, and return the objective."""
    n, m, k = len(lp.cost), len(lp.ray), lp.counts[TIGHT]
    residual, kept = lp.edges[CANDIDATES], lp.edges[0]
    for t in range(k):
        kept[t] = lp.value[n + lp.tight[t]]
        residual[t] = kept[t] - lp.base[lp.tight[t]]
    totals = lp.value[n:]
    for row in range(m):
        totals[row] = lp.base[row]
    objective: float = lp.base[m]
    for b in range(k):
        value = 0.0
        for t in range(k):
            value += lp.inverse[b, t] * residual[t]
        lp.value[lp.basic[b]] = value
        objective += value * lp.cost[lp.basic[b]]
        if abs(value) > 1e-13:
            add_column(a, lp.basic[b], value, totals, 0)
    for t in range(k):
        totals[lp.tight[t]] = kept[t]
    return objective


@inlined
def _violation(lp: Relaxation, variable: int) -> float:
    value = lp.value[variable]
    return float(max(lp.lower[variable] - value, value - lp.upper[variable]))


@routine
def _choose_leaving(a: Matrix, lp: Relaxation) -> int:
    """The violated variable with the steepest edge, as its place in ``queue`` and ``edges``."""
    n, k, count = len(lp.cost), lp.counts[TIGHT], 0
    for b in range(k):
        if _violation(lp, lp.basic[b]) > FEASIBLE and count < CANDIDATES:
            lp.queue[count] = lp.basic[b]
            for t in range(k):
                lp.edges[count, t] = lp.inverse[b, t]
            count += 1
    columns = count
    for row in range(len(lp.ray)):
        if _violation(lp, n + row) > FEASIBLE and count < CANDIDATES:
            # For the length of this function, a place below -1 marks a row's edge.
            lp.queue[count], lp.place[n + row] = n + row, -2 - count
            for t in range(k):
                lp.edges[count, t] = 0.0
            count += 1
    if count > columns:
        places = lp.place[n:]
        for b in range(k):
            for entry in range(a.start[lp.basic[b]], a.start[lp.basic[b] + 1]):
                mark = places[a.other[entry]]
                if mark < -1:
                    add_multiple(lp.edges, -2 - mark, a.value[entry], lp.inverse, b, k)

    best, steepest = -1, 0.0
    for edge in range(count):
        length = 1e-12
        if edge >= columns:
            length, lp.place[lp.queue[edge]] = 1.0, -1
        for t in range(k):
            length += lp.edges[edge, t] * lp.edges[edge, t]
        steepness = _violation(lp, lp.queue[edge]) ** 2 / length
        if steepness > steepest:
            best, steepest = edge, steepness
    return best


@routine
def _pivot_row(a: Matrix, lp: Relaxation, leaving: int, edge: int) -> None:
    """Set ``alpha`` to how the leaving variable moves with each non-basic one."""
    n = len(lp.cost)
    clear_ray(lp)
    for t in range(lp.counts[TIGHT]):
        weight = lp.edges[edge, t] if abs(lp.edges[edge, t]) > 1e-12 else 0.0
        lp.alpha[n + lp.tight[t]] = lp.ray[lp.tight[t]] = weight
    if leaving >= n:
        lp.ray[leaving - n] = -1.0
    combine(a, lp, max(leaving - n, -1))
