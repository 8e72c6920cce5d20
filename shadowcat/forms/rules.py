"""The rules of a fixed form, where those of the adaptive test vary with the examinee."""

import copy

import numpy as np

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.assembly.conflict import require_feasible
from shadowcat.assembly.feasibility import FeasibilitySearch
from shadowcat.attributes import column_key
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Length, Sum
from shadowcat.delivery.restrictions import restricted
from shadowcat.delivery.timing import TimeUsed
from shadowcat.design.design import Design
from shadowcat.design.kinds import strictest_kinds
from shadowcat.errors import InfeasibleError, InputError, suggestion, warn
from shadowcat.settings import AssemblySettings
from shadowcat_solvers.compiled import Bools


def kind_served(design: Design, stated: AssemblySettings) -> dict[str, str]:
    """The stated attributes, by `column_key`; and otherwise the population's most common values."""
    for name in stated.attributes or ():
        if column_key(name) not in (read := design.examinee_rules.names):
            raise InputError(f"no FOR condition reads {name}{suggestion(name, read.values())}")
    shares = design.settings.population.attributes or {}
    attributes = {column_key(name): max(own, key=own.__getitem__) for name, own in shares.items()}
    return attributes | {column_key(name): own for name, own in (stated.attributes or {}).items()}


def with_fixed_rules(design: Design, stated: AssemblySettings, *, pools: bool) -> Design:
    """A copy with the rules of one kind of examinee, none of which lapses, and with the time limit.

    Pools must serve every kind, so by default they are built around the one with the fewest items.
    """
    attributes = kind_served(design, stated)
    if pools and stated.attributes is None:
        each = [design.blueprint.in_force(kind.unmatched) for kind in strictest_kinds(design)]
        blueprint = min(each, key=lambda own: compile_blueprint(own).usable(own.bank).sum())
    else:
        blueprint = design.blueprint.in_force(design.examinee_rules.unmatched_by(attributes))
    timing, settings = design.timing, design.settings
    if timing is not None and timing.adapts and settings.timing is not None:
        budget = round(timing.left(TimeUsed()).budget(blueprint.lengths.start), 1)
        timed = blueprint.plus([Sum(settings.timing.expected, max=budget, id="timing.limit")])
        if FeasibilitySearch(timed, settings.solver.nodes).find(settings.stop.length).point:
            blueprint = timed
        else:
            warn(f"no valid form has an expected time within {budget:g} s, so time is not planned")
    design = copy.copy(design)
    design.blueprint = blueprint
    return design


def at_one_length(
    blueprint: Blueprint, length: int | None, nodes: int, key: str = "stop.length"
) -> Blueprint:
    """The blueprint at the length that this key states, or else the longest that is valid."""
    blueprint = blueprint.limited([])
    if length is not None:
        blueprint = blueprint.plus([Length(length, id=key)])
    search = require_feasible(blueprint, nodes)
    if len(blueprint.lengths) == 1:
        return blueprint
    longest = len(search.first_valid(reversed(blueprint.lengths)))
    return blueprint.plus([Length(longest, id="stop.length", origin="the longest valid length")])


def require_every_kind(design: Design, pools: Bools) -> None:
    """Refuse pools of which one, a row of this mask, leaves some kind of examinee no valid test."""
    for kind in strictest_kinds(design) if design.examinee_rules.names else ():
        blueprint = design.blueprint.in_force(kind.unmatched)
        for number, pool in enumerate(pools, 1):
            own = restricted(blueprint, {f"pool {number}": ~pool}, np.empty(0, np.int64))
            try:
                require_feasible(own, design.settings.solver.nodes)
            except InfeasibleError as error:
                raise InfeasibleError(
                    f"Pool {number} would have no valid test for examinees with {kind}. Ask for "
                    "fewer pools, or build them around that kind with forms.attributes.",
                    error.conflict,
                ) from None
