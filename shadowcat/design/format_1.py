"""A design as it was read when sessions were saved in format 1.

Shares were rounded outward, and of several orders on one level only the last held. A test that
began under those rules is finished and judged under them.
"""

import copy
import math
from dataclasses import dataclass, replace
from fractions import Fraction

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Total
from shadowcat.design.design import Design
from shadowcat.design.fingerprint import fingerprint_of

_STEERING_WEIGHT = 1e3  # Far above an item's information.


@dataclass(frozen=True, eq=False)
class _OutwardShare(Total):
    def bounds(self, length: int) -> tuple[float, float]:
        lower, upper = self.lower, self.upper
        low = math.floor(lower * length) if isinstance(lower, Fraction) else lower
        return low, math.ceil(upper * length) if isinstance(upper, Fraction) else upper


def format_1_design(design: Design) -> Design:
    """A copy with those rules and their fingerprint; the design itself if they are its own."""
    blueprint, stated = design.blueprint, design.settings
    if blueprint.conditional or stated.segments or stated.timing:  # Format 1 had none of these.
        return design
    last = {order.rule.of: order for order in blueprint.orders}
    dropped = [order for order in blueprint.orders if order is not last[order.rule.of]]
    if not dropped and not _shares(blueprint):
        return design
    ordered = replace(
        blueprint,
        rules=tuple(r for r in blueprint.rules if all(r is not order.rule for order in dropped)),
        constraints=tuple(c for c in blueprint.constraints if c not in dropped),
    )
    outward = {
        c: _OutwardShare(c.name, c.rule, c.members, c.amounts, c.lower, c.upper)
        for c in _shares(blueprint)
    }
    earlier = copy.copy(design)
    vars(earlier).pop("_shortest", None)
    earlier.fingerprint = fingerprint_of(design, ordered)
    earlier.blueprint = replace(
        ordered,
        constraints=tuple(outward.get(c, c) for c in ordered.constraints),  # type: ignore[call-overload]
    )
    return earlier


def steered_inward(blueprint: Blueprint) -> Blueprint:
    """With today's shares as soft rules, so that a test meets them too wherever it still can."""
    soft = [
        Total(c.name, replace(c.rule, soft=True, weight=_STEERING_WEIGHT), *own)
        for c in blueprint.constraints
        if isinstance(c, _OutwardShare) and not c.rule.soft
        for own in [(c.members, c.amounts, c.lower, c.upper)]
    ]
    return replace(blueprint, constraints=(*blueprint.constraints, *soft)) if soft else blueprint


def _shares(blueprint: Blueprint) -> list[Total]:
    return [c for c in blueprint.constraints if isinstance(c, Total) and c.has_share]
