"""Exposure control among live tests, which begin and end in any order."""

import secrets
from dataclasses import replace

import numpy as np

from shadowcat.delivery.state import State
from shadowcat.delivery.stepper import Stepper
from shadowcat.errors import InputError
from shadowcat.exposure.control import Control
from shadowcat.exposure.limits import columns_of
from shadowcat.exposure.offer import Offer
from shadowcat.live.saved import Header, pack, unpack
from shadowcat.live.store import Store, Usage
from shadowcat.simulation.batch import visits_of
from shadowcat.simulation.cohort import ALLOTMENT, EXPOSURE, stream
from shadowcat_solvers.compiled import Ints


class Counter:
    def __init__(
        self, stepper: Stepper, control: Control | None, store: Store, seed: int | None
    ) -> None:
        self._stepper, self._control, self.store, self._seed = stepper, control, store, seed

    def enrol(self, label: str) -> tuple[Header, Offer | None]:
        """Until it finishes, a session is taken to use all that is open to it.

        So the limits hold even when a whole class starts before anyone has finished.
        """
        seed, control = self._next_seed(), self._control
        header = Header(secrets.token_hex(12), label, seed)
        offer = None

        def begun(usage: Usage) -> Usage:
            nonlocal header, offer
            header = header._replace(number=(number := usage.begun))
            if control is None:
                return Usage(number + 1)
            ledger = usage.ledger or control.blank()
            if ledger.memory.shape != control.method.blank().shape:
                raise InputError("the store holds the counts of another design")
            claims = np.zeros_like(ledger.counts) if usage.claims is None else usage.claims
            rng = stream(seed, ALLOTMENT, number)
            allotted = control.live_allotment(ledger.counts + claims, number + 1, rng)
            offer = control.offer(ledger, allotted, stream(seed, EXPOSURE, number))
            claim = np.ones(len(claims), bool) if offer.barred is None else offer.barred == 0
            header = header._replace(memory=pack(ledger.memory), claim=pack(claim))
            return Usage(number + 1, ledger, claims + claim)

        self.store.update(begun)
        return header, offer

    def secure(self, header: Header, drawn: Offer | None, first: State) -> tuple[Header, State]:
        """Claim and open the barred items that the first plan could not do without.

        Otherwise nobody would learn of those uses until the test was over.
        """
        barred = first.offer.barred
        if drawn is None or drawn.barred is None or barred is None or first.choice is None:
            return header, first
        forced = np.zeros(len(drawn.barred), bool)
        planned = np.asarray(first.choice.planned, np.int64)
        forced[columns_of(self._stepper.design.blueprint, planned)] = True
        forced &= drawn.barred > 0
        if not forced.any():
            return header, first
        self.store.update(lambda usage: usage._replace(claims=_claims(usage) + 1 * forced))
        offer = first.offer._replace(barred=np.maximum(barred - forced * drawn.barred, 0))
        claim = pack(forced | (drawn.barred == 0))
        return header._replace(claim=claim), replace(first, offer=offer)

    def finish(self, header: Header, end: State) -> None:
        """Enter a finished test in the counts, in place of its claim."""
        if (control := self._control) is None:
            return
        visits = visits_of(self._stepper, control, [end], [self._stepper.final(end)])

        def finished(usage: Usage) -> Usage:
            ledger = control.update(usage.ledger or control.blank(), visits)
            counted = Usage(max(usage.begun, ledger.examinees), ledger, usage.claims)
            return _released(counted, header.claim)

        self.store.update(finished, once=header.id)

    def release(self, header: Header) -> None:
        """The claim of a test that failed to start."""
        if header.claim:
            self.store.update(lambda usage: never_begun(usage, header.claim))

    def offer_once(self, given: Ints) -> Offer:
        """For one item of a test that has no session."""
        if (control := self._control) is None:
            return Offer()
        begun, ledger, claims = self.store.update(lambda usage: usage)
        ledger = ledger or control.blank()
        uses = ledger.counts + (0 if claims is None else claims)
        rng = stream(self._next_seed(), ALLOTMENT, int(ledger.counts.sum()))
        allotted = control.live_allotment(uses, max(begun + (not len(given)), 1), rng)
        allotted[columns_of(self._stepper.design.blueprint, given)] = 0
        return control.offer(ledger, allotted, rng)

    def count_once(self, given: Ints, item: int) -> None:
        if (control := self._control) is None:
            return
        blueprint = self._stepper.design.blueprint
        new = np.setdiff1d(columns_of(blueprint, np.array([item])), columns_of(blueprint, given))

        def given_out(usage: Usage) -> Usage:
            ledger = usage.ledger or control.blank()
            counts = ledger.counts + np.bincount(new, minlength=len(ledger.counts))
            # A host that chooses the first item itself never asks with nothing given.
            at_least = int(counts[: len(blueprint.bank)].sum()) // self._stepper.lengths[-1]
            begun = max(usage.begun + (not len(given)), at_least)
            return Usage(begun, ledger._replace(counts=counts), usage.claims)

        self.store.update(given_out)

    def _next_seed(self) -> int:
        return secrets.randbits(53) if self._seed is None else self._seed


def never_begun(usage: Usage, claim: str) -> Usage:
    """An examinee who did not come must not add to the uses that a limit allows."""
    return _released(usage._replace(begun=usage.begun - 1), claim)


def _released(usage: Usage, claim: str) -> Usage:
    assert usage.ledger is not None
    own = unpack(claim, len(usage.ledger.counts)) > 0
    # A store that never saw the session begin holds no claim of it.
    return usage._replace(claims=np.maximum(_claims(usage) - 1 * own, 0))


def _claims(usage: Usage) -> Ints | int:
    return 0 if usage.claims is None else usage.claims
