"""Exposure control for hosts that keep their own state, and ask for one item at a time."""

import numpy as np

from shadowcat.bank.bank import Bank
from shadowcat.delivery.streams import ALLOTMENT, stream
from shadowcat.exposure.control import Allotment
from shadowcat.live.counts import Counts, DesignStore
from shadowcat_solvers.compiled import Ints


def allotment_after(given: Ints, bank: Bank, store: DesignStore, seed: int) -> Allotment:
    """What exposure control allows as the next item of a test that has these."""
    if (control := store.control) is None:
        return Allotment()
    counts, new = store.read(), int(not len(given))
    # Nothing is claimed ahead, so whoever has entered a passage may yet need any of its items.
    others = np.flatnonzero((bank.passage >= 0) & ~np.isin(bank.passage, bank.passage[given]))
    claims, uses = counts.claims.copy(), counts.uses
    claims[others] += np.maximum(uses[len(bank) + bank.passage[others]] - uses[others], 0)
    rng = stream(seed, ALLOTMENT, int(uses.sum()))
    closed = counts._replace(claims=claims).lots(control, new, rng) > 0
    closed |= counts.used_up(control, int(len(given) < 2))
    eligibility, steering = control.allot(counts.ledger.memory, None, rng)
    return Allotment(counts.with_reserve(control, eligibility, closed, new), steering)


def count_use(given: Ints, item: int, bank: Bank, store: DesignStore, longest: int) -> None:
    """Count that next item. A test is an examinee's once it asks for its second."""
    if store.control is None:
        return
    had, has = np.zeros((2, len(bank) + bank.passage_count), np.int64)
    had[bank.columns_of(given)] = has[bank.columns_of([*given, item])] = 1

    def counted(counts: Counts) -> Counts:
        if not len(given):
            return counts.plus(1, has, waiting=True)
        if len(given) == 1 and counts.waiting_claims[given[0]]:
            counts = counts.plus_waiting(-1, -had)
        elif len(given) == 1:  # The host chose the first item itself.
            counts = counts.plus(1, had)
        counts = counts.plus(0, has - had)
        # A host that chooses several first items is known only by the uses that it makes.
        uses = int((counts.uses - counts.waiting_claims)[: len(bank)].sum())
        return counts._replace(begun=max(counts.begun, counts.waiting + uses // longest))

    store.update(counted)
