"""Enemies, exclusions, passages and order: what a heuristic obeys while any item lets it."""

import numpy as np

from shadowcat.selection.heuristics.quotas import Quotas, Structure
from shadowcat.selection.heuristics.tally import Tally
from shadowcat_solvers.compiled import Bools, Floats, Ints, allocating, kernel, routine

# An item's barrier is the sum of what holds it back. Only the lowest barrier is considered.
_OWED, _UNEVEN, _UNTIMELY, _OFF_SCHEDULE, _RISKY, _BREAKS = -1.0, 2.0, 4.0, 8.0, 16.0, 64.0


def against_hard_rules(barrier: float) -> float:
    """The part of a barrier that is about hard rules, and not about keeping to the schedule."""
    return (barrier - _OWED) // _RISKY


@kernel
def barriers(
    plan: Structure, quotas: Quotas, now: Tally, given: Ints, pool: Bools, open_: Floats
) -> Floats:
    """``open_`` marks what the order of delivery still allows, and is narrowed in place."""
    n, slots = len(plan.passage), plan.length - len(given)
    used = np.zeros(len(open_) - n)
    for item in given:
        if plan.passage[item] >= 0:
            used[plan.passage[item]] += 1
    _close_enemies(plan, given, open_)
    stock = np.zeros(len(used) + 1)  # Open items in each passage; last, those that stand alone.
    for i in range(n):
        s = plan.passage[i]
        if not pool[i] or (s >= 0 and (used[s] >= plan.most_items[s] or open_[n + s] == 0)):
            open_[i] = 0.0
        stock[s] += open_[i]

    current = plan.passage[given[-1]] if len(given) else -1
    hurdle = _passage_hurdles(plan, used, stock, current, slots)
    result = np.empty(n)
    low, high = plan.window[len(given), 0], plan.window[len(given), 1]
    for i in range(n):
        result[i] = hurdle[plan.passage[i]] + _BREAKS * (1 - open_[i]) if pool[i] else np.inf
        result[i] += _OFF_SCHEDULE * (plan.rank[i] < low or plan.rank[i] > high)
    _guard_supply(plan, quotas, now, current, slots, open_, result)
    for item in given:
        result[item] = np.inf
    return result


@routine
def _close_enemies(plan: Structure, given: Ints, open_: Floats) -> None:
    n, sets = len(plan.passage), plan.enemy_sets
    for item in given:
        for column in (item, n + plan.passage[item] if plan.passage[item] >= 0 else item):
            for entry in range(sets.start[column], sets.start[column + 1]):
                row = sets.other[entry]
                for member in range(plan.enemies.start[row], plan.enemies.start[row + 1]):
                    if plan.enemies.other[member] != column:
                        open_[plan.enemies.other[member]] = 0.0
        open_[item] = 0.0


@allocating
def _passage_hurdles(
    plan: Structure, used: Floats, stock: Floats, current: int, slots: int
) -> Floats:
    """The barrier to the items of each passage, and last to those that stand alone."""
    hurdle = np.zeros(len(stock))
    entered, fresh, smallest, largest = 0, 0, np.inf, 0.0
    for s in range(len(used)):
        entered += used[s] > 0
        if used[s] == 0 and stock[s] >= plan.fewest_items[s]:
            fresh = fresh + 1
            smallest = min(smallest, plan.fewest_items[s])
            largest = max(largest, min(plan.most_items[s], stock[s]))
    # Whether this slot is meant for a passage, and how many later ones are.
    kind = scheduled = plan.window[plan.length - slots, 2]
    if kind >= 0:
        scheduled = 0
        for position in range(plan.length - slots + 1, plan.length):
            scheduled += plan.window[position, 2]
    unfinished = current >= 0 and used[current] < plan.fewest_items[current]
    for s in range(len(hurdle)):
        alone = s == len(used)
        enters = int(not alone and used[s] == 0)
        # Can the slots after this one be filled by the rest of it, whole passages and lone items?
        owed = 0.0 if alone else max(plan.fewest_items[s] - used[s] - 1, 0.0)
        room = 0.0 if alone else min(plan.most_items[s] - used[s], stock[s]) - 1
        first = max(int(plan.fewest_passages) - entered - enters, 0)
        last = min(int(plan.most_passages) - entered - enters, fresh - enters)
        fits, punctual = False, scheduled < 0
        for more in range(first, last + 1):
            needed = owed + (more * smallest if more else 0.0)
            offered = room + more * largest
            fits |= needed <= slots - 1 <= offered + stock[-1] - alone
            punctual |= needed <= scheduled <= offered
            if needed >= slots:
                break
        hurdle[s] = _RISKY * (not fits) + _BREAKS * (owed > room or (unfinished and s != current))
        hurdle[s] += _UNTIMELY * (not punctual or (kind >= 0 and kind == alone))
        if current >= 0:  # Passages of even size leave the last ones room to mend quotas.
            off_pace = (used[current] - plan.usual_items) * (1 if s == current else -1)
            hurdle[s] += _UNEVEN * (off_pace >= (0 if s == current else 1))
    return hurdle


@routine
def _guard_supply(
    plan: Structure,
    quotas: Quotas,
    now: Tally,
    current: int,
    slots: int,
    open_: Floats,
    result: Floats,
) -> None:
    """Give at once what a quota cannot do without, and begin no bundle that cannot be finished.

    Also stay in a passage while a quota depends on it.
    """
    n, members, needed = len(plan.passage), quotas.members, False
    for row in range(len(now.have)):
        unbegun, owed = quotas.bundle[row] and now.have[row] == 0, now.lower[row] - now.have[row]
        entries = range(members.start[row], members.start[row + 1])
        scarce = len(entries) <= 4 * plan.length  # A plentiful quota is not worth the scan.
        if not (quotas.hard[row] and quotas.counts[row] and (unbegun or (owed > 0 and scarce))):
            continue
        inside = outside = 0.0
        for entry in entries:
            column = members.other[entry]
            if column < n and current >= 0 and plan.passage[column] == current:
                inside += open_[column]
            else:
                outside += open_[column]
        needed |= inside > 0 and outside < owed
        change = _OWED * (inside + outside <= owed or len(entries) <= now.lower[row])
        if unbegun and min(inside + outside, slots, now.most[row] + 1) < quotas.lower[row]:
            change = _RISKY
        for entry in entries:
            column = members.other[entry]
            if column < n:
                result[column] += change
            elif change and column != n + current:
                for i in range(n):
                    result[i] += change * (n + plan.passage[i] == column)
    if needed:
        for i in range(n):
            result[i] += _RISKY * (plan.passage[i] != current)
