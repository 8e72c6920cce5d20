"""Cuts a study into batches. Results do not depend on who runs them."""

from collections.abc import Iterator

import numpy as np

from shadowcat.delivery.streams import ALLOTMENT, stream
from shadowcat.exposure.control import BATCH, Control
from shadowcat.exposure.methods import Visits
from shadowcat.simulation.backstop import Outcome, one_at_a_time, overshoots
from shadowcat.simulation.batch import Batch, Record, run_batch
from shadowcat.simulation.people import People
from shadowcat.simulation.workers import Portable, Workers
from shadowcat_solvers.compiled import Floats

_ITEMS_PER_BATCH = 6000
_LAST_BATCHES = 3


def run(
    prepared: Portable, everyone: Batch, workers: Workers, chances: Floats | None
) -> Iterator[Record]:
    if (control := prepared.control(chances)) is not None:
        return _controlled(prepared, control, everyone, workers)
    tasks = ((prepared, batch) for batch in batches(prepared, everyone))
    return (record for record, _ in workers.map(run_batch, tasks))


def batches(prepared: Portable, everyone: Batch) -> Iterator[Batch]:
    """Enough to keep a progress bar moving and the workers evenly loaded."""
    total = len(everyone.people.labels)
    size = max(1, min(total // 20, _ITEMS_PER_BATCH // prepared.lengths[-1]))
    for first in range(0, total, size):
        people = everyone.people.take(np.arange(first, min(first + size, total)))
        yield everyone._replace(people=people, first=first)


def _controlled(
    prepared: Portable, control: Control, everyone: Batch, workers: Workers
) -> Iterator[Record]:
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
        allotted = control.turns(ledger, size, stream(everyone.seed, ALLOTMENT, first))
        own = people.take(np.arange(first, first + size))
        batch = Batch(own, first, everyone.seed, everyone.as_text, control, ledger, allotted)
        parts = [
            batch._replace(
                people=own.take(rows), first=first + int(rows[0]), allotted=allotted[rows]
            )
            for rows in np.array_split(np.arange(size), min(workers.count, size))
        ]
        record, visits = _joined(outcomes(parts))
        # Later batches make up for an earlier one, by their turns alone.
        if first in firsts[-_LAST_BATCHES:] and overshoots(batch, visits):
            again = one_at_a_time(prepared, batch, lambda alone: outcomes([alone])[0])
            # The first try was work too, and the time per item must show it.
            spent, (record, visits) = record.seconds, _joined(again)
            record.seconds.extend(spent)
        ledger = control.update(ledger, visits)
        yield record


def _joined(outcomes: list[Outcome]) -> Outcome:
    records, visits = zip(*outcomes, strict=True)
    return Record.joined(list(records)), Visits(*map(np.concatenate, zip(*visits, strict=True)))
