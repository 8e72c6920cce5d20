"""Runs batches here or on worker processes. Results do not depend on which."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from shadowcat.delivery.stepper import Stepper
from shadowcat.exposure.control import BATCH, Control, Ledger
from shadowcat.exposure.methods import SympsonHetter, Visits
from shadowcat.formats.people import People
from shadowcat.simulation.batch import Batch, Record, run_batch
from shadowcat.simulation.cohort import ALLOTMENT, gather, scores_of, stream
from shadowcat_solvers.compiled import Floats

Execute = Callable[[Iterable[Batch]], Iterable[tuple[Record, Visits | None]]]
Advance = Callable[[int], None]

_ITEMS_PER_BATCH = 3000
_CALIBRATION_SEED = 2**63  # Apart from any study's, so that its examinees are others.
_steppers: dict[uuid.UUID, Stepper] = {}  # In a worker, the one for the run under way.


def run(
    stepper: Stepper,
    people: People,
    seed: int,
    workers: int,
    chances: Floats | None,
    advance: Advance,
) -> Record:
    method, parts = stepper.design.exposure_method(stepper.lengths[-1], chances), []
    with _executor(stepper, workers) as execute:
        if method is None:
            records = _independent(stepper, people, seed, execute)
        else:
            records = (
                record for record, _ in _controlled(Control(method), people, seed, workers, execute)
            )
        for record in records:
            parts.append(record)
            advance(len(record.lengths))
    return Record.joined(parts)


def calibrate(stepper: Stepper, workers: int, advance: Advance) -> Floats:
    """Sympson-Hetter parameters for the design's population."""
    design, method = stepper.design, stepper.design.exposure_method(stepper.lengths[-1], None)
    assert isinstance(method, SympsonHetter)
    normal = gather(design, design.settings.exposure.calibration, _CALIBRATION_SEED, None, None)
    control = Control(method, backstop=False)
    with _executor(stepper, workers) as execute:
        for record, ledger in _controlled(control, normal, _CALIBRATION_SEED, workers, execute):
            advance(len(record.lengths))
            memory = ledger.memory
    return method.chances(memory).round(6)


def _independent(stepper: Stepper, people: People, seed: int, execute: Execute) -> Iterator[Record]:
    total = len(people.labels)
    # Enough batches to keep a progress bar moving and the workers evenly loaded.
    size = max(1, min(total // 20, _ITEMS_PER_BATCH // stepper.design.blueprint.lengths.start))
    batches = (
        Batch(people.take(np.arange(first, min(first + size, total))), first, seed)
        for first in range(0, total, size)
    )
    return (record for record, _ in execute(batches))


def _controlled(
    control: Control, people: People, seed: int, workers: int, execute: Execute
) -> Iterator[tuple[Record, Ledger]]:
    """The ledger changes after every so many examinees, however they are shared among workers."""
    ledger, total = control.blank(), len(people.labels)
    for first in range(0, total, BATCH):
        size = min(BATCH, total - first)
        allotted = control.allotment(ledger, size, stream(seed, ALLOTMENT, first))
        batches = [
            Batch(
                people.take(first + rows),
                first + int(rows[0]),
                seed,
                control,
                ledger,
                allotted[rows],
            )
            for rows in np.array_split(np.arange(size), min(workers, size))
        ]
        records, visits = zip(*execute(batches), strict=True)
        ledger = control.update(ledger, Visits(*map(np.concatenate, zip(*visits, strict=True))))
        yield Record.joined(list(records)), ledger


@contextmanager
def _executor(stepper: Stepper, workers: int) -> Iterator[Execute]:
    if workers == 1:
        warm_up(stepper)
        yield lambda batches: (run_batch(stepper, batch) for batch in batches)
        return
    import cloudpickle  # Unlike pickle, it can send parts that a script or notebook defines.
    from joblib import Parallel, delayed

    key, design = uuid.uuid4(), cloudpickle.dumps(stepper.design)
    with Parallel(workers, return_as="generator", max_nbytes=None, batch_size=1) as parallel:
        yield lambda batches: parallel(delayed(_in_worker)(key, design, batch) for batch in batches)


def _in_worker(key: uuid.UUID, design: bytes, batch: Batch) -> tuple[Record, Visits | None]:
    """The parent sends the design as bytes, so that only the first batch pays to rebuild it."""
    if key not in _steppers:
        _steppers.clear()
        _steppers[key] = Stepper(pickle.loads(design))
        warm_up(_steppers[key])
    return run_batch(_steppers[key], batch)


def warm_up(stepper: Stepper) -> None:
    """Load each kernel before the clock starts, so that no method is charged for start-up."""
    scores_of(gather(stepper.design, 1, 0, None, None), 0, 0, 0)
    state = stepper.start()
    stepper.final(stepper.answer(state, 0) if state.choice else state)
