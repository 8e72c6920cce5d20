"""The outcome of a live test."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from shadowcat.blueprint.audit import EARLIER, SPLIT
from shadowcat.delivery.state import State
from shadowcat.delivery.timing import TimeUsed
from shadowcat.design.preparation import PreparedDesign
from shadowcat.formats.qti.results import results_xml
from shadowcat.live.saved import Header
from shadowcat_solvers.compiled import Floats


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of a live test.

    Attributes
    ----------
    estimate, se, covariance
        The final estimate of ability, its standard errors and their covariance. With no answer,
        they are the prior's.
    flagged
        Whether the likelihood has no maximum, so that the estimate is a convention.
    stop_reason
        Why the test ended.
    violations
        For each rule that the scored items break, by how much.
    responses
        The scores of the scored items, by id and in order. A replacement within a stage stands in
        the skipped item's place.
    omitted, skipped
        The ids of the items that were left blank, and of those that were skipped.
    field_test
        The scores of the field-test items.
    report
        A row of examinees.csv: the estimates, ``complete``, and any decisions and scale scores.
    label
        The examinee's.
    presented
        The id of every item, in the order of the responses.
    repeated
        The items of ``avoid`` that had to be given.
    seconds
        Under [timing], the time of each response that came within the limit.
    unreached
        The items that were scored 0 because the time ran out. They are the last of ``responses``.
    attributes
        The examinee's, as text.
    """

    estimate: Floats
    se: Floats
    covariance: Floats
    flagged: bool
    stop_reason: str
    violations: dict[str, float]
    responses: dict[str, int]
    omitted: list[str]
    skipped: list[str]
    field_test: dict[str, int]
    report: dict[str, Any]
    label: str
    presented: list[str]
    repeated: list[str]
    seconds: dict[str, float]
    unreached: list[str]
    attributes: dict[str, str]

    @property
    def valid(self) -> bool:
        """Whether the scored items meet every rule."""
        return not self.violations

    @classmethod
    def of(
        cls, prepared: PreparedDesign, state: State, omitted: Iterable[int], header: Header
    ) -> "Result":
        design = prepared.design
        final = prepared.stepper.final(state)
        items, scores = state.standing.responses
        ids, names = design.bank.ids, prepared.auditor.names
        tests, clock = [items, items[state.sequence.known :]], state.clock or TimeUsed()
        whole, own = prepared.auditor.judge(tests, [state.history()] * 2)[0].tolist()
        # Answers from before the start had no place in the order.
        sequence = {SPLIT, EARLIER, *(order.name for order in state.rules.blueprint.orders)}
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
            header.label,
            [ids[item] for item in state.sequence.presented()],
            [ids[item] for item in state.repeated()],
            {ids[item]: seconds for item, seconds in clock.seconds},
            [ids[item] for item in state.sequence.given[len(state.seen()) :]],
            dict(header.attributes or {}),
        )

    def outcomes(self) -> dict[str, Any]:
        return self.report | {"stop_reason": self.stop_reason, "valid": self.valid}

    def to_qti(self, version: str = "3.0", test: str = "test", when: datetime | None = None) -> str:
        """Write the result as a QTI results report.

        Parameters
        ----------
        version
            ``"2.1"``, ``"2.2"`` or ``"3.0"``.
        test
            The test's identifier in the report.
        when
            The report's time stamp; by default, now.

        Returns
        -------
        str
            The XML.

        Raises
        ------
        InputError
            If the version is another.
        """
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
