"""Why a blueprint is infeasible: rules that cannot all hold, none of which can be left out."""

from shadowcat.assembly.feasibility import Prober, timed_out
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Rule
from shadowcat.errors import InfeasibleError
from shadowcat_solvers import Stop


def require_feasible(blueprint: Blueprint, nodes: int) -> Prober:
    prober = Prober(blueprint, nodes)
    stop = prober.find().stop
    if stop is Stop.LIMIT:
        raise timed_out(nodes)
    if stop is Stop.INFEASIBLE:
        rules = conflict(blueprint, nodes)
        lines = [f"  {rule.place}: {rule.describe()}" for rule in rules]
        heading = "these rules cannot all hold" if len(rules) > 1 else "this rule cannot hold"
        raise InfeasibleError(
            "\n".join([f"The blueprint is infeasible: {heading} on this bank.", *lines]),
            [rule.id for rule in rules],
        )
    return prober


def conflict(blueprint: Blueprint, nodes: int) -> list[Rule]:
    """Junker's QuickXplain, which halves the suspects while a conflict remains."""

    def conflicts(rules: list[Rule]) -> bool:
        return Prober(blueprint.only(rules), nodes).find().stop is Stop.INFEASIBLE

    def narrow(kept: list[Rule], suspects: list[Rule], *, grew: bool) -> list[Rule]:
        if grew and conflicts(kept):
            return []
        if len(suspects) == 1:
            return suspects
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        from_second = narrow(kept + first, second, grew=True)
        return narrow(kept + from_second, first, grew=bool(from_second)) + from_second

    return narrow([], [rule for rule in blueprint.rules if not rule.soft], grew=False)
