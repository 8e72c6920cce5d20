"""What a selection method is given and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.exposure.offer import Offer
from shadowcat.irt.criteria import Criterion
from shadowcat.irt.standing import Standing
from shadowcat.sequence.panel import PanelSet
from shadowcat_solvers import Engine, Limits
from shadowcat_solvers.compiled import Floats, Ints


@dataclass(frozen=True, eq=False)
class Setting:
    """What a selection method is built from.

    Attributes
    ----------
    blueprint
        The rules, bound to the bank.
    criterion
        What gives each item its gain.
    lengths
        From the shortest length at which a stop rule may end a valid test, to the longest.
    example
        The items of one valid test of the first of those lengths.
    solver, limits
        The engine for 0-1 programs, and the gap and work that it is allowed.
    target_se
        The stop rule's largest standard error, if there is one.
    suffices
        A forecast of whether a test of these items would satisfy the stop rules; None where the
        shortest valid test can always be extended.
    segments_stop
        Whether any segment has a stop rule of its own.
    panels
        The design's multistage panels, if it names any.
    """

    blueprint: Blueprint
    criterion: Criterion
    lengths: range
    example: Ints
    solver: Engine
    limits: Limits
    target_se: Floats | None
    suffices: Callable[[Standing, Ints], bool] | None
    segments_stop: bool = False
    panels: PanelSet | None = None


class Choice(NamedTuple):
    """A selection method's answer for one item.

    Attributes
    ----------
    item
        The item's place in the bank.
    memo
        The method's own record, which is handed back in the next round.
    engine
        The solver that answered this round, if any did.
    planned
        The whole test that the method counts on giving, if it has a plan.
    valid
        False if the method knows that no valid test holds this item and those given.
    stage
        This item and those that are handed out with it, in order.
    replaces
        For each of those that fills a vacancy, the skipped item in whose place it stands.
    gap
        If the solver stopped at its limit, how far the plan may be from the best; otherwise None.
    """

    item: int
    memo: Any = None
    engine: str | None = None
    planned: Sequence[int] | Ints = ()
    valid: bool = True
    stage: Sequence[int] = ()
    replaces: Mapping[int, int] = MappingProxyType({})
    gap: float | None = None


class Method(Protocol):
    """A way to choose items. It is built from a `Setting`, and serves all examinees at once."""

    def select(self, standing: Standing, offer: Offer, last: Choice | None) -> Choice | None:
        """Choose the next item.

        Parameters
        ----------
        standing
            The examinee's responses and estimates.
        offer
            The items that may be chosen, and those to do without.
        last
            The method's previous choice for this examinee, if there is one.

        Returns
        -------
        Choice or None
            None if no item can follow.
        """

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        """Say whether the items given make a whole test, so that a stop rule may end it.

        Parameters
        ----------
        standing
            The examinee's responses and estimates.
        last
            The choice of the last of those items.

        Returns
        -------
        bool
            True if the test may end here.
        """
