"""The outcome of a live test."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from shadowcat.blueprint.audit import SPLIT
from shadowcat.blueprint.constraints import Ordering
from shadowcat.delivery.state import State
from shadowcat.design.preparation import PreparedDesign
from shadowcat.formats.qti.results import results_xml
from shadowcat_solvers.compiled import Floats


@dataclass(frozen=True, eq=False)
class Result:
    """A finished live test."""

    estimate: Floats
    se: Floats
    covariance: Floats
    flagged: bool
    stop_reason: str
    violations: dict[str, float]  # By how much the test misses each rule that it breaks.
    responses: dict[str, int]  # The scored items, in order.
    omitted: list[str]
    skipped: list[str]
    field_test: dict[str, int]
    report: dict[str, Any]  # As in examinees.csv: estimates, decisions and scale scores.
    label: str
    presented: list[str]  # Every item, in order.
    repeated: list[str]  # The items of `avoid` that had to be given.

    @property
    def valid(self) -> bool:
        """Whether the scored items meet every rule."""
        return not self.violations

    @classmethod
    def of(
        cls, prepared: PreparedDesign, state: State, omitted: Iterable[int], label: str
    ) -> "Result":
        design = prepared.design
        final = prepared.stepper.final(state)
        items, scores = state.standing.responses
        ids, names = design.bank.ids, prepared.auditor.names
        whole, own = prepared.auditor.misses([items, items[state.sequence.known :]]).tolist()
        # Answers from before the start had no place in the order.
        sequence = {
            SPLIT,
            *(c.name for c in design.blueprint.constraints if isinstance(c, Ordering)),
        }
        misses = [own[k] if name in sequence else whole[k] for k, name in enumerate(names)]
        report = prepared.report([state], [final])
        return cls(
            final.theta.copy(),
            final.se,
            final.covariance.copy(),
            final.flagged,
            str(state.stop_reason),
            {name: miss for name, miss in zip(names, misses, strict=True) if miss},
            {ids[item]: score for item, score in zip(items.tolist(), scores.tolist(), strict=True)},
            [ids[item] for item in omitted],
            [ids[item] for item, _, score in state.sequence.unscored if score is None],
            {ids[item]: score for item, _, score in state.sequence.unscored if score is not None},
            {name: column.tolist()[0] for name, column in report.items()},
            label,
            [ids[item] for item in state.sequence.presented()],
            [ids[item] for item in state.repeated()],
        )

    def outcomes(self) -> dict[str, Any]:
        return self.report | {"stop_reason": self.stop_reason, "valid": self.valid}

    def to_qti(self, version: str = "3.0", test: str = "test", when: datetime | None = None) -> str:
        """A QTI results report, in the version 2.1, 2.2 or 3.0."""
        scores = self.responses | self.field_test
        report = self.outcomes()
        return results_xml(
            self.label, test, report, [(i, scores.get(i)) for i in self.presented], version, when
        )

    def __repr__(self) -> str:
        broken = f", breaks {', '.join(self.violations)}" if self.violations else ""
        return (
            f"<Result: estimate {self.estimate.round(3).tolist()}, se {self.se.round(3).tolist()}, "
            f"{len(self.responses)} items, {self.stop_reason}{broken}>"
        )
