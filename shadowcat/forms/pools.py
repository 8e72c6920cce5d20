"""Allocates the rest of a bank to pools that each hold a valid form already."""

import networkx as nx
import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Bundle, Total
from shadowcat.exposure.limits import exempt
from shadowcat_solvers.compiled import Bools, Floats, Ints

_MOST_QUOTAS = 300
_MOST_PARTNERS = 2000  # Looked at for each swap.
_PASSES = 4


def allocate(blueprint: Blueprint, forms: list[Ints], information: Floats, usable: Bools) -> Bools:
    """A mask of each pool's items, evened out in size, information and each quota's supply."""
    bank, n = blueprint.bank, len(blueprint.bank)
    unit = _units(blueprint)
    common = np.isin(unit, unit[exempt(blueprint)[:n]]) | ~bank.attributes.scored
    quotas = [
        c
        for c in blueprint.constraints
        if isinstance(c, Total) and c.allows_only is None and c.rule.of == "items"
    ]
    supplies = [np.bincount(c.members, minlength=n) * usable for c in quotas[:_MOST_QUOTAS]]
    groups = [1.0 * np.array([usable, ~usable]), information, np.array(supplies).reshape(-1, n)]
    # Each of the three counts the same, however many rows it has.
    shares = np.concatenate(
        [g / np.maximum(g.sum(1, keepdims=True), 1e-300) / np.sqrt(max(len(g), 1)) for g in groups]
    )
    sizes = np.zeros((unit.max() + 1, len(shares)))
    np.add.at(sizes, unit, shares.T * ~common[:, None])

    pool = np.full(len(sizes), -1)
    for k, form in enumerate(forms):
        pool[unit[form]] = k
    free = np.flatnonzero(pool < 0)
    totals = np.array([sizes[pool == k].sum(0) for k in range(len(forms))])
    for u in free[np.argsort(-(sizes[free] ** 2).sum(1), kind="stable")]:
        pool[u] = (totals @ sizes[u]).argmin()
        totals[pool[u]] += sizes[u]
    rng = np.random.default_rng(0)
    for u in np.tile(rng.permutation(free)[:_MOST_PARTNERS], _PASSES):
        others = rng.permutation(free)[:_MOST_PARTNERS]
        moves = sizes[others] - sizes[u]
        changes = (moves * (moves + totals[pool[u]] - totals[pool[others]])).sum(1)
        if changes[best := changes.argmin()] < -1e-15:
            totals[pool[u]] += moves[best]
            totals[pool[others[best]]] -= moves[best]
            pool[[u, others[best]]] = pool[[others[best], u]]
    found: Bools = (pool[unit] == np.arange(len(forms))[:, None]) | common
    for own, form in zip(found, forms, strict=True):
        own[form] = True
    return found


def _units(blueprint: Blueprint) -> Ints:
    """A number for each set of items that must stay together: passages, and all-or-none sets."""
    bank = blueprint.bank
    sets = nx.utils.UnionFind(range(len(blueprint.bank)))
    for items in bank.passage_items:
        sets.union(*items.tolist())
    for c in blueprint.constraints:
        if isinstance(c, Bundle) and not c.rule.soft:
            of_passages = np.flatnonzero(np.isin(bank.passage, c.members))
            sets.union(*(c.members if c.rule.of == "items" else of_passages).tolist())
    return np.unique([sets[item] for item in range(len(bank))], return_inverse=True)[1]
