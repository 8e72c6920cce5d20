"""The range of ability that a set of items measures, on each dimension.

An item counts towards the dimension of its largest slope, as if that were its only one.
"""

import math

import numpy as np

from shadowcat.irt.curves import ALL_SCORES, D1, curves
from shadowcat.irt.items import PARTIAL_CREDIT, Items
from shadowcat_solvers.compiled import Floats, Ints, inlined, routine

_BEYOND_THRESHOLDS = 2.0  # In logits.
_GROWTH = 1.03


@inlined
def _main_loading(items: Items, i: int) -> tuple[int, float]:
    """The item's main dimension, and its discrimination with the sign of its slope there."""
    if items.slopes.shape[1] == 1:
        return 0, items.slopes[i, 0]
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
            threshold, margin = z / slope, _BEYOND_THRESHOLDS / abs(slope)
            low, high = min(low, threshold - margin), max(high, threshold + margin)
            steepest = max(steepest, abs(slope))
    return low, high, steepest


@routine
def furthest_maximum(
    items: Items, given: Ints, k: int, origin: float, least: float, table: Floats
) -> float:
    """A signed distance from ``origin`` on dimension k, past which no finite maximum lies.

    It is the first such among ``least`` and its enlargements by 3% at a time, found by doubling
    the number of enlargements and then bisecting.
    """
    too_few, stride, bracketed, side = -1, 1, False, math.copysign(1.0, least)
    while stride:
        theta = origin + least * _GROWTH ** (too_few + stride)
        if _has_maximum_beyond(items, given, k, theta, side, table):
            too_few += stride
        else:
            bracketed = True
        stride = stride // 2 if bracketed else stride * 2
    return least * _GROWTH ** (too_few + 1)


@inlined
def _has_maximum_beyond(
    items: Items, given: Ints, k: int, theta: float, side: float, table: Floats
) -> bool:
    """Whether some pattern has a finite maximum likelihood above (``side`` 1) or below ``theta``.

    The furthest one belongs to the pattern that is extreme but for the least step on one item.
    Asymptotes are left out: with them, a negligible peak can lie at any distance.
    """
    extreme, least_step = 0.0, np.inf  # The extreme pattern's gradient, and the least drop in it.
    for i in given:
        main, slope = _main_loading(items, i)
        if main != k:
            continue
        if items.form[i, 0] != PARTIAL_CREDIT:
            # Only the outermost threshold and the one before it matter.
            size, sign = items.form[i, 1], 1 if side * slope > 0 else -1
            outer, z, step = size - 1 if sign > 0 else 1, slope * theta, abs(slope)
            best = step / (1 + math.exp(sign * (z + items.intercepts[i, outer])))
            if size > 2:
                step /= 1 + math.exp(-sign * (z + items.intercepts[i, outer - sign]))
        else:
            curves(items, i, slope * theta, ALL_SCORES, table)
            best = second = -np.inf
            for score in range(items.form[i, 1]):
                gradient = side * slope * table[score, D1]
                if gradient != best:
                    best, second = max(best, gradient), max(second, min(best, gradient))
            step = best - second
        extreme, least_step = extreme + best, min(least_step, step)
        if extreme > least_step:
            return True
    return False
