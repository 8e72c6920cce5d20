"""The rules of a fixed form, where those of the adaptive test vary with the examinee."""

import copy

from shadowcat.assembly.feasibility import FeasibilitySearch
from shadowcat.attributes import column_key
from shadowcat.blueprint.rules import Sum
from shadowcat.delivery.timing import Clock
from shadowcat.design.design import Design
from shadowcat.errors import warn
from shadowcat.settings import FormsSettings


def with_fixed_rules(design: Design, stated: FormsSettings) -> Design:
    """A copy with the rules of one kind of examinee, none of which lapses, and with the time limit.

    That kind has ``forms.attributes``, and otherwise the population's most common values.
    """
    shares = design.settings.population.attributes or {}
    attributes = {column_key(name): max(own, key=own.__getitem__) for name, own in shares.items()}
    attributes |= {column_key(name): value for name, value in (stated.attributes or {}).items()}
    blueprint = design.blueprint.in_force(design.examinee_rules.unmatched_by(attributes))
    timing, settings = design.timing, design.settings
    if timing is not None and timing.adapts and settings.timing is not None:
        budget = round(timing.left(Clock()).budget(blueprint.lengths.start), 1)
        timed = blueprint.plus([Sum(settings.timing.expected, max=budget, id="timing.limit")])
        if FeasibilitySearch(timed, settings.solver.nodes).find(settings.stop.length).point:
            blueprint = timed
        else:
            warn(f"no valid form has an expected time within {budget:g} s, so time is not planned")
    design = copy.copy(design)
    design.blueprint = blueprint
    return design
