"""Averages of an item's curves over a spread of abilities, which is a spread of its z alone."""

import math

import numpy as np

from shadowcat.irt.curves import ALL_SCORES, P, Z, curve_table, curves, curves_at_points, weight
from shadowcat.irt.elementary import log
from shadowcat.irt.items import DICHOTOMOUS, Items
from shadowcat_solvers.compiled import Floats, kernel

WEIGHT, DIVERGENCE, EXPLAINED, MUTUAL = range(4)


@kernel
def expectations(
    items: Items, kind: int, at: Floats, centre: Floats, spread: Floats, nodes: Floats, mass: Floats
) -> Floats:
    """Item i's z is ``centre[i] + spread[i] * node``, with the nodes' masses.

    WEIGHT is the mean information weight, and DIVERGENCE the mean Kullback-Leibler divergence from
    the curves at ``at[i]``. For nodes of mean 0 and variance 1, EXPLAINED is the share of their
    variance that the score would remove, and MUTUAL the score's mutual information with them.
    """
    table, result, count = curve_table(items), np.zeros(len(centre)), len(nodes)
    chances = np.empty((len(table), count))
    z = chances[Z]
    for i in range(len(result)):
        size, total, middle, width = items.form[i, 1], 0.0, centre[i], spread[i]
        for p in range(count):
            z[p] = middle + width * nodes[p]
        if kind == WEIGHT and items.form[i, 0] != DICHOTOMOUS:
            for p in range(count):
                result[i] += mass[p] * weight(items, i, z[p], table)
            continue
        curves_at_points(items, i, ALL_SCORES, chances, count)
        if kind == WEIGHT:
            lower, upper = items.asymptotes[i, 0], items.asymptotes[i, 1]
            for p in range(count):
                wrong, right = chances[0, p], chances[1, p]
                rise = (right - lower) * (wrong - (1 - upper)) * (1 / (upper - lower))
                total += mass[p] * rise * rise / (wrong * right)
        elif kind == DIVERGENCE:
            curves(items, i, at[i], ALL_SCORES, table)
            for k in range(size):
                here, own = table[k, P], 0.0
                for p in range(count):
                    own -= mass[p] * log(chances[k, p] * (1 / here))
                total += here * own
        else:
            for k in range(size):
                marginal = moment = entropy = 0.0
                for p in range(count):
                    marginal += mass[p] * chances[k, p]
                    moment += mass[p] * chances[k, p] * nodes[p]
                for p in range(count if kind == MUTUAL else 0):
                    entropy -= mass[p] * chances[k, p] * log(chances[k, p])
                if kind == MUTUAL:
                    total += -entropy - marginal * math.log(marginal)
                else:
                    total += moment**2 / marginal
        result[i] = max(total, 0.0)
    return result
