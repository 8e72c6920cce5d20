"""Solves a round, in passes that each assume the optimum lies near the relaxation's bound.

The assumption leaves only a small core of columns open. A pass that finds nothing has disproved it,
and the next assumes less.
"""

from typing import Any, NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints, allocating, kernel, routine
from shadowcat_solvers.program import Round

from .core import AT_ONE, IN, OUT, extract
from .incumbent import LEAST_GAIN, Candidate, Pass, cutoff
from .model import NEVER, Model
from .pricing import threshold
from .relaxation import NODES
from .root import Root, Start, solve_root, unit_of
from .tree import explore

# How far below the bound the first pass looks, and the last before a full search, as shares of it.
_FIRST_WINDOW, _LAST_WINDOW = 7e-4, 0.1
_FEWEST_OPEN = 24
_FIRST_DIVE, _LAST_DIVE = 64, 5000  # Its columns at 0. The first has as many nodes.
_ANY_GAP = 1e9


class _Job(NamedTuple):
    """A round whose relaxation is solved."""

    model: Model
    round: Round
    unit: float
    root: Root
    interrupted: Bools
    nodes: Ints  # One count, over all passes.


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
    root = solve_root(model, round_, unit, start, interrupted)
    proven, best, least = root.bound, root.best, root.best.value + LEAST_GAIN
    if proven > least:
        job = _Job(model, round_, unit, root, interrupted, np.ones(1, np.int64))
        proven, least, best = _prove(job, gap, most_nodes, _dive(job, most_nodes))
    size = len(best.columns) if best.value > -np.inf else -1
    for c in range(size):
        answer[1][c], answer[2][c] = best.columns[c], best.values[c]
    for p in range(min(len(root.basis), len(answer[0]))):
        answer[0][p] = root.basis[p]
    bound = np.inf if np.isnan(proven) else max(proven, least) * unit
    return proven <= least, bound, len(root.basis), size


@allocating
def _dive(job: _Job, most_nodes: int) -> Candidate:
    """The root's point, or else any that is found among ever more of the best columns."""
    best, margins, spare, patience = job.root.best, job.root.margins, _FIRST_DIVE, _FIRST_DIVE
    while best.value == -np.inf and spare < min(_LAST_DIVE, len(margins) // 2):
        if job.nodes[0] >= most_nodes:
            break
        pass_ = _ANY_GAP, min(job.nodes[0] + patience, most_nodes), -np.inf
        finished, best = _search(job, -threshold(margins, -LEAST_GAIN, spare), pass_, best)
        # A core that was not searched to its end may lack nodes, and not columns.
        spare, patience = spare * (4 if finished else 2), min(4 * patience, _LAST_DIVE)
    return best


@allocating
def _prove(
    job: _Job, gap: float, most_nodes: int, best: Candidate
) -> tuple[float, float, Candidate]:
    """Lower the bound pass by pass. Returns it, the bound that suffices, and the best point."""
    bound, scale, window = job.root.bound, job.root.scale, max(_FIRST_WINDOW, 2 * gap)
    if scale > 0:  # A pass over fewer columns would cost more to set up than to search.
        nearest = -threshold(job.root.margins, -LEAST_GAIN, _FEWEST_OPEN)
        window = max(window, min(nearest / scale, _LAST_WINDOW / 2))
    proven, for_proof, stalled = bound, most_nodes - most_nodes // 4, False
    while True:
        least = cutoff(job.nodes[0], best, gap)
        if proven <= least or stalled or job.nodes[0] >= most_nodes:
            return proven, least, best
        floor = bound - window * scale if window < _LAST_WINDOW and scale > 0 else -np.inf
        room = bound - max(floor, least)
        finished, best = _search(job, room, (gap, for_proof, floor), best)
        stalled = not finished
        if stalled and job.nodes[0] >= for_proof:
            # The proof is out of reach, so the last nodes go to a better point.
            last = gap, job.nodes[0] + most_nodes // 4, -np.inf
            finished, best = _search(job, 2 * room, last, best)
        if finished:
            proven, window = floor, 2 * window


@allocating
def _search(job: _Job, room: float, pass_: Pass, best: Candidate) -> tuple[bool, Candidate]:
    """One pass, over the points that are worth at most ``room`` less than the root's bound."""
    parts = np.empty(len(job.root.margins), np.uint32)
    _within(job.model, job.round, job.root.margins, room, parts)
    a, core, lp = extract(job.model, job.round, job.unit, parts, job.root.basis, job.interrupted)
    lp.counts[NODES] = job.nodes[0]
    finished, best = explore(a, core, lp, pass_, best)
    job.nodes[0] = lp.counts[NODES]
    return finished, best


@routine
def _within(model: Model, round_: Round, margins: Floats, room: float, parts: Indices) -> None:
    for j in range(len(parts)):
        if margins[j] == -np.inf:
            parts[j] = IN if round_.lower[j] > 0 else OUT
        elif abs(margins[j]) <= room + 1e-12 or model.priority[j] == NEVER:
            parts[j] = IN
        else:
            parts[j] = AT_ONE if margins[j] > 0 else OUT
