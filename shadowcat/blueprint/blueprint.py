"""A set of rules, bound to a bank."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shadowcat.bank.bank import Bank
from shadowcat.blueprint.base import Constraint, Rule
from shadowcat.blueprint.constraints import ExposureLimit, Ordering, PassageSizes
from shadowcat.blueprint.rules import Length, PerPassage
from shadowcat.errors import Faults, InputError, warn
from shadowcat.sequence.order import DeliveryOrder
from shadowcat_solvers.compiled import Floats, Ints


@dataclass(frozen=True, eq=False)
class Blueprint:
    """The rules of a test, with the constraints that they give on one bank.

    Attributes
    ----------
    bank, rules
        The bank, and the rules with their final ids.
    constraints
        What each single test must meet.
    exposure_limits
        What must hold over all examinees.
    """

    bank: Bank
    rules: tuple[Rule, ...]
    constraints: tuple[Constraint, ...]
    exposure_limits: tuple[ExposureLimit, ...] = ()

    @classmethod
    def bind(cls, bank: Bank, stated: Sequence[Rule]) -> "Blueprint":
        """Find each rule's constraints, and raise the faults of all the rules together."""
        rules, faults = _complete_rules(bank, stated), Faults()
        constraints: list[Constraint] = []
        for rule in rules:
            with faults.at(rule.place):
                constraints += rule.bind(bank)
        faults.raise_any()
        limits = [c for c in constraints if isinstance(c, ExposureLimit)]
        constraints = [c for c in constraints if not isinstance(c, ExposureLimit)]
        if not any(isinstance(rule, Length) for rule in rules):
            sources = [rule.origin.rpartition(", row")[0] for rule in stated if rule.origin]
            raise InputError(
                f"{sources[0]}: no row gives the test's length; add one with TYPE Number, WHAT "
                "Item and a blank CONDITION"
                if sources
                else "the rules need a Length"
            )
        return cls(bank, tuple(rules), tuple(constraints)).limited(limits)

    def limited(self, limits: Sequence[ExposureLimit]) -> "Blueprint":
        """A copy with these exposure limits."""
        return replace(self, exposure_limits=tuple(limits))

    def plus(self, rules: Sequence[Rule]) -> "Blueprint":
        """A copy with further rules."""
        added = [constraint for rule in rules for constraint in rule.bind(self.bank)]
        return replace(self, rules=(*self.rules, *rules), constraints=(*self.constraints, *added))

    def columns(self, constraint: Constraint) -> Ints:
        """The positions of a constraint's members, with the passages after the items."""
        return constraint.members + len(self.bank) * (constraint.rule.of == "passages")

    def only(self, rules: Collection[Rule]) -> "Blueprint":
        """A copy with only these rules, and no exposure limits."""
        kept = set(rules)
        constraints = tuple(c for c in self.constraints if c.rule in kept)
        return Blueprint(self.bank, tuple(r for r in self.rules if r in kept), constraints)

    @cached_property
    def lengths(self) -> range:
        """The lengths that the length rules allow."""
        stated = [(1, len(self.bank)), *(r.range for r in self.rules if isinstance(r, Length))]
        return range(int(max(low for low, _ in stated)), int(min(high for _, high in stated)) + 1)

    def passage_sizes(self, *, soft: bool = False) -> tuple[Floats, Floats]:
        """The fewest and the most items of each passage, by hard rules or also by soft ones."""
        most = np.array([len(items) for items in self.bank.passage_items], float)
        fewest = np.ones(len(most))
        for constraint in self.constraints:
            if isinstance(constraint, PassageSizes) and (soft or not constraint.rule.soft):
                fewest, most = np.fmax(fewest, constraint.lower), np.fmin(most, constraint.upper)
        return fewest, most

    @cached_property
    def orders(self) -> list[Ordering]:
        """The sort keys of a test, outermost first: those of passages, then those of items."""
        found = [c for c in self.constraints if isinstance(c, Ordering)]
        return sorted(found, key=lambda order: order.rule.of == "items")

    def keys_of(self, order: Ordering) -> Floats:
        """Each item's key in an order. In one of passages, items that stand alone come last."""
        if order.rule.of == "items":
            return order.keys
        return np.asarray(np.append(order.keys, np.inf)[self.bank.passage])

    @cached_property
    def order(self) -> DeliveryOrder:
        """What the passages and all of the orders together require of the order of delivery."""
        bank, keys = self.bank, list(map(self.keys_of, self.orders))
        return DeliveryOrder.of(bank.passage, bank.passage_count, keys, bank.attributes.scored)


def _complete_rules(bank: Bank, stated: Sequence[Rule]) -> list[Rule]:
    """Give the rules unique ids, and add one for the passages' columns LB and UB."""
    rules: dict[str, Rule] = {}
    for number, rule in enumerate(stated, 1):
        if not isinstance(rule, Rule):
            raise InputError(f"rule {number} is {rule!r}, not a rule such as Length or Count")
        id_ = rule.id or f"C{number}"
        while id_ in rules:
            id_ += f"#{number}"
        if rule.id and id_ != rule.id:
            warn(f"{rule.place}: an earlier rule has this id, so this one is reported as {id_}")
        rules[id_] = replace(rule, id=id_)
    kept = list(rules.values())
    lower, upper = (name if name in bank.passages else None for name in ("LB", "UB"))
    if (lower or upper) and not any(isinstance(rule, PerPassage) for rule in kept):
        source = bank.passages[lower or "UB"].source
        kept.append(PerPassage(min=lower, max=upper, id="passage sizes", origin=source))
    return kept
