"""Two lists of sets of changes to a point, and the pairs of them whose keys fit.

A change turns one binary column to its other value. Each list covers half of the columns.
"""

from typing import NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Floats, Indices, Ints, allocating, routine


class Changes(NamedTuple):
    """The columns that may change. The first five arrays have an entry for each column.

    A *group* is the columns of one row, where those rows share no column. A set must meet that row
    by itself, so few sets survive each group.
    """

    loss: Floats
    key: Floats
    amount: Floats  # What it adds to its group's row.
    group: Ints  # That row, or -1.
    length: Ints  # What it adds to the longest count, such as the test's length.
    order: Indices  # Those that may change, group by group.
    rows: Floats  # [row]: the least and the most that may be added to it, and its dual.
    mending: Floats  # By what a set adds to that count, plus n: the least loss of undoing that.


class Sets(NamedTuple):
    """The two lists, one after the other. Each set is an earlier one and one more column."""

    loss: Floats  # Infinite once the set is ruled out.
    key: Floats
    amount: Floats
    length: Indices  # Plus n.
    earlier: Indices
    column: Indices
    chain: Indices  # The next set of the first list in the same bucket, plus 1.
    buckets: Indices


@allocating
def empty_sets(size: int) -> Sets:
    """With room for this many in each list, which is a power of two."""
    reals, links = np.zeros((3, 2 * size)), np.zeros((5, 2 * size), np.uint32)
    return Sets(reals[0], reals[1], reals[2], links[0], links[1], links[2], links[3], links[4])


@routine
def list_sets(changes: Changes, count: int, allowed: float, sets: Sets) -> tuple[int, int, int]:
    """List the sets of the first ``count`` changes that lose no more than is allowed.

    Returns where each list ends, and the steps taken. A list that is full may lack some.
    """
    size, at, steps = len(sets.loss) // 2, 0, 0
    first, second, sets.earlier[size] = 1, size + 1, size
    sets.length[0] = sets.length[size] = len(changes.loss)
    while at < count:
        row, end = changes.group[changes.order[at]], at + 1
        while row >= 0 and end < count and changes.group[changes.order[end]] == row:
            end += 1
        columns = changes.order[at:end]
        if first <= second - size:  # The shorter list takes the next group.
            first = _extend(changes, columns, allowed, sets, (0, first, size))
        else:
            second = _extend(changes, columns, allowed, sets, (size, second, 2 * size))
        at, steps = end, steps + (end - at) * (first + second - size) // 8
    return first, second, steps + first + second - size


@routine
def _extend(
    changes: Changes, columns: Indices, allowed: float, sets: Sets, places: tuple[int, int, int]
) -> int:
    """Add one group to the list at these places: its start, its end and its limit."""
    start, end, limit = places
    for j in columns:
        spare, step = allowed - changes.loss[j], changes.length[j]
        for s in range(np.uint32(start), np.uint32(end)):
            length = np.uint32(sets.length[s] + step)
            if sets.loss[s] + changes.mending[length] <= spare and end < limit:
                sets.loss[end] = sets.loss[s] + changes.loss[j]
                sets.key[end] = sets.key[s] + changes.key[j]
                sets.amount[end] = sets.amount[s] + changes.amount[j]
                sets.length[end], sets.earlier[end], sets.column[end] = length, s, j
                end += 1
    row = changes.group[columns[0]]
    if row >= 0:
        least, most, dual = changes.rows[row, 0], changes.rows[row, 1], changes.rows[row, 2]
        for s in range(np.uint32(start), np.uint32(end)):
            amount, sets.amount[s] = sets.amount[s], 0.0
            # A row that leaves the bound at which its dual holds it loses too.
            loss = sets.loss[s] + max(dual * least, dual * most) - dual * amount
            sets.loss[s] = loss if least - 1e-8 <= amount <= most + 1e-8 else np.inf
    return end


@routine
def _bucket(sets: Sets, place: float) -> int:
    """Neighbouring places never share one."""
    whole = int(np.floor(place))
    return (whole + (whole >> 9) * 7918 + (whole >> 21) * 104728) & (len(sets.buckets) - 1)


@routine
def fill_buckets(sets: Sets, end: int, width: float, allowed: float) -> None:
    """Sort the first list's sets into buckets by their keys."""
    for s in range(end):
        if sets.loss[s] <= allowed:
            bucket = _bucket(sets, sets.key[s] / width)
            sets.chain[s], sets.buckets[bucket] = sets.buckets[bucket], s + 1


@routine
def next_pair(
    sets: Sets, after: tuple[int, int, int], limits: tuple[float, float, float]
) -> tuple[int, int, int]:
    """The next pair whose key lies in a range and whose loss is allowed, and the steps taken.

    A pair is its first set plus 1, and its second. ``after`` has the last pair and the list's end.
    """
    # Adding 0 makes a number signed, as numba needs of one that is also set to others.
    (last, other, end), (low, high, allowed), steps = after, limits, 0
    while other < end:
        least = low - sets.key[other]
        for side in range(2 if sets.loss[other] <= allowed else 0):
            one = int(sets.buckets[_bucket(sets, np.floor(least / (high - low)) + side)]) + 0
            while one:
                s, steps = one - 1, steps + 1
                fits = 0 <= sets.key[s] - least <= high - low
                if not last and fits and sets.loss[s] + sets.loss[other] <= allowed:
                    return one, other, steps
                last, one = 0 if one == last else last, int(sets.chain[s]) + 0
        other, last = other + 1, 0
    return 0, other, steps
