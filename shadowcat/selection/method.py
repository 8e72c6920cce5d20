"""What a selection method is given and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.exposure.offer import Offer
from shadowcat.irt.criteria import Criterion
from shadowcat.irt.standing import Standing
from shadowcat_solvers import Engine, Limits
from shadowcat_solvers.compiled import Floats, Ints


@dataclass(frozen=True, eq=False)
class Setting:
    """What a method is built from."""

    blueprint: Blueprint
    criterion: Criterion
    lengths: range  # From the shortest valid length that a test may stop at, to the longest.
    example: Ints  # One valid test of the first of those lengths.
    solver: Engine
    limits: Limits
    target_se: Floats | None  # The stop rule's, if there is one.
    suffices: Callable[[Standing, Ints], bool] | None  # A forecast of the stop rules on a plan.


class Choice(NamedTuple):
    item: int
    memo: Any = None  # The method's own record, handed back in the next round.
    engine: str | None = None  # The engine that solved the round, if any did.
    planned: Sequence[int] | Ints = ()  # Items that the method counts on giving.
    valid: bool = True  # False if the method knows that no valid test is left.
    stage: Sequence[int] = ()  # This item and those that are handed out with it, in order.
    replaces: Mapping[int, int] = MappingProxyType({})  # The vacancy that each of those fills.


class Method(Protocol):
    def select(self, standing: Standing, offer: Offer, last: Choice | None) -> Choice | None:
        """The next item, or None if no item can follow."""

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        """Whether the items given make a whole test."""
