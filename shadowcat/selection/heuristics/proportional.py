"""Proportional balancing of one attribute."""

from collections.abc import Mapping

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Total
from shadowcat.blueprint.rules import Count
from shadowcat.errors import InputError, suggestion
from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.base import Heuristic
from shadowcat.selection.heuristics.quotas import Options, Quotas
from shadowcat.selection.method import Setting
from shadowcat_solvers.compiled import Floats, Ints


class Proportional(Heuristic):
    """Balance the values of one attribute (Kingsbury and Zara, 1989).

    Of the value whose share of the items given is furthest below its target, the item with the
    largest gain is given. Other rules count only where an item is certain to break a hard one.

    Parameters
    ----------
    setting
        The blueprint, criterion and lengths of the design.
    attribute
        The one to balance. By default, the first run of quotas that divides the bank.
    shares
        Each value's target. By default, the middle of its quota.
    """

    def __init__(
        self,
        setting: Setting,
        *,
        attribute: str | None = None,
        shares: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(setting)
        groups, targets = balance_of(setting.blueprint, setting.lengths.start, attribute, shares)
        self._targets = np.append(targets, max(1 - targets.sum(), 0))  # Last, items of no value.
        self._group = np.full(len(setting.blueprint.bank), len(groups))
        for number, members in enumerate(groups):
            self._group[members] = number

    def priorities(self, standing: Standing, quotas: Quotas, options: Options) -> Floats:
        """The rank of the value's shortfall, then the gain."""
        given = options.given
        shares = np.bincount(self._group[given], minlength=len(self._targets)) / max(len(given), 1)
        ranks = np.unique((self._targets - shares).round(9), return_inverse=True)[1]
        gains = options.gains / (options.gains[options.among].max() or 1.0)
        return np.append(2 * ranks[self._group] + gains, np.zeros(len(options.used)))


def balance_of(
    blueprint: Blueprint, length: int, attribute: str | None, shares: Mapping[str, float] | None
) -> tuple[list[Ints], Floats]:
    """The groups of items, and their target shares: as stated, or the middle of their quotas."""
    quotas = [
        c
        for c in blueprint.constraints
        if isinstance(c, Total)
        and isinstance(c.rule, Count)
        and c.rule.of == "items"
        and c.lower > 0
    ]
    middles = {c.members.tobytes(): np.minimum(c.bounds(length), length).mean() for c in quotas}
    if attribute is None:
        if shares is not None:
            raise InputError("shares needs the attribute whose values it names")
        groups = _widest_partition(quotas, len(blueprint.bank))
        targets = np.array([middles[members.tobytes()] / length for members in groups])
        whole = sum(map(len, groups)) == len(blueprint.bank)
        return groups, targets / (targets.sum() if whole else max(targets.sum(), 1))
    values = blueprint.bank.attributes[attribute].groups()
    for value in (shares or {}).keys() - values.keys():
        raise InputError(f"no {attribute} is {value!r}{suggestion(value, values)}")
    if shares is None:
        shares = {
            value: middles.get(members.tobytes(), np.nan) for value, members in values.items()
        }
    targets = np.array([shares.get(value, 0) for value in values], float)
    if (open_ := np.isnan(targets)).any():  # Values without a quota share what is left.
        targets[open_] = max(length - np.nansum(targets), 0) / open_.sum()
    return list(values.values()), targets / (targets.sum() or 1)


def _widest_partition(quotas: list[Total], items: int) -> list[Ints]:
    """The first run of quotas with no item in common that covers as much of the bank as any."""
    best: list[Ints] = []
    for first in range(min(len(quotas), 200)):
        covered, groups = np.zeros(items, bool), []
        for quota in quotas[first:]:
            if covered[quota.members].any():
                break
            covered[quota.members] = True
            groups.append(quota.members)
        if len(groups) > 1 and sum(map(len, groups)) > sum(map(len, best)):
            best = groups
    return best
