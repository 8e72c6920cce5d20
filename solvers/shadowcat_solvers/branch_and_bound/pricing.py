"""Prices every column of the whole program, with the duals of a core's relaxation.

The rows outside the blocks go into the objective at those duals. What is left is solved by
inspection, a column or a block at a time, and its value is a bound whatever the duals are: the
Lagrangian relaxation. A column's *margin* is what that bound loses if the column is held at its
other value: positive where it is 1, and negative where it is 0.
"""

import numpy as np

from shadowcat_solvers.compiled import Floats, Indices, inlined, routine
from shadowcat_solvers.program import Round

from .model import Model

LOWEST = -1e300  # Below any finite margin.
_BISECTIONS = 30


@inlined
def row_range(model: Model, round_: Round, row: int) -> tuple[float, float]:
    """A scaled row's bounds, which are finite."""
    scale, least, most = model.ranges[row, 0], model.ranges[row, 1], model.ranges[row, 2]
    return max(round_.row_lower[row] * scale, least), min(round_.row_upper[row] * scale, most)


@routine
def price_all(
    model: Model,
    round_: Round,
    unit: float,
    duals: tuple[Indices, Floats],
    margins: Floats,
    best: Floats,
) -> float:
    """Set the margins, and return the bound. A fixed column's margin is -inf.

    ``duals`` are rows and their multipliers, and ``best`` is space for a block's columns.
    """
    n, bound, (rows, multipliers) = len(margins), 0.0, duals
    for j in range(n):
        margins[j] = round_.objective[j] * (1 / unit)
    for t in range(len(rows)):
        row, dual = rows[t], multipliers[t]
        if dual != 0 and not model.inner[row]:
            lower, upper = row_range(model, round_, row)
            bound += max(dual * lower, dual * upper)
            for entry in range(model.start[n + row], model.start[n + row + 1]):
                margins[model.other[entry]] -= dual * model.value[entry]
    for block in range(len(model.blocks)):
        bound += _price_block(model, round_, block, margins, best)
    for j in range(n):
        margin, lower, upper = margins[j], round_.lower[j], round_.upper[j]
        bound += margin * (upper if margin > 0 else lower) if margin > -np.inf else 0.0
        margins[j] = margin if lower < upper else -np.inf
    return bound


@inlined
def _price_block(model: Model, round_: Round, block: int, margins: Floats, best: Floats) -> float:
    """Turn a block's reduced costs into margins: its whole worth goes to its leader.

    Returns what the bound loses because the block must be taken.
    """
    leader, place = model.blocks[block, 0], len(margins) + model.blocks[block, 1]
    fewest, most = model.blocks[block, 2], model.blocks[block, 3]
    worth = margins[leader]
    for c in range(most):
        best[c] = -np.inf
    held = 0
    for entry in range(model.start[place], model.start[place + 1]):
        j = model.other[entry]
        if j == leader or round_.upper[j] == 0:
            continue
        margin = margins[j]
        if round_.lower[j] > 0:
            worth, held, margins[j] = worth + margin, held + 1, 0.0
        else:
            for c in range(most):  # Keeps the largest in order, without a branch to mispredict.
                best[c], margin = max(best[c], margin), min(best[c], margin)
    # Another column comes in beside those taken, or in the place of the weakest.
    displaced = 0.0 if held < most else np.inf
    for c in range(most - held):
        if c < fewest - held or best[c] > 0:
            worth += best[c]
            displaced = best[c] if c == most - held - 1 else min(best[c], 0.0)
    possible = worth > -np.inf and held <= most and fewest <= most and round_.upper[leader] > 0
    needed, loss = held > 0 or round_.lower[leader] > 0, min(worth, 0.0) if possible else -np.inf
    entering = 0.0 if needed else loss
    for entry in range(model.start[place], model.start[place + 1]):
        j = model.other[entry]
        if round_.lower[j] == 0:
            margins[j] = min(margins[j] - displaced, 0.0) + entering if possible else -np.inf
    margins[leader] = max(worth, 0.0) + entering if possible else -np.inf
    return loss if needed else 0.0


@routine
def threshold(margins: Floats, ceiling: float, count: int) -> float:
    """A margin with a little over ``count`` between it and the ceiling, or else all finite ones."""
    if _between(margins, LOWEST, ceiling) <= count:
        return LOWEST
    high, low = ceiling, ceiling - 1 / 16
    found = _between(margins, low, ceiling)
    while found < count:
        high, low = low, low - 4 * (ceiling - low + abs(low) * 1e-12)
        found = _between(margins, low, ceiling)
    for _ in range(_BISECTIONS):
        if found <= count + count // 4:
            break
        middle = (low + high) / 2
        within = _between(margins, middle, ceiling)
        if within < count:
            high = middle
        else:
            low, found = middle, within
    return low


@routine
def _between(margins: Floats, low: float, high: float) -> int:
    count = 0
    for j in range(len(margins)):
        count += int((margins[j] >= low) & (margins[j] <= high))
    return count
