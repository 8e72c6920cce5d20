"""Checks on what users' own parts return, so that a fault in one cannot spoil a test unseen."""

from numbers import Integral
from typing import Any

import numpy as np

from shadowcat.bank.bank import Bank
from shadowcat.errors import InputError
from shadowcat.exposure.offer import Offer
from shadowcat.irt.standing import Standing
from shadowcat.parts import name_of
from shadowcat.selection.method import Choice
from shadowcat_solvers.compiled import Floats, Ints


def built_in(part: object) -> bool:
    return type(part).__module__.startswith("shadowcat.")


class GuardedCriterion:
    """A user's criterion, whose gains are checked."""

    def __init__(self, criterion: Any, bank: Bank) -> None:
        self._criterion, self._size = criterion, len(bank)

    def gains(self, standing: Standing) -> Floats:
        return self._checked(self._criterion.gains(standing))

    def plan_gains(self, standing: Standing, planned: Ints) -> Floats | None:
        own = getattr(self._criterion, "plan_gains", None)
        gains = None if own is None else own(standing, planned)
        return None if gains is None else self._checked(gains)

    def _checked(self, returned: Any) -> Floats:
        gains = np.array(returned, float)
        if gains.shape != (self._size,) or not 0 <= gains.min() <= gains.max() < np.inf:
            raise InputError(
                f"the criterion {name_of(self._criterion)} must give {self._size} finite gains, "
                "one for each item and none negative"
            )
        return gains


class GuardedMethod:
    """A user's selection method, whose choices are checked."""

    def __init__(self, method: Any, bank: Bank) -> None:
        self._method, self._bank = method, bank

    def __getattr__(self, name: str) -> Any:
        return getattr(self._method, name)

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        return bool(self._method.may_stop(standing, last))

    def select(self, standing: Standing, offer: Offer, last: Choice | None) -> Choice | None:
        if (choice := self._method.select(standing, offer, last)) is None:
            return None
        pool = offer.pool
        if not isinstance(choice, Choice) or not isinstance(item := choice.item, Integral):
            fault = f"returned {choice!r}, not a Choice of an item's number"
        elif not 0 <= item < len(self._bank):
            fault = f"chose item number {item}, which the bank does not have"
        elif item in standing.responses.items:
            fault = f"chose {self._bank.ids[item]} a second time"
        elif not self._bank.attributes.scored[item] or not (pool is None or pool[item]):
            fault = f"chose {self._bank.ids[item]}, which is outside offer.pool or is not scored"
        else:
            return choice._replace(item=int(item))
        raise InputError(f"the method {name_of(self._method)} {fault}")
