"""Why a blueprint is infeasible: rules that cannot all hold, none of which can be left out."""

from collections.abc import Callable, Mapping
from fractions import Fraction

import numpy as np

from shadowcat.assembly.feasibility import FeasibilitySearch, timed_out
from shadowcat.assembly.mend import mend
from shadowcat.assembly.smallest import smaller_conflict
from shadowcat.blueprint.base import Rule
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Total
from shadowcat.errors import InfeasibleError
from shadowcat_solvers import PRECISION, Stop


def require_feasible(blueprint: Blueprint, nodes: int) -> FeasibilitySearch:
    """The search for the blueprint's tests, once it has found one; or else raise the conflict."""
    search = FeasibilitySearch(blueprint, nodes)
    stop = search.find().stop
    if stop is Stop.LIMIT:
        raise timed_out(nodes)
    if stop is Stop.INFEASIBLE:
        rules, proven = conflict(blueprint, lambda part: FeasibilitySearch(part, nodes).find().stop)
        if smallest := smaller_conflict(blueprint, len(rules), nodes):
            rules, proven = smallest, True
        raise _explained(blueprint, {rule: rule.meaning for rule in rules}, proven, nodes)
    return search


def require_supply(blueprint: Blueprint, nodes: int) -> None:
    """Refuse a hard rule that the whole bank could not meet. That needs no search."""
    for c in blueprint.constraints:
        if isinstance(c, Total) and not c.rule.soft and not isinstance(c.lower, Fraction):
            supply = np.maximum(c.amounts, 0).sum()
            if supply * (1 + PRECISION) < c.lower:
                value = c.name.removeprefix(c.rule.id).replace(":", " for the value ", 1)
                words = f"{c.rule.meaning}, but the bank has only {supply:.13g}{value}"
                words += "; `shadowcat plan` finds the items to write"
                error = _explained(blueprint, {c.rule: words}, True, nodes)
                error.blueprint = blueprint
                raise error


def _explained(
    blueprint: Blueprint, rules: dict[Rule, str], proven: bool, nodes: int
) -> InfeasibleError:
    heading = "these rules cannot all hold" if len(rules) > 1 else "this rule cannot hold"
    lines = [f"The blueprint is infeasible: {heading} on this bank."]
    lines += conflict_lines(rules, proven=proven)
    if changes := mend(blueprint, nodes):
        lines += ["The least change found that mends it:", *(f"  {c.words}" for c in changes)]
    return InfeasibleError("\n".join(lines), [rule.id for rule in rules], changes)


def conflict_lines(rules: Mapping[Rule, str], *, proven: bool) -> list[str]:
    lines = [f"  {rule.place}: {words}" for rule, words in rules.items()]
    return lines if proven else [*lines, "Some searches timed out, so fewer may conflict too."]


def conflict(blueprint: Blueprint, search: Callable[[Blueprint], Stop]) -> tuple[list[Rule], bool]:
    """Rules that cannot all hold, and whether each is proven to be needed for that.

    This is Junker's QuickXplain, which halves the suspects while a conflict remains.
    """
    stops = set()

    def conflicts(rules: list[Rule]) -> bool:
        stops.add(stop := search(blueprint.only(rules)))
        return stop is Stop.INFEASIBLE

    def narrow(kept: list[Rule], suspects: list[Rule], *, grew: bool) -> list[Rule]:
        if grew and conflicts(kept):
            return []
        if len(suspects) == 1:
            return suspects
        first = suspects[: len(suspects) // 2]
        second = suspects[len(suspects) // 2 :]
        from_second = narrow(kept + first, second, grew=True)
        return narrow(kept + from_second, first, grew=bool(from_second)) + from_second

    found = narrow([], [rule for rule in blueprint.rules if not rule.soft], grew=False)
    return found, Stop.LIMIT not in stops
