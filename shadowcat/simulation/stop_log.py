"""Logs of whole tests, and where a stop rule would have cut them.

Unless its length is forecast, a test takes the same path whatever its stop rules are, since each
plan has the shortest valid length. So cutting is exact even under content rules.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shadowcat.design.design import Design
from shadowcat.design.preparation import PreparedDesign
from shadowcat.simulation.batch import Batch, states_of
from shadowcat.stopping import rules as stop_rules
from shadowcat_solvers.compiled import Bools, Floats, Ints

# Each rule's key under [stop], and its class.
RULES: dict[str, tuple[str, Any]] = {
    "fixed": ("length", None),
    "se": ("max_information_se", stop_rules.InformationError),
    "reported_se": ("max_se", stop_rules.StandardError),
    "variance": ("max_variance", stop_rules.Variance),
    "variance_of_variances": ("max_variance_of_variances", stop_rules.VarianceOfVariances),
    "information": ("min_information", stop_rules.Information),
    "change": ("min_change", stop_rules.Change),
    "reduction": ("min_variance_reduction", stop_rules.VarianceReduction),
}


def rule_of(design: Design, name: str, threshold: float) -> Any:
    """The stop rule of this name in `RULES`, at this threshold."""
    steps = design.settings.stop.change_steps
    own = {"change_steps": steps} if name == "change" and steps else {}
    return RULES[name][1](design.bank.items, threshold, **own)


class Outcome(NamedTuple):
    """Under one stop rule and threshold: each test's length, final estimate and validity."""

    lengths: Ints
    estimates: Floats
    valid: Bools


class StopLog(NamedTuple):
    """The stop rules' statistics along tests that were run to their longest length.

    The arrays run by examinee and by length, from 0 up, and are filled in only where a test could
    end.
    """

    ends: Ints  # The length of each whole test.
    may_stop: Bools
    estimates: Floats  # The final estimate, had the test ended there.
    statistics: Floats  # For each rule, in the order asked for. For `fixed`, minus the length.
    valid: Bools  # Whether it would have met every rule.

    def take(self, rows: Bools) -> "StopLog":
        return StopLog._make(array[rows] for array in self)

    def fires(self, rule: int, threshold: float) -> Bools:
        """Where this rule's statistic has reached the threshold."""
        return self.statistics[:, :, rule] <= threshold

    def cut(self, fires: Bools) -> Outcome:
        """The outcome if each test ends at the first length where it may, and a rule fires."""
        fires = fires & self.may_stop
        lengths = np.where(fires.any(1), fires.argmax(1), self.ends)
        there = np.arange(len(lengths)), lengths
        return Outcome(lengths, self.estimates[there], self.valid[there])

    def thresholds(self, rule: int) -> list[float]:
        """The statistic's median at each length, rounded so that it can be typed into a design."""
        columns = zip(self.statistics[:, :, rule].T, self.may_stop.T, strict=True)
        medians = [np.median(column[allowed]) for column, allowed in columns if allowed.any()]
        return sorted({float(f"{m:.4g}") for m in medians if np.isfinite(m) and m}, reverse=True)


def log_batch(prepared: PreparedDesign, task: tuple[Batch, Sequence[str], int, bool]) -> StopLog:
    """Run a batch's tests to their end, and log the stop rules' statistics.

    The task is the batch, the rules' names, the longest length, and whether to log even where a
    test could not end. A log of that kind serves only to choose thresholds.
    """
    batch, names, longest, everywhere = task
    design, stepper = prepared.design, prepared.stepper
    shape = (batch.size, longest + 1)
    rules = [None if name == "fixed" else rule_of(design, name, 1.0) for name in names]
    log = StopLog(
        np.zeros(shape[0], np.int64),
        np.zeros(shape, bool),
        np.full((*shape, design.bank.dimensions), np.nan),
        np.full((*shape, len(rules)), np.inf),
        np.zeros(shape, bool),
    )
    for row, examinee, scores in batch.rows(design):
        last, whole = None, {}
        for state in states_of(prepared, batch, row, examinee, scores):
            length = len(state.standing.responses.items)
            if everywhere:
                asked = length >= state.rules.lengths.start
            else:
                asked = last is not None and stepper.may_stop(
                    state, last, state.rules.blueprint.lengths
                )
            if asked or state.item is None:
                progress = stepper.progress(state)
                log.estimates[row, length], log.ends[row] = progress.final.theta, length
                whole[length] = state
            if asked:
                log.may_stop[row, length] = True
                log.statistics[row, length] = [
                    -length if r is None else r.statistic(progress) for r in rules
                ]
            last = state.choice if state.field_test_item is None else None
        log.valid[row, list(whole)] = ~prepared.judge(list(whole.values()))[0].any(1)
    return log
