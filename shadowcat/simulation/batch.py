"""Gives the test to a batch of examinees, and audits what they were given."""

import os
import time
from collections import Counter
from dataclasses import dataclass, fields

import numpy as np

from shadowcat.delivery.stepper import State, Stepper
from shadowcat.formats.people import People
from shadowcat.simulation.cohort import scores_of
from shadowcat_solvers.compiled import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Record:
    """What happened. Each array runs over responses or over examinees, so records can be joined."""

    items: Ints
    scores: Ints
    interim: Floats  # [response, estimate or SE, dimension]
    lengths: Ints
    final: Floats
    flagged: Bools
    stop_reasons: list[str]
    violations: Ints
    misses: Floats  # [batch, tests that missed or total miss or largest, check]
    solves: list[Counter[str]]
    seconds: list[float]

    @classmethod
    def joined(cls, parts: list["Record"]) -> "Record":
        def join(name: str) -> object:
            values = [getattr(part, name) for part in parts]
            if isinstance(values[0], list):
                return [entry for value in values for entry in value]
            return np.concatenate(values)

        return cls(*(join(field.name) for field in fields(cls)))  # type: ignore[arg-type]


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
    size = stepper.design.bank.dimensions
    interim, final = (
        np.stack(
            [
                np.reshape([e.theta for e in estimates], (-1, size)),
                np.sqrt(
                    np.reshape([e.covariance for e in estimates], (-1, size, size)).diagonal(
                        0, 1, 2
                    )
                ),
            ],
            axis=1,
        )
        for estimates in (steps, finals)
    )
    return Record(
        np.concatenate(tests),
        np.concatenate([state.standing.responses.scores for state in ends]),
        interim,
        np.array([len(test) for test in tests]),
        final,
        np.array([estimate.flagged for estimate in finals]),
        [str(state.stop_reason) for state in ends],
        (missed > 0).sum(1),
        np.array([[(missed > 0).sum(0), missed.sum(0), missed.max(0)]]),
        [solves],
        [cpu_seconds() - began],
    )


def _sit(
    stepper: Stepper, people: People, row: int, number: int, seed: int, solves: Counter[str]
) -> State:
    design, prior = stepper.design, None
    scores = scores_of(people, row, number, design.bank, seed)
    if people.prior_means is not None:
        own = people.prior_means[row]
        prior = design.prior._replace(mean=np.where(np.isnan(own), design.prior.mean, own))
    state = stepper.start(prior, scores >= 0 if scores.min() < 0 else None)
    while (choice := state.choice) is not None:
        if choice.engine:
            solves[choice.engine] += 1
        state = stepper.answer(state, scores.item(choice.item))
    return state
