"""Gives the test to a batch of examinees, and audits what they were given."""

import os
import time
from collections import Counter
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from shadowcat.delivery.reporting import Columns, estimate_columns
from shadowcat.delivery.state import State
from shadowcat.delivery.stepper import Stepper
from shadowcat.exposure.control import Control, Ledger
from shadowcat.exposure.limits import columns_of
from shadowcat.exposure.methods import Visits
from shadowcat.exposure.offer import AVOID, Offer
from shadowcat.formats.people import People
from shadowcat.irt.estimators import Estimate
from shadowcat.simulation.cohort import EXPOSURE, FIELD_TEST, scores_of, stream
from shadowcat_solvers.compiled import Floats, Ints


@dataclass(frozen=True, eq=False)
class Record:
    """What happened. Each array runs over responses or over examinees, so records can be joined."""

    items: Ints
    scores: Ints
    interim: Columns
    trials: Ints  # A row for each field-test item given: examinee, position, item and score.
    lengths: Ints
    report: Columns
    stop_reasons: list[str]
    violations: Ints
    misses: Floats  # [batch, tests that missed or total miss or largest, check]
    solves: list[Counter[str]]
    seconds: list[float]

    @classmethod
    def joined(cls, parts: list["Record"]) -> "Record":
        return cls(*(_join([getattr(part, f.name) for part in parts]) for f in fields(cls)))


def _join(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return {key: _join([value[key] for value in values]) for key in values[0]}
    if isinstance(values[0], list):
        return [entry for value in values for entry in value]
    return np.concatenate(values)


def cpu_seconds() -> float:
    """With finished child processes, since CBC is one."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class Batch(NamedTuple):
    people: People
    first: int  # The number of its first examinee in the whole study.
    seed: int
    control: Control | None = None
    ledger: Ledger | None = None
    allotted: Floats | None = None


def run_batch(stepper: Stepper, batch: Batch) -> tuple[Record, Visits | None]:
    began, solves = cpu_seconds(), Counter[str]()
    ends = [_sit(stepper, batch, row, solves) for row in range(len(batch.people.labels))]
    finals = [stepper.final(state) for state in ends]
    visits = None if batch.control is None else visits_of(stepper, batch.control, ends, finals)
    tests = [state.standing.responses.items for state in ends]
    missed = stepper.auditor.misses(tests)
    steps = [estimate for state in ends for estimate in state.standing.path[1:]]
    trials = [
        (batch.first + row, after + k + 1, item, score)
        for row, state in enumerate(ends)
        for k, (item, after, score) in enumerate(state.unscored)
    ]
    record = Record(
        np.concatenate(tests),
        np.concatenate([state.standing.responses.scores for state in ends]),
        estimate_columns(steps, stepper.design.dimensions),
        np.array(trials, np.int64).reshape(-1, 4),
        np.array([len(test) for test in tests]),
        stepper.design.reporter.columns([state.standing for state in ends], finals),
        [str(state.stop_reason) for state in ends],
        (missed > 0).sum(1),
        np.array([[(missed > 0).sum(0), missed.sum(0), missed.max(0)]]),
        [solves],
        [cpu_seconds() - began],
    )
    return record, visits


def visits_of(
    stepper: Stepper, control: Control, ends: list[State], finals: list[Estimate]
) -> Visits:
    ground = control.method.ground
    given, eligible = np.zeros((2, len(ends), len(ground.limits)), bool)
    for row, state in enumerate(ends):
        seen = np.array(state.presented()) if state.unscored else state.standing.responses.items
        given[row, columns_of(stepper.design.blueprint, seen)] = True
        eligible[row] = state.offer.barred is None or state.offer.barred == 0
    return Visits(given, eligible, np.array([ground.segments.shares(final) for final in finals]))


def _sit(stepper: Stepper, batch: Batch, row: int, solves: Counter[str]) -> State:
    design, people, number, offer = stepper.design, batch.people, batch.first + row, None
    scores = scores_of(people, row, number, batch.seed)
    if batch.control is not None:
        assert batch.ledger is not None and batch.allotted is not None
        rng = stream(batch.seed, EXPOSURE, number)
        offer = batch.control.offer(batch.ledger, batch.allotted[row], rng)
    if scores.min() < 0:
        offer = (offer or Offer())._replace(pool=scores >= 0)
    bank, trials = design.bank, None
    if people.pools is not None and people.pools[row] is not None:
        offer = (offer or Offer()).without(~people.pools[row])
    if people.avoids is not None and people.avoids[row] is not None:
        offer = (offer or Offer()).avoiding(people.avoids[row], bank.passage_count, AVOID)
    if design.field_test is not None:
        trials = design.field_test.deal(number, stream(batch.seed, FIELD_TEST, number))
    state = stepper.start(people.prior(row, design.prior), offer, trials)
    while (item := state.item) is not None:
        if state.trial is None and state.choice is not None and state.choice.engine:
            solves[state.choice.engine] += 1
        state = stepper.answer(state, scores.item(item))
    return state
