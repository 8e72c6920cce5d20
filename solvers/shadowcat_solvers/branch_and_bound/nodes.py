"""Sets the relaxation to the root of a round, or to a node that was put aside."""

import numpy as np

from shadowcat_solvers.compiled import Indices, allocating, routine
from shadowcat_solvers.program import Round

from .relaxation import FEASIBLE, FREE, HELD, TIGHT, Relaxation, Shape, fix


@routine
def load_round(lp: Relaxation, shape: Shape, round_: Round) -> float:
    """Set the root's costs and bounds. Returns the objective's unit, or 0 if bounds cross.

    The unit is the largest gain, since beside a huge penalty all gains would look like noise.
    """
    n, free, crossed = len(lp.cost), 0, False
    gain, penalty = 0.0, 1e-300
    lp.counts[HELD] = 0
    for j in range(n):
        gain = max(gain, round_.objective[j])
        penalty = max(penalty, -round_.objective[j])
    unit = max(gain, 1e-5 * penalty)
    for j in range(n):
        lp.cost[j] = round_.objective[j] * (1 / unit)
        lp.lower[j], lp.upper[j] = round_.lower[j], round_.upper[j]
        crossed |= round_.lower[j] > round_.upper[j]
    for j in range(n):
        if lp.lower[j] < lp.upper[j]:
            lp.free[free] = j
            free += 1
        else:
            fix(lp, j, lp.lower[j])
    lp.counts[FREE] = free
    for row in range(len(lp.ray)):
        lower = max(round_.row_lower[row] * shape.scale[row], shape.least[row])
        upper = min(round_.row_upper[row] * shape.scale[row], shape.most[row])
        lp.lower[n + row], lp.upper[n + row] = min(lower, upper), upper
        crossed |= lower > upper + FEASIBLE
    return 0.0 if crossed else unit


@allocating
def save_basis(lp: Relaxation, extra: int) -> Indices:
    """The number of tight rows, the basic columns, the tight rows, and ``extra`` spare places."""
    k = lp.counts[TIGHT]
    saved = np.empty(1 + 2 * k + extra, np.uint32)
    saved[0] = k
    for p in range(k):
        saved[1 + p], saved[1 + k + p] = lp.basic[p], lp.tight[p]
    return saved


@routine
def load_basis(lp: Relaxation, saved: Indices) -> None:
    """Restore a saved basis; or the empty one, if the saved one does not fit this program."""
    k = lp.counts[TIGHT] = int(saved[0]) if len(saved) > 2 * saved[0] else 0
    for p in range(k):
        lp.basic[p], lp.tight[p] = saved[1 + p], saved[1 + k + p]
        if lp.basic[p] >= len(lp.cost) or lp.tight[p] >= len(lp.ray):
            lp.counts[TIGHT] = 0


@allocating
def save_node(lp: Relaxation) -> Indices:
    """The basis, the number of free columns, those columns, and the held ones."""
    free, held, at = lp.counts[FREE], lp.counts[HELD], 2 + 2 * lp.counts[TIGHT]
    saved = save_basis(lp, 1 + free + held)
    saved[at - 1] = free
    for f in range(free + held):
        saved[at + f] = lp.free[f] if f < free else lp.held[f - free]
    return saved


@routine
def load_node(lp: Relaxation, round_: Round, saved: Indices) -> None:
    load_basis(lp, saved)
    for j in range(len(lp.cost)):
        lp.lower[j] = lp.upper[j] = 0.0
    at = 2 + 2 * lp.counts[TIGHT]
    lp.counts[FREE], lp.counts[HELD] = saved[at - 1], 0
    for f in range(len(saved) - at):
        j = saved[at + f]
        if f < lp.counts[FREE]:
            lp.free[f], lp.lower[j], lp.upper[j] = j, round_.lower[j], round_.upper[j]
        else:
            fix(lp, j, round_.upper[j])


@routine
def take_branch(lp: Relaxation, column: int, side: int) -> None:
    """Fix a free column at ``side``, which is 0 or 1."""
    kept = 0
    for f in range(lp.counts[FREE]):
        lp.free[kept] = lp.free[f]
        kept += int(lp.free[f] != column)
    lp.counts[FREE] = kept
    fix(lp, column, float(side))
