"""Lets examinees who answer alike share their states, so that common paths are solved once."""

from dataclasses import dataclass, field
from functools import cached_property

from shadowcat.delivery.rules import Waived
from shadowcat.delivery.state import Examinee, State
from shadowcat.delivery.stepper import Stepper
from shadowcat.exposure.control import Allotment

_MOST_SHARED = 10_000  # States.
# Of the steps that an examinee is the first to take, a few are remembered. Once there are many
# states, new steps lie on paths that few will take, and only the first is worth its memory.
_NEW_STEPS, _MANY_STATES = 4, 1500


@dataclass(slots=True)
class _Remembered:
    """A state, and by score those that have followed it."""

    state: State
    new_steps: int  # How many more may be remembered from here on.
    following: dict[int, "_Remembered"] = field(default_factory=dict)


class SharingStepper(Stepper):
    """Gives the same states as a `Stepper`, and remembers those that many examinees may reach.

    Only examinees with nothing of their own can share: no prior, pool or random draw.
    """

    @cached_property
    def _first(self) -> dict[tuple[frozenset[str], int], _Remembered]:
        """By the rules that are for other examinees, and any panel."""
        return {}

    @cached_property
    def _by_choice(self) -> dict[int, _Remembered]:
        """By the identity of the state's choice, which is unique to it."""
        return {}

    def start(
        self, examinee: Examinee, seed: int, number: int, allotment: Allotment | None = None
    ) -> State:
        if any(own is not None for own in (*examinee[:-1], allotment, self.field_test)):
            return super().start(examinee, seed, number, allotment)
        method = self.rules(Waived(examinee.unmatched)).multistage
        key = examinee.unmatched, 0 if method is None else method.panel_for(number)
        if (first := self._first.get(key)) is None:
            first = _Remembered(super().start(examinee, 0, number), _NEW_STEPS)
            first = self._noted(self._first.setdefault(key, first))
        return first.state

    def answer(self, state: State, score: int) -> State:
        before = self._by_choice.get(id(state.choice))
        if before is None or state.eligibility is not before.state.eligibility:
            return Stepper.answer(self, state, score)
        rest = state.sequence.handed_out[1:]
        if (after := before.following.get(score)) is not None:
            after.new_steps = _NEW_STEPS if len(self._by_choice) < _MANY_STATES else 1
        elif before.new_steps and len(self._by_choice) < _MOST_SHARED:
            new = Stepper.answer(self, state.handing_out(()) if rest else state, score)
            after = before.following.setdefault(score, _Remembered(new, before.new_steps - 1))
            self._noted(after)
        else:
            return Stepper.answer(self, state, score)
        return after.state.handing_out(rest) if rest else after.state

    def _noted(self, remembered: _Remembered) -> _Remembered:
        if (choice := remembered.state.choice) is not None:
            self._by_choice[id(choice)] = remembered
        return remembered
