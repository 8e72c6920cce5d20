"""Enemies, exclusions, passages and order: what a heuristic obeys while any item lets it."""

import numpy as np

from shadowcat.selection.heuristics.quotas import Quotas, Structure
from shadowcat.selection.heuristics.tally import Tally
from shadowcat_solvers.compiled import Bools, Floats, Ints, allocating, kernel, routine

# An item's barrier is the sum of what holds it back. Only the lowest barrier is considered.
_EARLY, _OFF_SCHEDULE, _RISKY, _BREAKS = 1.0, 2.0, 4.0, 16.0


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
    _close_enemies(plan, given, used, open_)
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
def _close_enemies(plan: Structure, given: Ints, used: Floats, open_: Floats) -> None:
    n, sets = len(plan.passage), plan.enemy_sets
    for item in given:
        for column in (item, n + plan.passage[item] if plan.passage[item] >= 0 else item):
            for entry in range(sets.start[column], sets.start[column + 1]):
                row = sets.index[entry]
                for member in range(plan.enemies.start[row], plan.enemies.start[row + 1]):
                    if plan.enemies.index[member] != column:
                        open_[plan.enemies.index[member]] = 0.0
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
            fresh, smallest = fresh + 1, min(smallest, plan.fewest_items[s])
            largest = max(largest, min(plan.most_items[s], stock[s]))
    unfinished = current >= 0 and used[current] < plan.fewest_items[current]
    for s in range(len(hurdle)):
        alone = s == len(used)
        enters = int(not alone and used[s] == 0)
        # Can the slots after this one be filled by the rest of it, whole passages and lone items?
        owed = 0.0 if alone else max(plan.fewest_items[s] - used[s] - 1, 0.0)
        room = 0.0 if alone else min(plan.most_items[s] - used[s], stock[s]) - 1
        first = max(int(plan.fewest_passages) - entered - enters, 0)
        last = min(int(plan.most_passages) - entered - enters, fresh - enters)
        fits = False
        for more in range(first, last + 1):
            needed = owed + (more * smallest if more else 0.0)
            fits |= needed <= slots - 1 <= room + more * largest + stock[-1] - alone
            if fits or needed >= slots:
                break
        hurdle[s] = _RISKY * (not fits) + _BREAKS * (owed > room or (unfinished and s != current))
        # Lone items are kept for last, when they are the only means of mending quotas.
        hurdle[s] += _EARLY * (alone and first > 0)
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
    """Keep from starting a bundle that cannot be finished, or leaving a passage that is needed."""
    n, members, needed = len(plan.passage), quotas.members, False
    for row in range(len(now.have)):
        unbegun = quotas.bundle[row] and now.have[row] == 0
        short = current >= 0 and now.have[row] < now.lower[row] and not quotas.of_passages[row]
        if not (quotas.hard[row] and quotas.counts[row] and (unbegun or short)):
            continue
        inside = outside = 0.0
        for entry in range(members.start[row], members.start[row + 1]):
            column = members.index[entry]
            if column < n and current >= 0 and plan.passage[column] == current:
                inside += open_[column]
            else:
                outside += open_[column]
        needed |= short and inside > 0 and now.have[row] + outside < now.lower[row]
        if unbegun and min(inside + outside, slots, now.most[row] + 1) < quotas.lower[row]:
            for entry in range(members.start[row], members.start[row + 1]):
                for i in range(n):
                    if members.index[entry] in (
                        i,
                        n + plan.passage[i] if plan.passage[i] >= 0 else i,
                    ):
                        result[i] += _RISKY
    if needed:
        for i in range(n):
            result[i] += _RISKY * (plan.passage[i] != current)


@kernel
def choose(
    plan: Structure, given: Ints, barrier: Floats, misses: Floats, merit: Floats, worth: Floats
) -> int:
    """The item with the lowest barrier, then the fewest certain misses, then the best score.

    To enter a passage commits the test to several of its items, so it is judged by the mean of
    that many of its best, and by its own quotas.
    """
    n, lowest = len(barrier), np.inf
    for value in barrier:
        lowest = min(lowest, value)
    if lowest == np.inf:
        return -1
    passages, current = len(merit) - n, plan.passage[given[-1]] if len(given) else -1
    depth = 1
    for s in range(passages):
        depth = max(depth, int(min(plan.fewest_items[s], plan.length)))
    # The best items of each passage in descending order; last, the best lone item.
    tops, leaders = np.full((passages + 1, depth), -np.inf), np.full(passages + 1, -1)
    for i in range(n):
        if barrier[i] == lowest:
            s, score = plan.passage[i], worth[i] + merit[i] - 1e6 * misses[i]
            if score > tops[s, 0]:
                leaders[s] = i
            for place in range(depth):
                if score > tops[s, place]:
                    score, tops[s, place] = tops[s, place], score

    usual_merit = -np.inf
    for s in range(passages):
        if leaders[s] >= 0 and s != current:
            usual_merit = max(usual_merit, merit[n + s])
    best, highest = -1, -np.inf
    for s in range(passages + 1):
        score = tops[s, 0]
        if s < passages and s != current and leaders[s] >= 0:
            count = 1
            while count < min(plan.fewest_items[s], depth) and tops[s, count] > -np.inf:
                score, count = score + tops[s, count], count + 1
            score = score / count + merit[n + s] - usual_merit - 1e6 * misses[n + s]
        if score > highest:
            best, highest = leaders[s], score
    return best
