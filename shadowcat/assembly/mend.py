"""The least change of bounds that makes an infeasible blueprint feasible."""

import math
from dataclasses import dataclass

import numpy as np

from shadowcat.assembly.feasibility import Prober
from shadowcat.assembly.relaxing import least_change
from shadowcat.blueprint.audit import Auditor
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Average, Constraint, Ordering, PassageSizes, Total
from shadowcat.blueprint.rules import Count, Length, Mean, PerPassage, Rule, Sum
from shadowcat_solvers.compiled import Floats, Ints

_MOST_NODES = 2000  # A mend that is nearly the least is worth more than a long wait.


@dataclass(frozen=True)
class Change:
    """New bounds for a rule, where they must move. With neither, the rule must be switched off."""

    rule: str
    lower: float | None
    upper: float | None
    words: str


def mend(blueprint: Blueprint, nodes: int) -> list[Change]:
    """Finds the test that misses the rules least, and moves each bound to where that test lies."""
    test = Prober(least_change(blueprint), min(nodes, _MOST_NODES)).cheapest()
    if test is None:
        return []
    missed: dict[Rule, list[Constraint]] = {}
    for constraint, miss in zip(
        blueprint.constraints, Auditor(blueprint).misses([test])[0], strict=False
    ):
        if miss and not constraint.rule.soft:
            missed.setdefault(constraint.rule, []).append(constraint)
    changes = (_change(blueprint, rule, constraints, test) for rule, constraints in missed.items())
    return [change for change in changes if change]


def _change(
    blueprint: Blueprint, rule: Rule, missed: list[Constraint], test: Ints
) -> Change | None:
    if isinstance(missed[0], Ordering):
        return None  # The test can be given in order; it just has not been sorted.
    if not isinstance(rule, Length | Count | Sum | Mean | PerPassage):
        return Change(rule.id, None, None, f"{rule.place}: switch it off")
    reached, lower, upper = np.concatenate([_reached(blueprint, c, test) for c in missed], axis=1)
    new_lower = _rounded(reached[reached < lower].min(), -1) if (reached < lower).any() else None
    new_upper = _rounded(reached[reached > upper].max(), 1) if (reached > upper).any() else None
    moves = [
        f"{verb} its {side} bound to {bound:g}"
        for verb, side, bound in (("drop", "lower", new_lower), ("raise", "upper", new_upper))
        if bound is not None
    ]
    return Change(rule.id, new_lower, new_upper, f"{rule.place}: {' and '.join(moves)}")


def _reached(blueprint: Blueprint, constraint: Constraint, test: Ints) -> Floats:
    """Rows of the values that the test has, and of the bounds on them."""
    bank = blueprint.bank
    sizes = np.bincount(bank.passage[test] + 1, minlength=len(bank.passages) + 1)[1:]
    if isinstance(constraint, PassageSizes):
        return np.array([sizes, constraint.lower, constraint.upper])[:, sizes > 0]
    assert isinstance(constraint, Total | Average)
    chosen = test if constraint.rule.of == "items" else np.flatnonzero(sizes)
    amounts = constraint.amounts[np.isin(constraint.members, chosen)]
    if isinstance(constraint, Average):
        return np.array([[amounts.mean()], [constraint.lower], [constraint.upper]])
    return np.array([amounts.sum(), *constraint.bounds(len(test))])[:, None]


def _rounded(value: float, outwards: int) -> float:
    """To five figures, without cutting off the test that was found."""
    step = 10.0 ** (math.floor(math.log10(abs(value) or 1)) - 4)
    return float(f"{outwards * math.ceil(round(outwards * value / step, 6)) * step:.10g}")
