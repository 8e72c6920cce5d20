"""Where each quota stands, and what each column would do to it."""

from typing import NamedTuple

import numpy as np

from shadowcat.selection.heuristics.quotas import Quotas
from shadowcat_solvers import PRECISION
from shadowcat_solvers.compiled import Floats, Ints, inlined, kernel

_LEAST_MISS = 0.01  # In typical members. A rule that is barely missed is still broken.


class Tally(NamedTuple):
    """For each quota. The last three are about the slots after the one being filled."""

    have: Floats
    size: Floats  # The sum of the absolute amounts in `have`.
    lower: Floats
    upcoming: Floats  # What the slot being filled adds on average.
    expected: Floats
    least: Floats
    most: Floats


@kernel
def tally(quotas: Quotas, passage: Ints, given: Ints) -> Tally:
    have, lower = np.zeros(len(quotas.lower)), quotas.lower.copy()
    size = np.zeros(len(have))
    seen = np.zeros(len(quotas.memberships.start), np.bool_)
    entered = 0
    for item in given:
        for column in (item, len(passage) + passage[item] if passage[item] >= 0 else item):
            if not seen[column]:
                seen[column] = True
                entered += column != item
                for entry in range(
                    quotas.memberships.start[column], quotas.memberships.start[column + 1]
                ):
                    have[quotas.memberships.other[entry]] += quotas.memberships.amount[entry]
                    size[quotas.memberships.other[entry]] += abs(quotas.memberships.amount[entry])
    upcoming, expected, least, most = np.empty((4, len(have)))
    for row in range(len(have)):
        slot = entered if quotas.of_passages[row] else len(given)
        upcoming[row], expected[row] = quotas.usual[slot, row], quotas.expected[slot, row]
        least[row], most[row] = quotas.least[slot, row], quotas.most[slot, row]
        if quotas.bundle[row] and have[row] == 0:
            lower[row] = -np.inf
    return Tally(have, size, lower, upcoming, expected, least, most)


@inlined
def _deviation(quotas: Quotas, now: Tally, row: int, amount: float) -> float:
    """How far the total would end outside its bounds if later slots were average."""
    projected = now.have[row] + amount + now.expected[row]
    return float(max(0.0, now.lower[row] - projected, projected - quotas.upper[row]))


@inlined
def _certain_miss(quotas: Quotas, now: Tally, row: int, amount: float) -> float:
    """How far it would end outside them whatever later slots held."""
    total = now.have[row] + amount
    over = total + now.least[row] - quotas.upper[row]
    under = now.lower[row] - total - now.most[row]
    miss, later = (over, now.least[row]) if over > under else (under, now.most[row])
    is_missed = miss > PRECISION * (now.size[row] + abs(amount) + abs(later))
    return max(float(miss), _LEAST_MISS) if quotas.hard[row] and is_missed else 0.0


@kernel
def appraise(quotas: Quotas, now: Tally, pulls: Floats, sway: float) -> tuple[Floats, Floats]:
    """For each column, the weighted misses that it makes certain, and its merit to the quotas.

    ``pulls`` is the merit of belonging to each count. A sum or mean has ``sway`` times the drop
    in its weighted deviation.
    """
    size = len(quotas.memberships.start) - 1
    misses, merit = np.zeros(size), np.zeros(size)
    for row in range(len(pulls)):
        weight = quotas.weight[row]
        outside = _certain_miss(quotas, now, row, 0.0)
        entries = range(quotas.members.start[row], quotas.members.start[row + 1])
        if quotas.counts[row]:
            miss = weight * (_certain_miss(quotas, now, row, 1.0) - outside)
            if miss or pulls[row]:
                for entry in entries:
                    misses[quotas.members.other[entry]] += miss
                    merit[quotas.members.other[entry]] += pulls[row]
            continue
        deviation = _deviation(quotas, now, row, 0.0)
        for entry in entries:
            column, amount = quotas.members.other[entry], quotas.members.amount[entry]
            misses[column] += weight * (_certain_miss(quotas, now, row, amount) - outside)
            merit[column] += sway * weight * (deviation - _deviation(quotas, now, row, amount))
    return misses, merit


@kernel
def deviation_pulls(quotas: Quotas, now: Tally) -> Floats:
    """The drop in each count's weighted deviation from giving a member."""
    pulls = np.empty(len(now.have))
    for row in range(len(pulls)):
        drop = _deviation(quotas, now, row, 0.0) - _deviation(quotas, now, row, 1.0)
        pulls[row] = quotas.weight[row] * drop
    return pulls
