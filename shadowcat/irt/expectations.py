"""Averages of an item's curves over a spread of abilities, which is a spread of its z alone."""

import math

import numpy as np

from shadowcat.irt.curves import P, curve_table, curves, weight
from shadowcat.irt.items import Items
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
    table, result = curve_table(items), np.zeros(len(centre))
    here, marginal, moment = (
        np.empty(table.shape[1]),
        np.empty(table.shape[1]),
        np.empty(table.shape[1]),
    )
    for i in range(len(result)):
        size, total = items.form[i, 1], 0.0
        curves(items, i, at[i], 0, size, table)
        for k in range(size):
            here[k], marginal[k], moment[k] = table[P, k], 0.0, 0.0
        for p in range(len(nodes)):
            w = weight(items, i, centre[i] + spread[i] * nodes[p], table)
            if kind == WEIGHT:
                total += mass[p] * w
                continue
            for k in range(size):
                share = mass[p] * table[P, k]
                marginal[k] += share
                moment[k] += share * nodes[p]
                if kind == DIVERGENCE:
                    total += mass[p] * here[k] * math.log(here[k] / table[P, k])
                elif kind == MUTUAL:
                    total += share * math.log(table[P, k])
        for k in range(size):
            if kind == EXPLAINED:
                total += moment[k] ** 2 / marginal[k]
            elif kind == MUTUAL:
                total -= marginal[k] * math.log(marginal[k])
        result[i] = max(total, 0.0)
    return result
