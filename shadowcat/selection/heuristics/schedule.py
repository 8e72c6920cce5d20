"""Which items a heuristic's formula chooses among, and how it compares passages.

The published formulas value single items. They say nothing of when to move on to the next key of
an order, or to the next passage, so a schedule taken from one valid test does.
"""

from typing import NamedTuple

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat_solvers.compiled import Bools, Floats, Ints, kernel


class Schedule(NamedTuple):
    """What is meant for each position, where hard rules and eligibility leave a choice."""

    # [position]: the lowest and highest rank; 1 for a passage, 0 for a lone item, -1 for either.
    positions: Ints
    passages: int  # In the whole test.
    sizes: Floats  # [passage]: the fewest items that it may give, and the fewest and most meant.
    passage: Ints  # Of each item.
    rank: Ints  # Each item's place under the rules of order.


def schedule_of(blueprint: Blueprint, example: Ints, length: int) -> Schedule:
    """For a test of this length, after the items of a valid ``example``.

    To leave a rank closes it for good, so each stays open as long as in the example. Passages come
    first within a rank, as lone items are the better means of mending quotas at the end. They are
    kept about equal in size, which leaves the last ones room to mend quotas too.
    """
    rank, passage = blueprint.order.rank, blueprint.bank.passage
    inside = passage >= 0
    high, kind = np.full(length, rank.max()), np.full(length, -1)
    model = example[np.lexsort((~inside[example], rank[example]))][:length]
    if len(model) == length:
        high[:-1], kind[:] = rank[model][:-1], inside[model]
    else:
        high[: len(model)] = rank[model]
    low = np.minimum(np.append(0, high[:-1] + 1), high)
    passages = len(np.setdiff1d(passage[example], [-1]))
    usual = np.clip(inside[example].sum() / max(passages, 1), *blueprint.passage_sizes(soft=True))
    sizes = np.column_stack([blueprint.passage_sizes()[0], np.floor(usual), np.ceil(usual)])
    return Schedule(np.column_stack([low, high, kind]), passages, sizes, passage, rank)


@kernel
def candidates(
    schedule: Schedule,
    position: int,
    current: int,
    passage_owed: bool,
    used: Floats,
    due: Bools,
    misses: Floats,
    barred: Floats,
) -> tuple[Bools, int]:
    """A mask of the items that come first by hard rules, eligibility and schedule; and its sum.

    ``current`` is the open passage or -1, and ``barred`` has each item's weight in eligibility, or
    is empty. The other arguments are as in `shadowcat.assembly.propagation.Outlook`.
    """
    n = len(schedule.passage)
    low, high, kind = schedule.positions[position]
    # By passage, and last for lone items. A departure from the schedule has a bit for each cause.
    missed, departures = np.zeros(len(used) + 1), np.zeros(len(used) + 1)
    for s in range(len(departures)):
        alone = s == len(used)
        if not alone:
            missed[s], departures[s] = misses[n + s], -1.0 * (due[n + s] and not used[s])
        if s != current:
            departures[s] += 4 * (alone if passage_owed else kind == alone)
        if current >= 0:
            too_long = s == current and used[current] >= schedule.sizes[current, 2]
            too_short = s != current and used[current] < schedule.sizes[current, 1]
            departures[s] += 8 * (too_long or too_short)
    # To enter a passage with too few free items commits the test to some that are barred.
    lacking, lightest = np.zeros(len(missed)), np.full(len(missed), np.inf)
    for i in range(len(barred)):
        s = schedule.passage[i]
        if s >= 0 and misses[i] == 0 and barred[i] > 0:
            lightest[s] = min(lightest[s], barred[i])
        elif s >= 0 and misses[i] == 0:
            lacking[s] -= 1
    for s in range(len(used)):
        lacking[s] = max(lacking[s] + schedule.sizes[s, 0] - used[s], 0)
    found, best, first = np.zeros(n, np.bool_), (np.inf, -1.0, 0.0), 0
    for i in range(n):
        s = schedule.passage[i]
        if misses[i] + missed[s] <= best[0]:
            # A test that is ahead of its schedule must close as few further ranks as it can.
            off = max(schedule.rank[i] - high, int(schedule.rank[i] < low))
            departure = departures[s] + 16 * off - due[i]
            weight = barred[i] if len(barred) else 0.0
            if lacking[s] and lightest[s] < np.inf:
                weight += (lacking[s] - (weight > 0)) * lightest[s]
            key = misses[i] + missed[s], weight, departure
            if key < best:
                best, first = key, i
            found[i] = key == best
    found[:first] = False
    return found, found.sum()


@kernel
def best_item(schedule: Schedule, used: Floats, among: Bools, priority: Floats) -> int:
    """The item with the highest priority, or -1 if there is none to choose ``among``.

    To enter a passage commits the test to several of its items, so it is judged by the mean of
    that many of its best, and by its own priority beside that of other passages.
    """
    n, passages, depth = len(among), len(used), 1
    for s in range(passages):
        depth = max(depth, int(min(schedule.sizes[s, 0], len(schedule.positions))))
    # The best priorities in each passage, descending; last, those of lone items.
    tops, leaders = np.full((passages + 1, depth), -np.inf), np.full(passages + 1, -1)
    for i in range(n):
        s, value = schedule.passage[i], priority[i]
        if among[i] and value > tops[s, -1]:
            if value > tops[s, 0]:
                leaders[s] = i
            for place in range(depth):
                if value > tops[s, place]:
                    value, tops[s, place] = tops[s, place], value
    best_passage = -np.inf
    for s in range(passages):
        if leaders[s] >= 0 and not used[s]:
            best_passage = max(best_passage, priority[n + s])
    best, highest = -1, -np.inf
    for s in range(passages + 1):
        value, count = tops[s, 0], 1
        if s < passages and leaders[s] >= 0 and not used[s]:
            while count < min(schedule.sizes[s, 0], depth) and tops[s, count] > -np.inf:
                value, count = value + tops[s, count], count + 1
            value = value / count + priority[n + s] - best_passage
        if value > highest:
            best, highest = leaders[s], value
    return best
