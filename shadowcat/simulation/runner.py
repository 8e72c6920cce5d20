"""Cuts a study into batches. Results do not depend on who runs them."""

from collections.abc import Callable, Iterator

import numpy as np

from shadowcat.exposure.control import BATCH, Control, Ledger
from shadowcat.exposure.methods import SympsonHetter, Visits
from shadowcat.formats.people import People
from shadowcat.simulation.backstop import Outcome, one_at_a_time, overshoots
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

    def outcomes(parts: list[Batch]) -> list[Outcome]:
        done = workers.map(run_batch, [(prepared, part) for part in parts])
        return [(record, visits) for record, visits in done if visits is not None]

    # A last few would bring too few new uses for their tests, so they join the batch before.
    firsts = range(0, max(total - BATCH, 0) + 1, BATCH)
    for first in firsts:
        size = total - first if first == firsts[-1] else BATCH
        allotted = control.allotment(ledger, size, stream(everyone.seed, ALLOTMENT, first))
        own = people.take(np.arange(first, first + size))
        batch = Batch(own, first, everyone.seed, everyone.as_text, control, ledger, allotted)
        parts = [
            batch._replace(
                people=own.take(rows), first=first + int(rows[0]), allotted=allotted[rows]
            )
            for rows in np.array_split(np.arange(size), min(workers.count, size))
        ]
        record, visits = _joined(outcomes(parts))
        if overshoots(batch, visits):
            again = one_at_a_time(prepared.stepper, batch, lambda alone: outcomes([alone])[0])
            # The first try was work too, and the time per item must show it.
            spent, (record, visits) = record.seconds, _joined(again)
            record.seconds.extend(spent)
        ledger = control.update(ledger, visits)
        yield record, ledger


def _joined(outcomes: list[Outcome]) -> Outcome:
    records, visits = zip(*outcomes, strict=True)
    return Record.joined(list(records)), Visits(*map(np.concatenate, zip(*visits, strict=True)))
