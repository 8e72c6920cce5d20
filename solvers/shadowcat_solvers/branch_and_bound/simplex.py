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
    clear_ray,
    combine,
    shift,
)

SOLVED, CUT_OFF, INFEASIBLE, STUCK, FULL = range(5)

_PIVOTS_PER_INVERSE = 100
_NO_COST, _PERTURBATION = 1e-12, 1e-9
_MOST_INVERSES = 30  # And one more for every 100 variables.


@routine
def relax(a: Matrix, lp: Relaxation, cutoff: float) -> float:
    """A proven bound on the relaxation: -inf if it is infeasible, NaN if the method failed.

    Reduced costs must be current, and are left so. If the bound is above the cut-off, ``value``
    holds the optimum.
    """
    for attempt in range(_MOST_INVERSES + len(lp.value) // 100):
        if lp.interrupted[0]:
            break
        _place_at_bounds(a, lp, _PERTURBATION if attempt else 0.0)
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
def _place_at_bounds(a: Matrix, lp: Relaxation, perturbation: float) -> None:
    """Put each non-basic variable at the bound that its reduced cost favours."""
    n, free = len(lp.cost), lp.counts[FREE]
    for row in range(len(lp.totals)):
        lp.totals[row] = 0.0
    for f in range(free + lp.counts[HELD]):
        j = lp.free[f] if f < free else lp.held[f - free]
        if lp.place[j] < 0:
            _place(lp, j, perturbation)
            shift(a, lp, j, lp.value[j])
    for t in range(lp.counts[TIGHT]):
        j = lp.basic[t]  # It starts from its last value, which is seldom far off.
        lp.value[j] = lp.value[j] if abs(lp.value[j]) <= 2 * lp.upper[j] else 0.0
        shift(a, lp, j, lp.value[j])
        _place(lp, np.uint32(n + lp.tight[t]), perturbation)


@inlined
def _place(lp: Relaxation, j: np.uint32, perturbation: float) -> None:
    """With a reduced cost of 0 it stays where it is, or the work so far would be undone.

    Among many such ties the pivots can go round in a circle. So a perturbation gives each its own
    tiny reduced cost. Bounds are computed from the true costs all the same.
    """
    reduced = lp.reduced[j]
    high = reduced > 0 if abs(reduced) > _NO_COST else lp.value[j] >= lp.upper[j]
    size = max(abs(reduced), perturbation * (1 + (j * 40503 & 1023) / 1024))
    lp.value[j], lp.reduced[j] = (lp.upper[j], size) if high else (lp.lower[j], -size)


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
        if leaving < n:
            shift(a, lp, leaving, target - lp.value[leaving])
        lp.reduced[leaving], lp.value[leaving] = step, target
        exchange(a, lp, leaving, entering, edge)
    return STUCK


@routine
def _solve_basic(a: Matrix, lp: Relaxation) -> float:
    """Move the basic columns so that the tight rows are at their bounds; return the objective.

    A pivot disturbs only a few of those rows.
    """
    n, m, k, off = len(lp.cost), len(lp.ray), lp.counts[TIGHT], 0
    for t in range(k):
        lp.queue[off], lp.ratios[off] = t, lp.value[n + lp.tight[t]] - lp.totals[lp.tight[t]]
        off += int(abs(lp.ratios[off]) > 1e-13)
    for b in range(k):
        change = 0.0
        for c in range(off):
            change += lp.inverse[b, lp.queue[c]] * lp.ratios[c]
        if abs(change) > 1e-15:
            lp.value[lp.basic[b]] += change
            shift(a, lp, lp.basic[b], change)
    values, places = lp.value[n:], lp.place[n:]
    for row in range(m):
        values[row] = lp.totals[row] if places[row] < 0 else values[row]
    return float(lp.totals[m])


@inlined
def _violation(lp: Relaxation, variable: np.uint32) -> float:
    value = lp.value[variable]
    return float(max(lp.lower[variable] - value, value - lp.upper[variable]))


@routine
def _choose_leaving(a: Matrix, lp: Relaxation) -> int:
    """The violated variable with the steepest edge, as its place in ``queue`` and ``edges``.

    An edge is dear to compute, so only those few are that were steepest when last seen.
    """
    n, k, count = len(lp.cost), lp.counts[TIGHT], _shortlist(lp)
    best, steepest = -1, 0.0
    for edge in range(count):
        j, length = lp.queue[edge], 1e-12
        for t in range(k):
            lp.edges[edge, t] = 0.0
        if j < n:
            add_multiple(lp.edges, edge, 1.0, lp.inverse, lp.place[j], k)
        else:
            length = 1.0
            for entry in range(a.start[j], a.start[j + 1]):
                b = lp.place[a.other[entry]]
                if b >= 0:
                    add_multiple(lp.edges, edge, a.value[entry], lp.inverse, b, k)
        for t in range(k):
            length += lp.edges[edge, t] * lp.edges[edge, t]
        lp.lengths[j], steepness = length, _violation(lp, j) ** 2 / length
        if steepness > steepest:
            best, steepest = edge, steepness
    return best


@inlined
def _shortlist(lp: Relaxation) -> int:
    """Put in ``queue`` the violated variables that seem steepest, and return their number."""
    n, k, count = len(lp.cost), lp.counts[TIGHT], 0
    for b in range(k + len(lp.ray)):
        j = lp.basic[b] if b < k else np.uint32(n + b - k)
        violation = _violation(lp, j)
        if violation > FEASIBLE:
            steepness, at = violation * violation / lp.lengths[j], count
            count = min(count + 1, CANDIDATES)
            while at > 0 and lp.ratios[at - 1] < steepness:
                lp.ratios[at], lp.queue[at] = lp.ratios[at - 1], lp.queue[at - 1]
                at -= 1
            lp.ratios[at], lp.queue[at] = steepness, j
    return count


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
