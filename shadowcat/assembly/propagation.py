"""What the hard rules still ask of a test that has been begun, by propagating bounds.

Each count has a least and a most that the rest of the test can add to it. These are narrowed in
turn by the items that are left, by the sizes of passages, and by the counts that it is the sum or
a part of, until none changes. Nothing is searched, so a test in which no conflict is found may
still have no valid end. One in which a conflict is found has none.

*Columns* are the items and then the passages.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat_solvers import PRECISION
from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints, inlined, kernel, routine

LENGTH, PASSAGES = 0, 1  # The first two counts: of all items, and of all passages.
_MOST_PASSES = 20
_LEAST_MISS = 0.01  # Of a typical amount. A sum that is barely missed is still broken.


class Lists(NamedTuple):
    """Lists of numbers, end to end. List ``k`` is ``entries[start[k] : start[k + 1]]``."""

    start: Indices
    entries: Indices

    @classmethod
    def of(cls, matrix: sparse.csr_array | sparse.csc_array) -> "Lists":
        """The columns in each row of a sparse matrix."""
        rows = sparse.csr_array(matrix)
        return cls(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32))


class HardRules(NamedTuple):
    """A blueprint's hard counts and sums, and how they bear on each other."""

    members: Lists  # Of each count: lone items first, then passage by passage.
    counts: Lists  # Those that each column is a member of.
    partitions: Lists  # Each is a count, followed by counts that add up to it.
    weight: Floats  # Of each count, then each sum.
    all_or_none: Floats  # For each count, what it must reach once it has a member.
    # These three stop short of the enemy sets, which are the last counts.
    kind: Ints  # The smallest count of passages that covers those with a member.
    fewest_each: Floats  # The members that any passage of that kind must give.
    most_each: Floats  # The members that one can give.
    amounts: Floats  # [sum, column]
    by_amount: Ints  # [sum]: the columns, in rising order of their amounts.
    sums: Floats  # [sum]: LENGTH or PASSAGES; the least, greatest and typical amount.
    passage: Ints  # Of each column; -1 for a lone item and for a passage.
    passage_items: Lists
    sizes: Floats  # [passage]: the fewest and the most items that it may give.


class Outlook(NamedTuple):
    """What the hard rules ask of the rest of one test.

    Attributes
    ----------
    conflict
        0 if a valid end may exist. Otherwise it grows with the weighted amounts by which rules
        must be missed.
    owed, room
        The least and the most that the rest of the test can add to each count.
    misses
        For each column, the weight of the bounds that giving it would pass; infinite if it is not
        available.
    due
        The columns that some count cannot do without.
    used
        How many items each passage has given.
    """

    conflict: float
    owed: Floats
    room: Floats
    misses: Floats
    due: Bools
    used: Floats


class _Supply(NamedTuple):
    """For each count, the members that can still be given."""

    ready: Floats  # Those that need no further passage.
    forced: Floats  # Those that the passages already entered cannot be finished without.
    later: Floats  # Those in passages not yet entered.
    each: Floats  # The most of these in one passage.
    inside: Floats  # Working space.


@kernel
def propagate(
    rules: HardRules, bounds: Floats, given: Ints, available: Bools, entering: int
) -> Outlook:
    """Narrow what the rest of a test can add to each count.

    ``bounds`` has a row of lower and a row of upper bounds, for the counts and then the sums. The
    other arguments are those of `shadowcat.assembly.implied.ImpliedCounts.after`.
    """
    n, columns, size = len(available), len(rules.passage), len(rules.all_or_none)
    misses, used, entered = np.zeros(columns), np.zeros(columns - n), np.zeros(columns - n)
    for i in range(n):
        misses[i] = 0.0 if available[i] else np.inf
    totals = np.zeros(len(rules.weight) + len(rules.amounts))  # Last, the sums of absolute values.
    for item in given:
        misses[item] = np.inf
        _add(rules, item, totals)
        if rules.passage[item] >= 0:
            used[rules.passage[item]] += 1
    for s in range(len(used)):
        if used[s] or s == entering:
            entered[s] = 1
            _add(rules, n + s, totals)

    owed, room, conflict = np.empty(size), np.empty(size), 0.0
    for row in range(size):
        lower = max(bounds[0, row], rules.all_or_none[row] if totals[row] else 0.0)
        owed[row], room[row] = max(lower - totals[row], 0), max(bounds[1, row] - totals[row], 0)
        conflict += rules.weight[row] * max(totals[row] - bounds[1, row], 0)
    space = np.zeros((5, len(rules.kind)))
    supply = _Supply(space[0], space[1], space[2], space[3], space[4])
    outlook = Outlook(0.0, owed, room, misses, np.zeros(columns, np.bool_), used)
    conflict += _settle(rules, outlook, supply, entered, np.zeros(size, np.bool_))
    conflict += _check_sums(rules, outlook, bounds, totals)
    return Outlook(conflict, owed, room, misses, outlook.due, used)


@inlined
def _span(lists: Lists, k: int) -> slice:
    return slice(lists.start[k], lists.start[k + 1])


@routine
def _add(rules: HardRules, column: int, totals: Floats) -> None:
    for row in rules.counts.entries[_span(rules.counts, column)]:
        totals[row] += 1
    for k in range(len(rules.amounts)):
        totals[len(rules.all_or_none) + k] += rules.amounts[k, column]
        totals[len(rules.weight) + k] += abs(rules.amounts[k, column])


@routine
def _settle(rules: HardRules, now: Outlook, supply: _Supply, entered: Floats, full: Bools) -> float:
    """Narrow the counts until none changes, and return the conflict."""
    short = unfinished = crossed = 0.0
    width = np.inf
    for turn in range(_MOST_PASSES):
        if _close_full_counts(rules, now, full) or turn == 0:
            unfinished = _review_passages(rules, now, supply, entered)
            _count_supply(rules, now, supply, entered)
        crossed = 0.0
        for row in range(len(rules.kind)):
            new = now.room[rules.kind[row]]
            most = supply.ready[row] + min(supply.later[row], new * supply.each[row])
            # What cannot be had is given up, so that the other rules are still looked after.
            short += rules.weight[row] * max(now.owed[row] - most, 0)
            now.owed[row] = min(now.owed[row], most)
            now.room[row] = min(now.room[row], most)
            full[row] |= supply.ready[row] + supply.later[row] == 0  # Nothing is left to close.
            if len(entered):
                crossed += _round_to_passages(rules, now, supply, row)
        for k in range(len(rules.partitions.start) - 1):
            crossed += _add_up(now, rules.partitions.entries[_span(rules.partitions, k)])
        before, width = width, 0.0
        for row in range(len(rules.kind)):
            width += 2 * now.room[row] - now.owed[row]
        if width == before:
            break
    for row in range(len(rules.kind)):
        if now.owed[row] >= supply.ready[row] + supply.later[row] > 0:
            for column in rules.members.entries[_span(rules.members, row)]:
                now.due[column] = True
    return short + unfinished + crossed


@routine
def _close_full_counts(rules: HardRules, now: Outlook, full: Bools) -> bool:
    """Whether that closed any column."""
    closed = False
    for row in range(len(full)):
        if now.room[row] == 0 and not full[row]:
            full[row] = True
            for column in rules.members.entries[_span(rules.members, row)]:
                closed |= now.misses[column] == 0
                now.misses[column] += rules.weight[row]
    return closed


@routine
def _review_passages(rules: HardRules, now: Outlook, supply: _Supply, entered: Floats) -> float:
    """Close passages that cannot be finished, and return the items that entered ones will lack."""
    n, lacking = len(rules.passage) - len(entered), 0.0
    supply.ready[:] = supply.forced[:] = supply.later[:] = 0
    for s in range(len(entered)):
        items, left = rules.passage_items.entries[_span(rules.passage_items, s)], 0.0
        owed, room = rules.sizes[s, 0] - now.used[s], rules.sizes[s, 1] - now.used[s]
        for i in items:
            left += now.misses[i] == 0
        if not entered[s]:
            cannot_fit = 1.0 if owed > min(left, now.room[LENGTH]) else 0.0
            now.misses[n + s] = max(now.misses[n + s], cannot_fit)
            continue
        now.misses[n + s] = room <= 0
        lacking += max(owed - left, 0) + max(-room, 0)
        if left and room > 0:
            supply.inside[:] = 0
            for i in items:
                for row in rules.counts.entries[_span(rules.counts, i)]:
                    if row < len(supply.inside):
                        supply.inside[row] += now.misses[i] == 0
            for row in range(len(supply.inside)):
                supply.ready[row] += min(supply.inside[row], room)
                supply.forced[row] += max(min(owed, left) - (left - supply.inside[row]), 0)
    return lacking


@routine
def _count_supply(rules: HardRules, now: Outlook, supply: _Supply, entered: Floats) -> None:
    """Add lone items and passages not yet entered, stopping once a count has more than enough."""
    n = len(rules.passage) - len(entered)
    for row in range(len(rules.kind)):
        ready, later, each, last, run = supply.ready[row], 0.0, 0.0, -1, 0.0
        room = min(now.room[row], now.room[LENGTH])
        if room == 0:
            continue
        for column in rules.members.entries[_span(rules.members, row)]:
            if now.misses[column]:
                continue
            s = rules.passage[column]
            if s < 0:
                ready += column < n or not entered[column - n]
            elif now.misses[n + s] == 0 and not entered[s]:
                run, last = run + 1 if s == last else 1.0, s
                if run <= rules.sizes[s, 1]:
                    later, each = later + 1, max(each, run)
            if ready > room or (ready + later > room and each >= rules.most_each[row]):
                break
        supply.ready[row], supply.later[row], supply.each[row] = ready, later, each


@inlined
def _round_to_passages(rules: HardRules, now: Outlook, supply: _Supply, row: int) -> float:
    """Items come in whole passages: 7 or 8, from passages of 3 or 4, are exactly two passages."""
    kind, forced, fewest = rules.kind[row], supply.forced[row], rules.fewest_each[row]
    crossed = _narrow(now, row, forced + now.owed[kind] * fewest, np.inf)
    beyond = now.owed[row] - supply.ready[row]
    least = np.ceil(beyond / supply.each[row]) if beyond > 0 else 0.0
    _narrow(now, kind, least, np.floor((now.room[row] - forced) / fewest) if fewest else np.inf)
    return crossed


@inlined
def _add_up(now: Outlook, partition: Indices) -> float:
    """A whole is the sum of its parts, and a part is the whole less the others."""
    whole, owed, room = partition[0], 0.0, 0.0
    for part in partition[1:]:
        owed, room = owed + now.owed[part], room + now.room[part]
    crossed = _narrow(now, whole, owed, room)
    for part in partition[1:]:
        least = now.owed[whole] - (room - now.room[part])
        _narrow(now, part, least, now.room[whole] - (owed - now.owed[part]))
    return crossed


@inlined
def _narrow(now: Outlook, row: int, least: float, most: float) -> float:
    """As far as the count's own range allows. Returns the gap between the two ranges."""
    gap = max(least - now.room[row], now.owed[row] - most, 0.0)
    now.owed[row] = min(max(now.owed[row], least), now.room[row])
    now.room[row] = max(min(now.room[row], most), now.owed[row])
    return float(gap)


@routine
def _check_sums(rules: HardRules, now: Outlook, bounds: Floats, totals: Floats) -> float:
    """The conflict even if the rest of the test has the most favourable amounts that are left."""
    n, conflict = len(rules.passage) - len(now.used), 0.0
    for k in range(len(rules.amounts)):
        row, level, amounts = len(now.owed) + k, int(rules.sums[k, 0]), rules.amounts[k]
        lower, upper = bounds[0, row] - totals[row], bounds[1, row] - totals[row]
        fewest, most = now.owed[level], now.room[level]
        size, unit = totals[len(rules.weight) + k], rules.sums[k, 3]
        columns = range(n) if level == LENGTH else range(n, len(amounts))
        certain = _miss(_reach(rules, now, k, fewest, most), lower, upper, size, unit)
        conflict += rules.weight[row] * certain
        reach = _reach(rules, now, k, fewest - 1, most - 1)
        if most and (rules.sums[k, 1] + reach[1] < lower or rules.sums[k, 2] + reach[0] > upper):
            for column in columns:
                if column < n or not now.used[column - n]:
                    own = amounts[column]
                    miss = _miss(reach, lower - own, upper - own, size + abs(own), unit)
                    now.misses[column] += rules.weight[row] * max(miss - certain, 0)
    return conflict


@routine
def _reach(
    rules: HardRules, now: Outlook, k: int, fewest: float, most: float
) -> tuple[float, float]:
    """The least and the greatest that ``fewest`` to ``most`` available columns add to a sum."""
    return _extreme(rules, now, k, fewest, most, 1), _extreme(rules, now, k, fewest, most, -1)


@routine
def _extreme(
    rules: HardRules, now: Outlook, k: int, fewest: float, most: float, direction: int
) -> float:
    n, total, count = len(rules.passage) - len(now.used), 0.0, 0
    for column in rules.by_amount[k, ::direction]:
        amount = rules.amounts[k, column]
        if count >= most or (count >= fewest and direction * amount >= 0):
            break
        counted = column < n if rules.sums[k, 0] == LENGTH else column >= n
        if counted and now.misses[column] == 0 and (column < n or not now.used[column - n]):
            total, count = total + amount, count + 1
    return total


@inlined
def _miss(
    reach: tuple[float, float], lower: float, upper: float, size: float, unit: float
) -> float:
    """How far the range lies outside the bounds, in typical amounts."""
    excess = max(reach[0] - upper, lower - reach[1])
    is_missed = excess > PRECISION * (size + max(abs(reach[0]), abs(reach[1])))
    return max(excess / unit, _LEAST_MISS) if is_missed else 0.0
