"""The Maximum Priority Index."""

import math

import numpy as np

from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.base import Heuristic
from shadowcat.selection.heuristics.quotas import (
    Options,
    Projection,
    Quotas,
    content_terms,
    project,
)
from shadowcat.selection.method import Setting
from shadowcat_solvers.compiled import Floats, allocating, inlined, kernel

# Stands for a factor of zero, so that items can still be ranked when every priority is zero.
_LEAST_FACTOR = 1e-6
_FORMS = "one-phase", "two-phase", "multidimensional"


class MaximumPriority(Heuristic):
    """Give the item with the highest priority index (Cheng and Chang, 2009).

    An item's index is its gain times, for each count that it is a member of, the count's weight
    and a factor f. Below, x is the count so far, L and U its bounds, n the test's length and m the
    number of items given. A factor of 0 is taken as 1e-6, so that items can always be ranked.
    Beyond the papers, a sum or mean gives the factor exp(-weight * projected deviation). No solver
    is used, so a test can miss a rule.

    Parameters
    ----------
    setting
        The blueprint, criterion and lengths of the design.
    form
        ``"one-phase"`` (after Cheng, Chang, Douglas and Guo, 2009): f = (U - x) / U. While x < L,
        every item outside the count gets the factor ((n - L) - (m - x)) / (n - L).

        ``"two-phase"`` (Cheng, Chang and Yi, 2007): f = (L - x) / L until all lower bounds are
        met, and then (U - x) / U.

        ``"multidimensional"`` (after Yao, 2013): f = 1 + (L - x) / L while x < L, and then
        1 - (x / U)**2. With a target error, each dimension has the need
        max(1 - (target / error)**2, 0) + 0.01, and an item's gain is multiplied by the root of the
        summed squared needs of those that it loads on (after Su and Huang, 2015).
    """

    def __init__(self, setting: Setting, *, form: str = "one-phase") -> None:
        super().__init__(setting)
        self._form = _FORMS.index(form)
        self._target_se = setting.target_se if form == "multidimensional" else None
        self._loads = setting.blueprint.bank.items.slopes != 0

    def priorities(self, standing: Standing, quotas: Quotas, options: Options) -> Floats:
        """The logarithm of the index, less a constant."""
        if self._target_se is not None:
            needs = np.maximum(1 - (self._target_se / standing.estimate.se) ** 2, 0) + 0.01
            # A product would count against items that load on several dimensions.
            options = options._replace(gains=options.gains * np.sqrt(self._loads @ needs**2))
        return _priorities(quotas, options, self._form)


@kernel
def _priorities(quotas: Quotas, options: Options, form: int) -> Floats:
    now = project(quotas, options)
    logs = _one_phase(now) if form == 0 else _two_phase(now) if form == 1 else _yao(now)
    priority = content_terms(quotas, now, options.among, logs, 1.0)
    for i in range(len(options.gains)):
        if options.among[i]:
            priority[i] += math.log(options.gains[i] + 1e-300)
    return priority


@allocating
def _one_phase(now: Projection) -> Floats:
    """To divide the members by the others' factor ranks items as multiplying the others does."""
    logs = np.zeros(len(now.total))
    for row in range(len(logs)):
        total, lower, other = now.total[row], now.lower[row], 1.0
        if total < lower:
            spare = now.most[row] + 1 - (lower - total)
            other = spare / max(now.capacity[row] + 1 - lower, 1.0)
        logs[row] = _log(now.weight[row] * (1 - _used(now, row))) - _log(other)
    return logs


@allocating
def _two_phase(now: Projection) -> Floats:
    logs, first_phase = np.zeros(len(now.total)), False
    for row in range(len(logs)):
        first_phase |= now.is_count[row] > 0 and now.total[row] < now.lower[row]
    for row in range(len(logs)):
        factor = 1 - _used(now, row)
        if first_phase:
            factor = (
                1 - now.total[row] / now.lower[row] if now.lower[row] > 0 else math.ceil(factor)
            )
        logs[row] = _log(now.weight[row] * factor)
    return logs


@allocating
def _yao(now: Projection) -> Floats:
    logs = np.zeros(len(now.total))
    for row in range(len(logs)):
        short = now.total[row] < now.lower[row]
        factor = 2 - now.total[row] / now.lower[row] if short else 1 - _used(now, row) ** 2
        logs[row] = _log(now.weight[row] * factor)
    return logs


@inlined
def _used(now: Projection, row: int) -> float:
    """The share of the upper bound, or of the slots that could hold a member, already taken."""
    upper = min(now.upper[row], max(now.capacity[row], now.total[row]) + 1)
    return float(now.total[row] / upper) if upper > 0 else 1.0


@inlined
def _log(factor: float) -> float:
    return math.log(max(factor, _LEAST_FACTOR))
