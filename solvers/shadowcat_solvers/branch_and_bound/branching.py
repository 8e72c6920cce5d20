"""Pseudo-cost branching: variables are ranked by what branching on them has cost in this round."""

import numpy as np

from shadowcat_solvers.compiled import Floats, inlined, routine

from .core import Core
from .model import NEVER
from .relaxation import FREE, TIGHT, WHOLE, Relaxation


@routine
def choose_branch(lp: Relaxation, core: Core, pseudo_costs: Floats) -> int:
    """A fractional variable of the highest priority, or -1 if there is none."""
    best, best_priority, best_score = -1, 0, 0.0
    for b in range(lp.counts[TIGHT] + len(core.counting)):
        j = lp.basic[b] if b < lp.counts[TIGHT] else core.counting[b - lp.counts[TIGHT]]
        value = lp.value[j] - np.floor(lp.value[j])
        if not (core.priority[j] != NEVER and WHOLE < value < 1 - WHOLE):
            continue
        down, up = (
            _unit_loss(pseudo_costs, core.origin[j], 0),
            _unit_loss(pseudo_costs, core.origin[j], 1),
        )
        score = value * down * (1 - value) * up
        if best < 0 or (core.priority[j], score) > (best_priority, best_score):
            best, best_priority, best_score = int(j), core.priority[j], score
    return best


@routine
def free_leader(lp: Relaxation, core: Core) -> int:
    """The free column with a priority that is nearest to 1, or -1 if there is none."""
    best = -1
    for f in range(lp.counts[FREE]):
        j = lp.free[f]
        if core.priority[j] > 0 and (best < 0 or lp.value[j] > lp.value[best]):
            best = int(j) + 0
    return best


@inlined
def record_loss(pseudo_costs: Floats, column: int, side: int, unit_loss: float) -> None:
    """Add to ``pseudo_costs[column, side]``, a sum and a count, and to the last, pooled row."""
    for row in (np.int64(column), np.int64(len(pseudo_costs) - 1)):
        pseudo_costs[row, side, 0] += unit_loss
        pseudo_costs[row, side, 1] += 1


@inlined
def _unit_loss(pseudo_costs: Floats, column: int, side: int) -> float:
    row = int(column) if pseudo_costs[column, side, 1] else len(pseudo_costs) - 1
    return float((pseudo_costs[row, side, 0] + 1e-9) / max(pseudo_costs[row, side, 1], 1.0))
