"""Chooses the column to branch on, by what branching on it has cost so far in this round."""

from shadowcat_solvers.compiled import Floats, inlined, routine
from shadowcat_solvers.warm.relaxation import TIGHT, Relaxation, Shape

WHOLE = 1e-8


@routine
def choose_branch(lp: Relaxation, shape: Shape, history: Floats) -> int:
    """A fractional column of the highest priority, or -1 if there is none."""
    best, best_priority, best_score = -1, 0, 0.0
    for b in range(lp.counts[TIGHT]):
        j = lp.basic[b]
        value = lp.value[j]
        if not (shape.binary[j] and WHOLE < value < 1 - WHOLE):
            continue
        score = value * _unit_loss(history, j, 0) * (1 - value) * _unit_loss(history, j, 1)
        if best < 0 or (shape.priority[j], score) > (best_priority, best_score):
            best = int(j)
            best_priority = shape.priority[j]
            best_score = score
    return best


@inlined
def record_loss(history: Floats, column: int, side: int, unit_loss: float) -> None:
    """``history[column, side]`` is a sum of losses and their count; the last row pools all."""
    for row in (column, len(history) - 1):
        history[row, side, 0] += unit_loss
        history[row, side, 1] += 1


@inlined
def _unit_loss(history: Floats, column: int, side: int) -> float:
    row = int(column) if history[column, side, 1] else len(history) - 1
    return float((history[row, side, 0] + 1e-9) / max(history[row, side, 1], 1.0))
