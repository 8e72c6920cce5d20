"""The long-step ratio test: passes every breakpoint at which a flip leaves some violation."""

import numpy as np

from shadowcat_solvers.compiled import Floats, Indices, inlined, routine

from .relaxation import FEASIBLE, FREE, TIGHT, Matrix, Relaxation, shift

_SMALLEST_PIVOT = 1e-8
_TIE = 1e-12


@routine
def choose_entering(a: Matrix, lp: Relaxation, sign: float, violation: float) -> int:
    """The variable that enters as the leaving one moves ``sign * violation``, or -1 if none can.

    Variables passed on the way are flipped to their other bound.
    """
    n, free = len(lp.cost), lp.counts[FREE]
    ratios, queue = lp.ratios, lp.queue
    # These loops have no branches, which would be mispredicted half of the time.
    size = 0
    for f in range(free + lp.counts[TIGHT]):
        j = queue[size] = lp.free[f] if f < free else np.uint32(n + lp.tight[f - free])
        helps = sign * lp.alpha[j] * (lp.lower[j] + lp.upper[j] - 2 * lp.value[j]) > 0
        size += int(helps & (abs(lp.alpha[j]) > _SMALLEST_PIVOT) & ((j >= n) | (lp.place[j] < 0)))
    # A variable that could absorb the whole violation ends the step, so none beyond it matters.
    furthest = np.inf
    for c in range(size):
        j = queue[c]
        ratios[c] = abs(lp.reduced[j] / lp.alpha[j])
        ends = abs(lp.alpha[j]) * (lp.upper[j] - lp.lower[j]) >= violation
        furthest = min(furthest, ratios[c] + (_TIE if ends else np.inf))
    kept = 0
    for c in range(size):
        ratios[kept], queue[kept] = ratios[c], queue[c]
        kept += int(ratios[kept] <= furthest)
    size = kept
    for c in range(size // 2 - 1, -1, -1):
        _sift(ratios, queue, c, size)

    while size:
        j, ratio = queue[0], ratios[0]
        size = _pop(ratios, queue, size)
        travel = lp.lower[j] + lp.upper[j] - 2 * lp.value[j]
        violation -= abs(lp.alpha[j] * travel)
        if violation <= FEASIBLE:
            while size and ratios[0] <= ratio + _TIE:  # Of equal steps, the largest pivot.
                if abs(lp.alpha[queue[0]]) > abs(lp.alpha[j]):
                    j = queue[0]
                size = _pop(ratios, queue, size)
            return int(j)
        lp.value[j] = lp.upper[j] if travel > 0 else lp.lower[j]
        if j < n:
            shift(a, lp, j, travel)
    return -1


@inlined
def _pop(ratios: Floats, queue: Indices, size: int) -> int:
    ratios[0], queue[0] = ratios[size - 1], queue[size - 1]
    _sift(ratios, queue, 0, size - 1)
    return size - 1


@inlined
def _sift(ratios: Floats, queue: Indices, parent: int, size: int) -> None:
    ratio, variable = ratios[parent], queue[parent]
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        child += int(child + 1 < size and ratios[child + 1] < ratios[child])
        if ratio <= ratios[child]:
            break
        ratios[parent], queue[parent] = ratios[child], queue[child]
        parent = child
    ratios[parent], queue[parent] = ratio, variable
