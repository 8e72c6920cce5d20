"""Prices every column of the whole program, with the duals of a core's relaxation.

The rows outside the blocks go into the objective at those duals. What is left is solved by
inspection, a column or a block at a time, and its value is a bound whatever the duals are: the
Lagrangian relaxation. A column's *margin* is what that bound loses if the column is held at its
other value: positive where it is 1, and negative where it is 0.
"""

import numpy as np

from shadowcat_solvers.compiled import Floats, Indices, Ints, inlined, routine
from shadowcat_solvers.program import Round

from .blocks import ALTERNATIVES, END, FEWEST, FIRST, LEADER, MOST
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
    space: Floats,
) -> float:
    """Set the margins, and return the bound. A fixed column's margin is -inf.

    ``duals`` are rows and their multipliers, and ``space`` has two places for each column.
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
        bound += _price_block(model, round_, block, margins, space)
    for j in range(n):
        margin, lower, upper = margins[j], round_.lower[j], round_.upper[j]
        bound += margin * (upper if margin > 0 else lower) if margin > -np.inf else 0.0
        margins[j] = margin if lower < upper else -np.inf
    return bound


@inlined
def _price_block(model: Model, round_: Round, block: int, margins: Floats, space: Floats) -> float:
    """Turn a block's reduced costs into margins: its whole worth goes to its leader.

    Returns what the bound loses because the block must be taken.
    """
    entries, lists = model.blocks[block], model.lists
    leader, forced, worth = entries[LEADER], 0, -np.inf
    for place in range(entries[FIRST], entries[ALTERNATIVES]):
        space[lists[np.uint32(place)]] = -np.inf
        forced += int(round_.lower[lists[np.uint32(place)]] > 0)
    place = entries[ALTERNATIVES] if round_.upper[leader] > 0 else entries[END]
    while place < entries[END]:
        first = place + 2 + lists[place]
        helpers, members = lists[place + 2 : first], lists[first : first + lists[place + 1]]
        own = _price_alternative(round_, entries, forced, helpers, members, margins, space)
        worth, place = max(worth, own), first + len(members)
    needed = forced > 0 or round_.lower[leader] > 0
    taken = worth if needed and worth > -np.inf else max(worth, 0.0)
    for place in range(entries[FIRST], entries[ALTERNATIVES]):
        j = lists[np.uint32(place)]
        margins[j] = 0.0 if round_.lower[j] > 0 else space[j] - taken
    margins[leader] = max(worth, 0.0) if needed else worth
    return min(worth, 0.0) if needed else 0.0


@inlined
def _price_alternative(
    round_: Round,
    block: Ints,
    forced: int,
    helpers: Indices,
    members: Indices,
    reduced: Floats,
    space: Floats,
) -> float:
    """What a block is worth in this alternative, which must hold all ``forced`` columns.

    It raises each column's entry in ``space`` to the block's worth with that column. The entries
    after the columns' are for the best members.
    """
    best, worth, held = space[len(reduced) :], reduced[block[LEADER]], 0
    for j in helpers:
        worth += reduced[j] if round_.upper[j] > 0 else -np.inf
        forced -= int(round_.lower[j] > 0)
    most = np.uint32(min(block[MOST], len(members)))
    for c in range(most):
        best[c] = -np.inf
    for j in members:
        cost = reduced[j]
        if round_.lower[j] > 0:
            worth, held = worth + cost, held + 1
        elif round_.upper[j] > 0:
            for c in range(most):  # Keeps the largest in order, without a branch to mispredict.
                best[c], cost = max(best[c], cost), min(best[c], cost)
    # Another member comes in beside those taken, or in the place of the weakest.
    displaced = 0.0 if held < most else np.inf
    for c in range(most - held):
        if c < block[FEWEST] - held or best[c] > 0:
            worth += best[c]
            displaced = best[c] if c == most - held - 1 else min(best[c], 0.0)
    if held < forced or max(held, block[FEWEST]) > most or worth == -np.inf:
        return -np.inf
    for j in helpers:
        space[j] = max(space[j], worth)
    for j in members:
        space[j] = max(space[j], worth + min(reduced[j] - displaced, 0.0))
    return float(worth)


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
