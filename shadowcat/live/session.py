"""One examinee's live test."""

import threading
from collections.abc import Callable
from numbers import Real

import numpy as np

from shadowcat.bank.bank import Bank
from shadowcat.delivery.plans import rest_of_plan
from shadowcat.delivery.restrictions import items_where
from shadowcat.delivery.state import State
from shadowcat.errors import InputError
from shadowcat.live.claims import Uncontrolled
from shadowcat.live.result import Result
from shadowcat.live.saved import Header, Saved, dump
from shadowcat_solvers.compiled import Floats

_NUMBERS = int, np.bool_, Real  # The test for a plain int is far quicker than that for any real.


def checked_score(bank: Bank, item: int, score: object) -> int:
    top = int(bank.items.categories[item] - 1) if bank.calibrated[item] else 99
    if not isinstance(score, _NUMBERS) or score not in range(top + 1):
        raise InputError(
            f"the score is {score!r}, but item {bank.ids[item]} takes whole scores from 0 to {top}"
        )
    return int(float(score))


class Session:
    """One examinee's live test, from `Engine.start` or `Engine.resume`.

    Any thread may use it. A call that raises leaves it as it was.
    """

    def __init__(self, claims: Uncontrolled, saved: Saved) -> None:
        self._claims, (self._header, self._state, self._omitted) = claims, saved
        self._stepper, self._bank = claims.prepared.stepper, claims.prepared.design.bank
        self._withdrawn, self._lock = claims.store.store.withdrawn, threading.RLock()

    @property
    def label(self) -> str:
        """The examinee's label, as given at the start."""
        return self._header.label

    @property
    def done(self) -> bool:
        """Whether the test is over."""
        with self._lock:
            return self._current().item is None

    @property
    def estimate(self) -> Floats:
        """The interim estimate of ability, a number for each dimension."""
        return self._state.standing.estimate.theta.copy()

    @property
    def se(self) -> Floats:
        """The standard error of the interim estimate, for each dimension."""
        return self._state.standing.estimate.se

    @property
    def result(self) -> Result:
        """The outcome. Before the test is over, it raises `InputError`."""
        if not self.done:
            raise InputError("the test is not over; to end it now, call finish()")
        return Result.of(self._claims.prepared, self._state, self._omitted, self.label)

    def next_item(self) -> str | None:
        """Hand out the next item.

        Returns
        -------
        str or None
            Its id, which stays the same until it is answered, skipped or withdrawn. None once the
            test is over.
        """
        with self._lock:
            return None if (item := self._current().item) is None else self._hand_out([item])[0]

    def next_stage(self) -> list[str]:
        """Hand out the next item and the rest of its stage.

        Returns
        -------
        list of str
            Their ids, in the order in which they must be answered. Without stages there is one;
            once the test is over, none.
        """
        with self._lock:
            return self._hand_out(self._current().stage)

    def planned(self) -> list[str]:
        """For the service: look ahead, without handing anything out.

        Returns
        -------
        list of str
            The items that would follow the next stage, in order, if the test adapted no further.
        """
        with self._lock:
            return [self._bank.ids[item] for item in rest_of_plan(self._stepper, self._current())]

    def answer(self, item: str | int, score: int) -> None:
        """Enter a score, and choose the next item.

        Parameters
        ----------
        item
            The id of the item that awaits its score. If it has been withdrawn since it was handed
            out, it counts as skipped.
        score
            A whole number, from 0 to the item's top score.

        Raises
        ------
        InputError
            If another item is awaited, or the score is out of range.
        """
        with self._lock:
            if self._awaits(item, score):
                self._step(lambda state: self._stepper.answer(state, int(score)))

    def omit(self, item: str | int) -> None:
        """Enter an item that was left blank, which scores 0.

        Parameters
        ----------
        item
            The id of the item that awaits its score.

        Raises
        ------
        InputError
            If another item is awaited.
        """
        with self._lock:
            if self._awaits(item, 0) and (place := self._state.item) is not None:
                self._step(lambda state: self._stepper.answer(state, 0))
                self._omitted = (*self._omitted, place)

    def skip(self, item: str | int) -> None:
        """Pass over an item. It is not scored and never returns, and another takes its place.

        Parameters
        ----------
        item
            The id of the item that awaits its score.

        Raises
        ------
        InputError
            If another item is awaited.
        """
        with self._lock:
            if self._awaits(item, 0):
                self._step(self._stepper.skip)

    def answer_planned(self, item: str | int, score: int | None) -> None:
        """For the service: enter an item that a platform gave in place of the next item.

        The caller has checked that `planned` listed it. If the test has ended or the item has
        been withdrawn since, the answer does not count.

        Parameters
        ----------
        item
            Its id.
        score
            Its score, or None for a skip.

        Raises
        ------
        InputError
            If the item has been given already, or the score is out of range.
        """
        with self._lock:
            place = int(self._bank.places([item])[0])
            score = None if score is None else checked_score(self._bank, place, score)
            if place in self._state.sequence.presented():
                raise InputError(f"item {item} has been given already")
            if place == self._state.item:
                self._hand_out([place])
            if self._current().item is not None and self._bank.ids[place] not in self._withdrawn():
                self._step(lambda state: self._stepper.respond_to(state, place, score))

    def finish(self, reason: str = "finished early") -> Result:
        """End the test now, whether or not it meets the blueprint.

        Parameters
        ----------
        reason
            The result's ``stop_reason``, unless the test is over already.

        Returns
        -------
        Result
            The outcome.
        """
        with self._lock:
            if (state := self._state).item is not None:
                self._commit(self._header, state.choosing(None, state.stop_reason or reason))
            return self.result

    def to_json(self) -> str:
        """Save the session.

        Returns
        -------
        str
            JSON for `Engine.resume`. It holds the planned items, so keep it from the examinee.
        """
        with self._lock:
            saved = Saved(self._header, self._state, self._omitted)
            return dump(self._stepper.method, self._claims.store.fingerprint, saved)

    def _awaits(self, item: str | int, score: object) -> bool:
        """True if this item awaits its score, and False if it has been withdrawn."""
        place = self._bank.attributes.index.get(str(item), -1)
        if is_checked := place in self._state.stage:
            checked_score(self._bank, place, score)
        if place == self._state.item and place not in self._state.sequence.handed_out:
            self._hand_out([place])
        if place == (state := self._current()).item:
            if not is_checked:
                checked_score(self._bank, place, score)
            return True
        spelt = self._bank.attributes.own_spelling(str(item))
        if spelt in self._withdrawn() and place not in state.sequence.given:
            return False
        if state.item is None:
            raise InputError(f"the test is over, so it takes no answer to {item}")
        raise InputError(f"the item awaiting an answer is {self._bank.ids[state.item]}, not {item}")

    def _hand_out(self, items: list[int]) -> list[str]:
        had = self._state.sequence.handed_out
        if new := [item for item in items if item not in had]:
            self._state = self._state.handing_out((*had, *new))
        return [self._bank.ids[item] for item in items]

    def _current(self) -> State:
        """The state, once the store's withdrawals have been applied to it."""
        if (ids := self._withdrawn()) and self._state.item is not None:
            items = items_where("withdrawn", list(ids), self._bank)
            if (pool := self._state.eligibility.pool) is None or pool[items].any():
                self._step(lambda state: self._stepper.withdraw(state, items), response=False)
        return self._state

    def _step(self, step: Callable[[State], State], *, response: bool = True) -> None:
        self._commit(*self._claims.step(self._header, self._state, step, response=response))

    def _commit(self, header: Header, state: State) -> None:
        if state.item is None:
            self._claims.finish(header, state)
        self._header, self._state = header, state

    def __repr__(self) -> str:
        state = self._state
        status = state.stop_reason if state.item is None else "under way"
        return f"<Session {self.label}: {len(state.sequence.given)} items, {status}>"
