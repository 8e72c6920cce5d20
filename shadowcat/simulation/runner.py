"""Runs batches here or on worker processes. Results do not depend on which."""

import uuid
from collections.abc import Callable, Iterable

import numpy as np

from shadowcat.delivery.design import Design
from shadowcat.delivery.stepper import Stepper
from shadowcat.formats.people import People
from shadowcat.simulation.batch import Record, run_batch
from shadowcat.simulation.cohort import scores_of

_ITEMS_PER_BATCH = 3000
_steppers: dict[uuid.UUID, Stepper] = {}  # In a worker, the one for the run under way.


def run(
    stepper: Stepper, people: People, seed: int, workers: int, advance: Callable[[int], None]
) -> Record:
    total = len(people.labels)
    # Enough batches to keep a progress bar moving and the workers evenly loaded.
    size = max(1, min(total // 20, _ITEMS_PER_BATCH // stepper.design.blueprint.lengths.start))
    batches = (
        (people.take(np.arange(first, min(first + size, total))), first, seed)
        for first in range(0, total, size)
    )
    records: Iterable[Record]
    if workers == 1:
        _warm_up(stepper, people, seed)
        records = (run_batch(stepper, *batch) for batch in batches)
    else:
        from joblib import Parallel, delayed

        key = uuid.uuid4()
        tasks = (delayed(_in_worker)(key, stepper.design, *batch) for batch in batches)
        records = Parallel(workers, return_as="generator", max_nbytes=None)(tasks)
    parts = []
    for record in records:
        parts.append(record)
        advance(len(record.lengths))
    return Record.joined(parts)


def _in_worker(key: uuid.UUID, design: Design, people: People, first: int, seed: int) -> Record:
    if key not in _steppers:
        _steppers.clear()
        _steppers[key] = Stepper(design)
        _warm_up(_steppers[key], people, seed)
    return run_batch(_steppers[key], people, first, seed)


def _warm_up(stepper: Stepper, people: People, seed: int) -> None:
    """Load each kernel before the clock starts, so that no method is charged for start-up."""
    scores_of(people, 0, 0, stepper.design.bank, seed)
    state = stepper.start()
    stepper.final(stepper.answer(state, 0) if state.choice else state)
