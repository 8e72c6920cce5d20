"""The range of ability that a set of items measures, on each dimension.

An item counts towards the dimension of its largest slope, as if that were its only one.
"""

import math

import numpy as np

from shadowcat.irt.curves import SLOPE, curves
from shadowcat.irt.items import DICHOTOMOUS, PARTIAL_CREDIT, Items
from shadowcat_solvers.compiled import Floats, Ints, inlined, routine

_BEYOND_THRESHOLDS = 2.0  # In logits.


@inlined
def _main_loading(items: Items, i: int) -> tuple[int, float]:
    """The item's main dimension, and its discrimination with the sign of its slope there."""
    main, square = 0, 0.0
    for k in range(items.slopes.shape[1]):
        square += items.slopes[i, k] ** 2
        if abs(items.slopes[i, k]) > abs(items.slopes[i, main]):
            main = k
    return main, math.copysign(math.sqrt(square), items.slopes[i, main])


@routine
def threshold_range(items: Items, given: Ints, k: int) -> tuple[float, float, float]:
    """Abilities below and above all thresholds on dimension ``k``, and the steepest slope there.

    The slope is 0 if no item belongs to the dimension.
    """
    low, high, steepest = np.inf, -np.inf, 0.0
    for i in given:
        main, slope = _main_loading(items, i)
        for score in range(1, items.form[i, 1] if main == k else 0):
            z = -items.intercepts[i, score]
            if items.form[i, 0] == PARTIAL_CREDIT:
                # Nominal categories that are nearly alike cross far away, and measure nothing.
                gap = items.scoring[i, score] - items.scoring[i, score - 1]
                z = (z + items.intercepts[i, score - 1]) * gap / max(gap * gap, 1.0)
            low = min(low, z / slope - _BEYOND_THRESHOLDS / abs(slope))
            high = max(high, z / slope + _BEYOND_THRESHOLDS / abs(slope))
            steepest = max(steepest, abs(slope))
    return low, high, steepest


@routine
def has_maximum_beyond(
    items: Items, given: Ints, k: int, theta: float, side: float, table: Floats
) -> bool:
    """Whether some pattern has a finite maximum likelihood above (``side`` 1) or below ``theta``.

    The furthest one belongs to the pattern that is extreme but for the least step on one item.
    Asymptotes are left out: with them, a negligible peak can lie at any distance.
    """
    extreme, least_step = 0.0, np.inf
    for i in given:
        main, slope = _main_loading(items, i)
        if main != k:
            continue
        if items.form[i, 0] == DICHOTOMOUS:
            p = 1 / (1 + math.exp(-slope * theta - items.intercepts[i, 1]))
            table[SLOPE, 0], table[SLOPE, 1] = -p, 1 - p
        else:
            curves(items, i, slope * theta, 0, items.form[i, 1], table)
        best = second = -np.inf
        for score in range(items.form[i, 1]):
            gradient = side * slope * table[SLOPE, score]
            if gradient != best:
                best, second = max(best, gradient), max(second, min(best, gradient))
        extreme, least_step = extreme + best, min(least_step, best - second)
    return bool(extreme > least_step)
