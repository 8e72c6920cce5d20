"""What each rule matches, and whether any test meets them all."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from shadowcat.assembly.conflict import require_feasible
from shadowcat.blueprint.audit import Auditor
from shadowcat.delivery.design import Design
from shadowcat.errors import InfeasibleError


@dataclass(frozen=True)
class RuleMatch:
    id: str
    meaning: str
    of: str
    matches: int
    groups: int  # More than 1 where the rule applies to each value of a column.


@dataclass(frozen=True)
class Check:
    """``conflict`` lists rules that cannot all hold, and ``explanation`` says so in words."""

    feasible: bool
    conflict: list[str]
    explanation: str
    rules: list[RuleMatch]

    @classmethod
    def refused(cls, error: InfeasibleError, rules: list[RuleMatch]) -> "Check":
        return cls(False, error.conflict, str(error), rules)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def check(design: Design) -> Check:
    sizes: dict[str, list[int]] = {rule.id: [] for rule in design.blueprint.rules}
    for constraint in design.blueprint.constraints:
        sizes[constraint.rule.id].append(len(constraint.members))
    rules = [
        RuleMatch(rule.id, rule.describe(), rule.of, sum(sizes[rule.id]), len(sizes[rule.id]))
        for rule in design.blueprint.rules
    ]
    try:
        require_feasible(design.blueprint, design.settings.solver.nodes)
    except InfeasibleError as error:
        return Check.refused(error, rules)
    return Check(True, [], "The blueprint is feasible.", rules)


def audit(design: Design, test: Iterable[str | int]) -> dict[str, float]:
    """The rules that a test breaks, and by how much. ``test`` lists item ids in the order given."""
    auditor = Auditor(design.blueprint)
    (missed,) = auditor.misses([design.bank.places(test)])
    found = zip(auditor.names, missed.tolist(), strict=True)
    return {name: miss for name, miss in found if miss}
