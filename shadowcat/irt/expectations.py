"""Averages of an item's curves over a spread of abilities, which is a spread of its z alone."""

import math

import numpy as np

from shadowcat.irt.curves import P, along, curve_table, curves, weight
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
    table = curve_table(items)
    result = np.zeros(len(centre))
    count = len(nodes)
    z = np.empty(count)
    chances = np.empty((table.shape[1] + 1, count))
    for i in range(len(result)):
        size, total, middle, width = items.form[i, 1], 0.0, centre[i], spread[i]
        for p in range(count):
            z[p] = middle + width * nodes[p]
        if kind == WEIGHT and items.form[i, 0] != DICHOTOMOUS:
            for p in range(count):
                result[i] += mass[p] * weight(items, i, z[p], table)
            continue
        along(items, i, z, count, chances)
        if kind == WEIGHT:
            lower, upper = items.asymptotes[i, 0], items.asymptotes[i, 1]
            for p in range(count):
                rise = (
                    (chances[1, p] - lower) * (chances[0, p] - (1 - upper)) * (1 / (upper - lower))
                )
                total += mass[p] * rise * rise / (chances[0, p] * chances[1, p])
        elif kind == DIVERGENCE:
            curves(items, i, at[i], 0, size, table)
            for k in range(size):
                here, own = table[P, k], 0.0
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
                total += (
                    -entropy - marginal * math.log(marginal)
                    if kind == MUTUAL
                    else moment**2 / marginal
                )
        result[i] = max(total, 0.0)
    return result
