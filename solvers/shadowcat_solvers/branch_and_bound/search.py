"""Solves a round, in passes that each assume the optimum lies near the relaxation's bound.

The assumption leaves only a small core of columns open. A pass that finds nothing has disproved it,
and the next assumes less.
"""

from typing import Any

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Indices, kernel, routine
from shadowcat_solvers.program import Round

from .core import AT_ONE, IN, OUT, extract
from .incumbent import LEAST_GAIN, cutoff
from .model import NEVER, Model
from .pricing import threshold
from .relaxation import NODES
from .root import Start, solve_root, unit_of
from .tree import explore

# How far below the bound the first pass looks, and the last before a full search, as shares of it.
_FIRST_WINDOW, _LAST_WINDOW = 7e-4, 0.1
_FIRST_DIVE, _LAST_DIVE = 64, 5000  # Its columns at 0, and also its nodes.
_ANY_GAP = 1e9


@kernel
def search(
    arrays: tuple[Any, ...],
    bounds: tuple[Floats, ...],
    limits: tuple[float, int],
    start: Start,
    answer: Start,
    interrupted: Bools,
) -> tuple[bool, float, int, int]:
    """Solve a round within a gap and a number of nodes, starting from an earlier basis and point.

    It writes the root's basis and the best point in ``answer``. Returns whether it finished, the
    bound, and the sizes of that basis and that point, which is -1 if there is none. numba takes
    plain tuples, and returns numbers, in far less time than named tuples and arrays.
    """
    model, round_, (gap, most_nodes) = Model(*arrays), Round(*bounds), limits
    unit = unit_of(model, round_)
    if unit == 0:
        return True, -np.inf, 0, -1
    bound, margins, basis, best, scale = solve_root(model, round_, unit, start, interrupted)
    proven, least, nodes = bound, best.value + LEAST_GAIN, 1
    if bound > least:
        parts = np.empty(len(margins), np.uint32)
        window, spare, stalled = max(_FIRST_WINDOW, 2 * gap), _FIRST_DIVE, False
        while proven > least:
            floor = bound - window * scale if window < _LAST_WINDOW and scale > 0 else -np.inf
            room, pass_ = bound - max(floor, least), (gap, most_nodes - most_nodes // 4, floor)
            # Until there is a point, dives look for one among ever more of the best columns.
            dive = best.value == -np.inf and spare < min(_LAST_DIVE, len(margins) // 2)
            if dive:
                room = -threshold(margins, -LEAST_GAIN, spare)
                pass_ = _ANY_GAP, min(nodes + spare, most_nodes), -np.inf
            elif stalled:  # The proof is out of reach, so the last nodes go to a better point.
                room, pass_ = 2 * room, (gap, nodes + most_nodes // 4, -np.inf)
            _within(model, round_, margins, room, parts)
            a, core, lp = extract(model, round_, unit, parts, basis, interrupted)
            lp.counts[NODES] = nodes
            finished, best = explore(a, core, lp, pass_, best)
            least, nodes = cutoff(lp, best.value, gap * best.scale), lp.counts[NODES]
            if dive:
                spare *= 4
                continue
            if finished:
                proven, window = floor, 2 * window
            if stalled or (not finished and nodes < pass_[1]):  # The latter is a failure.
                break
            stalled = not finished
    bound = np.inf if np.isnan(proven) else max(proven, least) * unit
    size = len(best.columns) if best.value > -np.inf else -1
    for c in range(size):
        answer[1][c], answer[2][c] = best.columns[c], best.values[c]
    for p in range(min(len(basis), len(answer[0]))):
        answer[0][p] = basis[p]
    return proven <= least, bound, len(basis), size


@routine
def _within(model: Model, round_: Round, margins: Floats, room: float, parts: Indices) -> None:
    """The core of the points that are worth at most ``room`` less than the bound."""
    for j in range(len(parts)):
        if margins[j] == -np.inf:
            parts[j] = IN if round_.lower[j] > 0 else OUT
        elif abs(margins[j]) <= room + 1e-12 or model.priority[j] == NEVER:
            parts[j] = IN
        else:
            parts[j] = AT_ONE if margins[j] > 0 else OUT
