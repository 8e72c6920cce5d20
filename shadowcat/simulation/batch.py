"""Gives the test to a batch of examinees, and audits what they were given."""

import os
import time
from collections import Counter
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from shadowcat.delivery.reporting import Columns, estimate_columns
from shadowcat.delivery.stepper import State, Stepper
from shadowcat.formats.people import People
from shadowcat.simulation.cohort import scores_of
from shadowcat_solvers.compiled import Floats, Ints


@dataclass(frozen=True, eq=False)
class Record:
    """What happened. Each array runs over responses or over examinees, so records can be joined."""

    items: Ints
    scores: Ints
    interim: Columns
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


def run_batch(stepper: Stepper, people: People, first: int, seed: int) -> Record:
    """``first`` is the number of the batch's first examinee in the whole study."""
    began, solves = cpu_seconds(), Counter[str]()
    ends = [
        _sit(stepper, people, row, first + row, seed, solves) for row in range(len(people.labels))
    ]
    finals = [stepper.final(state) for state in ends]
    tests = [state.standing.responses.items for state in ends]
    missed = stepper.auditor.misses(tests)
    steps = [estimate for state in ends for estimate in state.standing.path[1:]]
    return Record(
        np.concatenate(tests),
        np.concatenate([state.standing.responses.scores for state in ends]),
        estimate_columns(steps, stepper.design.dimensions),
        np.array([len(test) for test in tests]),
        stepper.design.reporter.columns([state.standing for state in ends], finals),
        [str(state.stop_reason) for state in ends],
        (missed > 0).sum(1),
        np.array([[(missed > 0).sum(0), missed.sum(0), missed.max(0)]]),
        [solves],
        [cpu_seconds() - began],
    )


def _sit(
    stepper: Stepper, people: People, row: int, number: int, seed: int, solves: Counter[str]
) -> State:
    design = stepper.design
    scores = scores_of(people, row, number, design.bank, seed)
    state = stepper.start(
        people.prior(row, design.prior), scores >= 0 if scores.min() < 0 else None
    )
    while (choice := state.choice) is not None:
        if choice.engine:
            solves[choice.engine] += 1
        state = stepper.answer(state, scores.item(choice.item))
    return state
