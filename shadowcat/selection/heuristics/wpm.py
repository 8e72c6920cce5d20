"""The Weighted Penalty Model."""

import numpy as np

from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.base import Heuristic
from shadowcat.selection.heuristics.quotas import (
    Options,
    Quotas,
    content_terms,
    deviation_drop,
    largest_gain,
    project,
)
from shadowcat.selection.method import Setting
from shadowcat_solvers.compiled import Floats, kernel


class WeightedPenalty(Heuristic):
    """Give the item with the least weighted penalty (Shin, Chien, Way and Swanson, 2009).

    Each count's final share of the test is projected, with an average item at every position left.
    Let X be that share less the middle of its bounds, and D half the distance between them, and at
    least half an item. The count's penalty is X within the bounds, and X**2 / 2D + D / 2, with the
    sign of X, outside them. An item's content penalty is the weighted sum over its counts, rescaled
    to a range of 1 among the candidates. The item given has the least

        content penalty  -  information_weight * (gain / largest gain)**2

    in the first of these groups that has any: green (in a count that is heading for its lower bound
    or less, and in none heading for its upper bound or more), orange (in both), yellow (in neither)
    and red. Beyond the paper, a count with no lower bound draws no items towards it; sums and means
    add their projected deviations per position to the content penalty; and an item that leaves
    those greater than an average item would is grouped as if it were in a count that is full.

    Parameters
    ----------
    setting
        The blueprint, criterion and lengths of the design.
    information_weight
        What the largest gain is worth, beside the whole range of content penalties.
    """

    def __init__(self, setting: Setting, *, information_weight: float = 1.0) -> None:
        super().__init__(setting)
        self._information_weight = float(information_weight)

    def priorities(self, standing: Standing, quotas: Quotas, options: Options) -> Floats:
        """The group, then the weighted squared gain less the content penalty."""
        return _priorities(quotas, options, self._information_weight)


@kernel
def _priorities(quotas: Quotas, options: Options, information_weight: float) -> Floats:
    now, among = project(quotas, options), options.among
    penalties, short, full = np.zeros((3, len(now.total)))
    longest, average = 1.0, 0.0
    for row in range(len(now.total)):
        slots = max(now.slots[row], 1.0)
        lower, upper = max(now.lower[row], 0.0) / slots, min(now.upper[row] / slots, 1.0)
        share = (now.total[row] + now.upcoming[row] + now.expected[row]) / slots
        d, x = max(upper - lower, 1 / slots) / 2, share - (lower + upper) / 2
        if now.lower[row] <= 0:
            x = max(x, 0.0)
        penalty = x if abs(x) <= d else np.sign(x) * (x**2 / (2 * d) + d / 2)
        penalties[row], longest = now.weight[row] * penalty, max(longest, slots)
        short[row], full[row] = x <= -d, x >= d
        if not (now.is_count[row] or quotas.of_passages[row]):
            average += deviation_drop(now, row, now.upcoming[row])
    content = content_terms(quotas, now, among, -penalties, 1 / longest)
    helps = content_terms(quotas, now, among, short, 0.0)
    harms = content_terms(quotas, now, among, full, 0.0)
    sums = content_terms(quotas, now, among, np.zeros(len(full)), 1.0)
    low, high, largest = np.inf, -np.inf, largest_gain(options)
    for i in np.flatnonzero(among):
        low, high = min(low, content[i]), max(high, content[i])
        harms[i] += sums[i] < average - 1e-9
    priority = content / (high - low if high > low else 1.0)
    for column in range(len(priority)):
        group = 2 * (helps[column] > 0) - (harms[column] > 0)  # Green is 2, and red -1.
        priority[column] += group * 2 * (1 + information_weight)
        if column < len(among):
            priority[column] += information_weight * (options.gains[column] / largest) ** 2
    return priority
