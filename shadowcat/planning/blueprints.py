"""The blueprints that a design's tests follow, and whether they have valid tests."""

import copy
from typing import NamedTuple

from shadowcat.assembly.feasibility import FeasibilitySearch, timed_out
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Length
from shadowcat.design.design import Design
from shadowcat.design.preparation import setting_of
from shadowcat.settings import ExposureSettings
from shadowcat_solvers import Stop


class Tests(NamedTuple):
    """The search for a feasible design's tests, and their length if all have the same."""

    search: FeasibilitySearch
    length: int | None


def tests_of(design: Design) -> Tests:
    """It raises the conflict if no test is valid, but does not judge the exposure limits."""
    unlimited = copy.copy(design)
    unlimited.blueprint = design.blueprint.limited([])
    unlimited.settings = design.settings.model_copy(update={"exposure": ExposureSettings()})
    setting, search = setting_of(unlimited)
    return Tests(search, setting.lengths.start if len(setting.lengths) == 1 else None)


def capped(design: Design, blueprint: Blueprint) -> Blueprint:
    """The blueprint with no test longer than ``stop.length``."""
    longest = design.settings.stop.length
    return blueprint if longest is None else blueprint.plus([Length(max=longest, id="stop.length")])


def strictest(design: Design) -> list[Blueprint]:
    """The blueprints that must have a valid test, for every examinee to have one."""
    return [design.blueprint]


def has_test(design: Design, blueprint: Blueprint) -> bool:
    nodes = design.settings.solver.nodes
    stop = FeasibilitySearch(blueprint, nodes).find(design.settings.stop.length).stop
    if stop is Stop.LIMIT:
        raise timed_out(nodes)
    return stop is not Stop.INFEASIBLE
