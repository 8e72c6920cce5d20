"""The Weighted Deviations Model."""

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


class WeightedDeviations(Heuristic):
    """Give the item with the least weighted deviation (Stocking and Swanson, 1993).

    For each item, every quota's final total is projected: the total so far, the item's own amount,
    and an average item for each later position. Its deviation is how far that lies below the lower
    bound or above the upper. The item given has the least

        sum over quotas of weight * deviation  -  information_weight * gain / largest gain.

    No solver is used, so a test can miss a rule.

    Parameters
    ----------
    setting
        The blueprint, criterion and lengths of the design.
    information_weight
        What the largest gain is worth, in items of deviation from a quota of weight 1.
    """

    def __init__(self, setting: Setting, *, information_weight: float = 1.0) -> None:
        super().__init__(setting)
        self._information_weight = float(information_weight)

    def priorities(self, standing: Standing, quotas: Quotas, options: Options) -> Floats:
        """The drop in the weighted deviations, plus the weighted gain."""
        return _priorities(quotas, options, self._information_weight)


@kernel
def _priorities(quotas: Quotas, options: Options, information_weight: float) -> Floats:
    now = project(quotas, options)
    drops = np.empty(len(now.total))
    for row in range(len(drops)):
        drops[row] = deviation_drop(now, row, 1.0)
    priority = content_terms(quotas, now, options.among, drops, 1.0)
    scale = information_weight / largest_gain(options)
    for i in range(len(options.gains)):
        priority[i] += scale * options.gains[i]
    return priority
