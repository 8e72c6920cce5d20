"""Exposure control among live tests, which begin and end in any order.

A session *claims* every item and passage that is open to it, and is taken to use them all until it
finishes. So limits hold even when everyone starts before anyone has finished. A session is an
examinee from its first response; until then it is *waiting*, and it may never come.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.delivery.state import State
from shadowcat.delivery.stepper import Stepper
from shadowcat.errors import InputError
from shadowcat.exposure.control import Control, Ledger, limit_weights
from shadowcat.exposure.limits import columns_of
from shadowcat.exposure.offer import Offer, Rank
from shadowcat.live.saved import Header, pack, unpack
from shadowcat.live.store import Store, Usage
from shadowcat.simulation.batch import visits_of
from shadowcat.simulation.cohort import ALLOTMENT, EXPOSURE, stream
from shadowcat_solvers.compiled import Bools, Floats, Ints

Step = Callable[[Offer], State]  # A step of a test, from the offer that it is taken under.
_MOST_TRIES = 3  # At a claim, while other sessions keep taking the same uses first.


class _Counts(NamedTuple):
    """A `Usage` under exposure control, whose arrays all exist."""

    begun: int
    ledger: Ledger
    claims: Ints
    waiting: int
    waiting_claims: Ints
    design: int

    @classmethod
    def of(cls, usage: Usage, ledger: Ledger) -> "_Counts":
        claims, waiting_claims = (
            np.zeros_like(ledger.counts) if own is None else own
            for own in (usage.claims, usage.waiting_claims)
        )
        return cls(usage.begun, ledger, claims, usage.waiting, waiting_claims, usage.design)

    @property
    def uses(self) -> Ints:
        return self.ledger.counts + self.claims

    def plus(self, sessions: int, claim: Ints | Bools, *, waiting: bool) -> "_Counts":
        """With sessions and their claim added, or taken away if they are negative."""
        # A store that never saw a session begin holds nothing of it to take away.
        counts = self._replace(
            begun=max(self.begun + sessions, self.ledger.examinees),
            claims=np.maximum(self.claims + claim, 0),
        )
        return counts.plus_waiting(sessions, claim) if waiting else counts

    def plus_waiting(self, sessions: int, claim: Ints | Bools) -> "_Counts":
        return self._replace(
            waiting=max(self.waiting + sessions, 0),
            waiting_claims=np.maximum(self.waiting_claims + claim, 0),
        )


class Counter:
    """Keeps a store's counts in step with the sessions of one design."""

    def __init__(
        self, stepper: Stepper, control: Control | None, store: Store, seed: int | None, design: str
    ) -> None:
        self._stepper, self._control, self.store, self._seed = stepper, control, store, seed
        self._design = int(design[:13], 16)  # Few enough bits for any database, or JSON.

    def require_own_store(self) -> None:
        """Refuse a store that another design has used."""
        self.store.update(self._own)

    def start(self, label: str, step: Callable[[Header, Offer], State]) -> tuple[Header, State]:
        """Enter a new session, and take its first step within its allotment."""
        header, control = Header(secrets.token_hex(12), label, self._next_seed()), self._control
        if control is None:
            usage = self.store.update(lambda u: self._own(u)._replace(begun=u.begun + 1))
            header = header._replace(number=usage.begun - 1)
            return header, step(header, Offer())
        offer = Offer()

        def begun(counts: _Counts) -> _Counts:
            nonlocal header, offer
            memory, number = counts.ledger.memory, counts.begun
            header = header._replace(number=number, memory=pack(memory), waiting=True)
            allotted = self._allotment(counts, 1, stream(header.seed, ALLOTMENT, number))
            offer = control.offer(memory, allotted, stream(header.seed, EXPOSURE, number))
            # Items that the method has drawn out are left for others to claim.
            limited = np.isfinite(control.method.ground.limits)
            drawn_out = limited * offer.ranked.get(Rank.METHOD, 0)
            offer = offer.barring(Rank.LIMIT, np.maximum(allotted, drawn_out))
            return counts.plus(1, self.claim_of(offer), waiting=True)

        self._update(begun)
        try:
            return header, self._claimed(lambda own: step(header, own), offer, None, waiting=True)
        except BaseException:
            self._update(lambda counts: counts.plus(-1, -self.claim_of(offer), waiting=True))
            raise

    def step(
        self, header: Header, before: State, step: Step, *, response: bool
    ) -> tuple[Header, State]:
        """Take a later step. At its first ``response``, a session becomes an examinee."""
        if self._control is None:
            return header, step(before.offer)
        if not (header.waiting and response):
            return header, self._claimed(step, before.offer, before, waiting=header.waiting)
        # Its allotment counted on other waiting sessions, who may never come.
        claim, lost = self.claim_of(before.offer), self._used_up(self._read(), 1)
        lost[self._columns(before.stage)] = False
        weights = np.maximum(before.offer.ranked.get(Rank.LIMIT, 0), lost)
        state = self._claimed(
            step, before.offer.barring(Rank.LIMIT, weights), before, waiting=False
        )
        self._update(
            lambda counts: counts.plus(0, -claim * lost, waiting=False).plus_waiting(-1, -claim),
            once=f"{header.id} responded",
        )
        return header._replace(waiting=False), state

    def finish(self, header: Header, end: State, on_show: Sequence[int] = ()) -> None:
        """Release the claim of a test that has ended, and count it if it had any response.

        Items that were ``on_show`` when it was ended have been seen, so they count too.
        """
        came = len(end.standing.responses.items) or end.unscored
        if (control := self._control) is None:
            if not came and self._stepper.design.field_test is not None:  # It had a turn of those.
                self.store.update(lambda u: u._replace(begun=max(u.begun - 1, 0)), once=header.id)
            return
        claim, waiting = self.claim_of(end.offer), header.waiting
        if not came:
            self._update(lambda counts: counts.plus(-1, -claim, waiting=waiting), once=header.id)
            return
        visits = visits_of(self._stepper, control, [end], [self._stepper.final(end)])
        visits.given[0, self._columns(list(on_show))] = True

        def finished(counts: _Counts) -> _Counts:
            counts = counts._replace(ledger=control.update(counts.ledger, visits))
            counts = counts.plus(0, -claim, waiting=False)
            return counts.plus_waiting(-1, -claim) if waiting else counts

        self._update(finished, once=header.id)

    def reopen(self, header: Header, state: State, on_show: Sequence[int]) -> tuple[Header, State]:
        """Undo ``finish``. Of its old claim, the test gets back what others have not used up."""
        header = header._replace(id=secrets.token_hex(12))  # It will finish once more.
        came = bool(len(state.standing.responses.items) or state.unscored)
        if (control := self._control) is None:
            if not came and self._stepper.design.field_test is not None:
                self.store.update(lambda u: u._replace(begun=u.begun + 1))
            return header, state
        claim = self.claim_of(state.offer)
        seen = np.zeros_like(claim)
        seen[self._columns([*state.presented(), *on_show])] = 1

        def reopened(counts: _Counts) -> _Counts:
            nonlocal claim
            examinees, uses, memory = counts.ledger
            if came:
                ledger = Ledger(max(examinees - 1, 0), np.maximum(uses - seen, 0), memory)
                counts = counts._replace(ledger=ledger)
            left = control.uses_left(counts.uses, counts.begun + (not came))
            claim = seen | (claim & (left >= 1))
            counts = counts.plus(int(not came), claim, waiting=False)
            return counts.plus_waiting(1, claim) if header.waiting else counts

        self._update(reopened)
        weights = np.maximum(state.offer.ranked.get(Rank.LIMIT, 0), 1) * (1.0 - claim)
        return header, replace(state, offer=state.offer.barring(Rank.LIMIT, weights))

    def claim_of(self, offer: Offer) -> Ints:
        """1 for each item and passage that a session with this offer has claimed."""
        assert self._control is not None
        nothing = np.zeros(len(self._control.method.ground.limits))
        return np.asarray(offer.ranked.get(Rank.LIMIT, nothing) == 0, np.int64)

    def offer_once(self, given: Ints) -> Offer:
        """For one item of a test that has no session."""
        if (control := self._control) is None:
            return Offer()
        counts, bank, new = self._read(), self._stepper.design.bank, int(not len(given))
        # Nothing is claimed ahead, so whoever has entered a passage may yet need any of its items.
        entered, claims = self._columns(given), counts.claims.copy()
        others = np.flatnonzero((bank.passage >= 0) & ~np.isin(len(bank) + bank.passage, entered))
        claims[others] += np.maximum(
            counts.uses[len(bank) + bank.passage[others]] - counts.uses[others], 0
        )
        rng = stream(self._next_seed(), ALLOTMENT, int(counts.uses.sum()))
        not_allotted = self._allotment(counts._replace(claims=claims), new, rng) > 0
        not_allotted |= self._used_up(counts, int(len(given) < 2))
        offer = control.offer(counts.ledger.memory, None, rng)
        return self._with_reserve(offer, not_allotted, counts, new)

    def count_once(self, given: Ints, item: int) -> None:
        """Count the item that such a test is given next. Its first counts once it is answered."""
        if (control := self._control) is None:
            return
        had, has = np.zeros((2, len(control.method.ground.limits)), np.int64)
        had[self._columns(given)] = has[self._columns([*given, item])] = 1

        def counted(counts: _Counts) -> _Counts:
            if not len(given):
                return counts.plus(1, has, waiting=True)
            if len(given) == 1 and counts.waiting_claims[given[0]]:
                counts = counts.plus_waiting(-1, -had)
            elif len(given) == 1:  # The host chose the first item itself.
                counts = counts.plus(1, had, waiting=False)
            counts = counts.plus(0, has - had, waiting=False)
            # A host that chooses several first items is known only by the uses that it makes.
            uses = (counts.uses - counts.waiting_claims)[: len(self._stepper.design.bank)]
            at_least = counts.waiting + int(uses.sum()) // self._stepper.lengths[-1]
            return counts._replace(begun=max(counts.begun, at_least))

        self._update(counted)

    def _claimed(self, step: Step, offer: Offer, before: State | None, *, waiting: bool) -> State:
        """Take a step. If the session's claim is not enough, add to it from the reserve."""
        state = step(offer)
        if Rank.LIMIT not in offer.ranked or not self._held_back(state, before):
            return state
        unclaimed = self.claim_of(offer) == 0
        for tries in range(1, _MOST_TRIES + 1):
            wider = self._with_reserve(offer, unclaimed, self._read(), 0)
            state = step(wider)
            needed, has_room = np.zeros(len(unclaimed), bool), self.claim_of(wider) > 0
            needed[self._set_aside(state)] = True
            needed &= has_room
            needed[self._columns(state.coming())] = True
            needed &= unclaimed
            promised = needed & has_room & (tries < _MOST_TRIES)
            if not needed.any() or self._claim(needed, promised, waiting=waiting):
                break
        weights = offer.ranked[Rank.LIMIT] * ~needed
        own = state.offer.barring(Rank.RESERVE, None).barring(Rank.LIMIT, weights)
        return replace(state, offer=own)

    def _held_back(self, state: State, before: State | None) -> bool:
        """Whether a step took something unclaimed, or made the test shorter to do without."""
        if (choice := state.choice) is None:
            return state.stop_reason == "exhausted"
        if len(choice.stage) and choice.engine is None:  # It was settled with its stage.
            return False
        last = None if before is None else before.choice
        usual = self._stepper.lengths.start
        if 0 < len(choice.planned) < (usual if last is None else min(len(last.planned), usual)):
            return True
        unclaimed = state.offer.ranked[Rank.LIMIT]
        if unclaimed[self._columns(state.coming())].any():
            return True
        changed = before is None or state.offer.pool is not before.offer.pool
        return changed and bool(unclaimed[self._set_aside(state)].any())

    def _set_aside(self, state: State) -> Ints:
        """For a method with no plan of its own, the columns of a valid test that it could give."""
        if state.choice is None or len(state.choice.planned) or state.offer.barred is None:
            return np.empty(0, np.int64)
        held = np.append(state.standing.responses.items, state.choice.item)
        length, offer = max(self._stepper.lengths.start, len(held)), state.offer
        test = self._stepper.prober.lightest(length, state.offer.barred, held, offer.pool)
        return self._columns(test)

    def _claim(self, needed: Bools, promised: Bools, *, waiting: bool) -> bool:
        """False, with nothing claimed, if one that was ``promised`` has no use left after all."""
        control, granted = self._control, False
        assert control is not None

        def claimed(counts: _Counts) -> _Counts:
            nonlocal granted
            granted = bool((control.uses_left(counts.uses, counts.begun)[promised] >= 1).all())
            return counts.plus(0, needed, waiting=waiting) if granted else counts

        self._update(claimed)
        return granted

    def _with_reserve(self, offer: Offer, unclaimed: Bools, counts: _Counts, new: int) -> Offer:
        """With the unclaimed columns that still have a use left barred only as the reserve."""
        assert self._control is not None
        left = self._control.uses_left(counts.uses, counts.begun + new)
        reserve = unclaimed * (1.0 + self._used_up(counts, 1))
        return offer.barring(Rank.LIMIT, unclaimed * limit_weights(left)).barring(
            Rank.RESERVE, reserve
        )

    def _allotment(self, counts: _Counts, new: int, rng: np.random.Generator) -> Floats:
        assert self._control is not None
        begun = max(counts.begun + new, 1)
        return self._control.live_allotment(
            counts.uses, begun, begun - counts.ledger.examinees, rng
        )

    def _used_up(self, counts: _Counts, new: int) -> Bools:
        """What has reached its limit among the sessions that are known to be examinees."""
        assert self._control is not None
        examinees = max(counts.begun - counts.waiting, 0) + new
        return self._control.used_up(counts.uses - counts.waiting_claims, examinees)

    def _columns(self, items: Ints | list[int]) -> Ints:
        return columns_of(self._stepper.design.blueprint, np.asarray(items, np.int64))

    def _read(self) -> _Counts:
        return self._counts(self.store.update(lambda usage: usage))

    def _update(self, change: Callable[[_Counts], _Counts], once: str | None = None) -> None:
        self.store.update(lambda usage: Usage(*change(self._counts(usage))), once)

    def _counts(self, usage: Usage) -> _Counts:
        assert self._control is not None
        return _Counts.of(self._own(usage), usage.ledger or self._control.blank())

    def _own(self, usage: Usage) -> Usage:
        if usage.design not in (0, self._design):
            raise InputError(
                "the store belongs to another design: the bank, the rules or a setting differs. "
                "Give each design a store of its own"
            )
        return usage if usage.design else usage._replace(design=self._design)

    def _next_seed(self) -> int:
        return secrets.randbits(53) if self._seed is None else self._seed


def never_begun(usage: Usage, claim: str) -> Usage:
    """Without a session whose start did not come to an end. Its ``claim`` is packed."""
    assert usage.ledger is not None
    counts = _Counts.of(usage, usage.ledger)
    return Usage(*counts.plus(-1, -unpack(claim, len(counts.claims)).astype(int), waiting=True))
