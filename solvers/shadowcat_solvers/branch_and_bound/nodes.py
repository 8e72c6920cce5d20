"""Puts a node of the search aside, and takes it up again."""

import numpy as np

from shadowcat_solvers.compiled import Indices, allocating, routine

from .core import Core
from .relaxation import FREE, HELD, TIGHT, Relaxation, fix


@allocating
def save_node(lp: Relaxation, core: Core) -> Indices:
    """The sizes of the basis and of the free list; the basis; the bounds of the counting rows; and
    the free columns, then the held ones.
    """
    k, free, held = lp.counts[TIGHT], lp.counts[FREE], lp.counts[HELD]
    at = 2 + 2 * k + 2 * len(core.counting)
    saved = np.empty(at + free + held, np.uint32)
    saved[0], saved[1] = k, free
    for p in range(k):
        saved[2 + 2 * p], saved[3 + 2 * p] = lp.basic[p], lp.tight[p]
    for c in range(len(core.counting)):
        saved[2 + 2 * (k + c)] = lp.lower[core.counting[c]]
        saved[3 + 2 * (k + c)] = lp.upper[core.counting[c]]
    for f in range(free + held):
        saved[at + f] = lp.free[f] if f < free else lp.held[f - free]
    return saved


@routine
def load_node(lp: Relaxation, core: Core, saved: Indices) -> None:
    k = lp.counts[TIGHT] = int(saved[0])
    for p in range(k):
        lp.basic[p], lp.tight[p] = saved[2 + 2 * p], saved[3 + 2 * p]
    for c in range(len(core.counting)):
        row = core.counting[c]
        lp.lower[row], lp.upper[row] = saved[2 + 2 * (k + c)], saved[3 + 2 * (k + c)]
    for j in range(len(lp.cost)):
        lp.lower[j] = lp.upper[j] = 0.0
    at = 2 + 2 * k + 2 * len(core.counting)
    lp.counts[FREE], lp.counts[HELD] = saved[1], 0
    for f in range(len(saved) - at):
        j = saved[at + f]
        if f < lp.counts[FREE]:
            lp.free[f], lp.lower[j], lp.upper[j] = j, core.lower[j], core.upper[j]
        else:
            fix(lp, j, core.upper[j])


@routine
def take_branch(lp: Relaxation, variable: int, value: float, side: int) -> None:
    """Keep a variable below its fractional value if ``side`` is 0, and otherwise above it."""
    if variable >= len(lp.cost):
        if side:
            lp.lower[variable] = np.ceil(value)
        else:
            lp.upper[variable] = np.floor(value)
        return
    kept = 0
    for f in range(lp.counts[FREE]):
        lp.free[kept] = lp.free[f]
        kept += int(lp.free[f] != variable)
    lp.counts[FREE] = kept
    fix(lp, variable, float(side))
