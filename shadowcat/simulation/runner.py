"""Cuts a study into batches. Results do not depend on who runs them."""

from collections.abc import Callable, Iterator

import numpy as np

from shadowcat.exposure.control import BATCH, Control, Ledger
from shadowcat.exposure.methods import SympsonHetter, Visits
from shadowcat.formats.people import People
from shadowcat.simulation.batch import Batch, Record, run_batch
from shadowcat.simulation.cohort import ALLOTMENT, gather, stream
from shadowcat.simulation.workers import Prepared, Workers
from shadowcat_solvers.compiled import Floats

# Called with a variant's name, its examinees just finished, and its examinees in all.
Progress = Callable[[str, int, int], None]
Advance = Callable[[int], None]

_ITEMS_PER_BATCH = 6000
_CALIBRATION_SEED = 2**63  # Apart from any study's, so that its examinees are others.


def advancing(progress: Progress | None, name: str, total: int) -> Advance:
    def advance(done: int) -> None:
        if progress is not None:
            progress(name, done, total)

    advance(0)
    return advance


def run(
    prepared: Prepared, everyone: Batch, workers: Workers, chances: Floats | None
) -> Iterator[Record]:
    method = prepared.design.exposure_method(prepared.stepper.lengths[-1], chances)
    if method is None:
        tasks = ((prepared, batch) for batch in batches(prepared, everyone))
        return (record for record, _ in workers.map(run_batch, tasks))
    return (record for record, _ in _controlled(prepared, Control(method), everyone, workers))


def calibrate(
    prepared: Prepared, workers: Workers, progress: Progress | None = None, name: str = ""
) -> Floats | None:
    """The design's Sympson-Hetter parameters, found for its population if it states none."""
    design, stated = prepared.design, prepared.design.settings.exposure
    if stated.method != "sympson-hetter" or design.chances is not None:
        return design.chances
    method = design.exposure_method(prepared.stepper.lengths[-1], None)
    assert isinstance(method, SympsonHetter)
    normal = Batch(
        gather(design, stated.calibration, _CALIBRATION_SEED, None, None), 0, _CALIBRATION_SEED
    )
    advance = advancing(progress, f"{name} (calibrating)", stated.calibration)
    for record, ledger in _controlled(prepared, Control(method, backstop=False), normal, workers):
        advance(len(record.lengths))
        memory = ledger.memory
    return method.chances(memory).round(6)


def batches(prepared: Prepared, everyone: Batch) -> Iterator[Batch]:
    """Enough to keep a progress bar moving and the workers evenly loaded."""
    total = len(everyone.people.labels)
    size = max(1, min(total // 20, _ITEMS_PER_BATCH // prepared.stepper.lengths[-1]))
    for first in range(0, total, size):
        people = everyone.people.take(np.arange(first, min(first + size, total)))
        yield everyone._replace(people=people, first=first)


def _controlled(
    prepared: Prepared, control: Control, everyone: Batch, workers: Workers
) -> Iterator[tuple[Record, Ledger]]:
    """The ledger changes after every so many examinees, however they are shared among workers."""
    people: People = everyone.people
    ledger, total = control.blank(), len(people.labels)
    for first in range(0, total, BATCH):
        size = min(BATCH, total - first)
        allotted = control.allotment(ledger, size, stream(everyone.seed, ALLOTMENT, first))
        shared = everyone._replace(control=control, ledger=ledger)
        parts = (
            shared._replace(
                people=people.take(first + rows),
                first=first + int(rows[0]),
                allotted=allotted[rows],
            )
            for rows in np.array_split(np.arange(size), min(workers.count, size))
        )
        records, visits = zip(*workers.map(run_batch, [(prepared, p) for p in parts]), strict=True)
        ledger = control.update(ledger, Visits(*map(np.concatenate, zip(*visits, strict=True))))
        yield Record.joined(list(records)), ledger
