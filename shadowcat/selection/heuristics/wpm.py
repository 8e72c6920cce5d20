"""The Weighted Penalty Model."""

import numpy as np

from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.base import Heuristic
from shadowcat.selection.heuristics.quotas import Projection, Quotas, content_terms, deviation_drop
from shadowcat.selection.method import Setting
from shadowcat_solvers.compiled import Bools, Floats, kernel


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
    and red. Beyond the paper, a sum or mean adds its projected deviation per position to the
    content penalty, and a count with no lower bound draws no items towards it.

    Parameters
    ----------
    setting
        The blueprint, criterion and lengths of the design.
    information_weight
        What the largest gain is worth, beside the whole range of content penalties.
    """

    def __init__(self, setting: Setting, *, information_weight: float = 1.0) -> None:
        super().__init__(setting)
        self._information_weight = information_weight

    def priorities(
        self, standing: Standing, gains: Floats, quotas: Quotas, now: Projection, among: Bools
    ) -> Floats:
        """The group, then the weighted squared gain less the content penalty."""
        content, group = _content_and_group(quotas, now, among)
        priority = content / (np.ptp(content[: len(gains)][among]) or 1.0)
        priority[: len(gains)] += self._information_weight * gains**2
        return priority + group * 2 * (1 + self._information_weight)


@kernel
def _content_and_group(quotas: Quotas, now: Projection, among: Bools) -> tuple[Floats, Floats]:
    """Minus each column's content penalty; and 2 for green, 1 for orange, 0 yellow, -1 red."""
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
    helps = content_terms(quotas, now, among, short, 0.0) > 0
    harms = content_terms(quotas, now, among, full, 0.0) > 0
    sums = content_terms(quotas, now, among, np.zeros(len(full)), 1.0)
    harms[: len(among)] |= sums[: len(among)] < average - 1e-9
    return content_terms(quotas, now, among, -penalties, 0.0) + sums / longest, 2.0 * helps - harms
