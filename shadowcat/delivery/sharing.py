"""Lets examinees who answer alike share their states, so that common paths are solved once."""

from functools import cached_property

from shadowcat.delivery.state import Examinee, State
from shadowcat.delivery.stepper import Stepper
from shadowcat.exposure.control import Allotment

_MOST_SHARED = 10_000


class SharingStepper(Stepper):
    """Gives the same states as a `Stepper`, and remembers those that several examinees reach.

    Only examinees with nothing of their own can share: no prior, pool or random draw.
    """

    @cached_property
    def _usual(self) -> State:
        return super().start(Examinee(), 0, 0)

    @cached_property
    def _following(self) -> dict[int, dict[int, State]]:
        """By the identity of a remembered state's choice, which is unique to it; then by score."""
        return {}

    def start(
        self, examinee: Examinee, seed: int, number: int, allotment: Allotment | None = None
    ) -> State:
        if any(own is not None for own in (*examinee, allotment, self.field_test)):
            return super().start(examinee, seed, number, allotment)
        return self._remembered(self._usual)

    def answer(self, state: State, score: int) -> State:
        following = self._following.get(id(state.choice))
        if following is None or state.eligibility is not self._usual.eligibility:
            return super().answer(state, score)
        if score in following:
            after = self._remembered(following[score])
        else:
            own = state.handing_out(()) if len(state.sequence.handed_out) > 1 else state
            after = following.setdefault(score, super().answer(own, score))
        rest = state.sequence.handed_out[1:]
        return after.handing_out(rest) if rest else after

    def _remembered(self, state: State) -> State:
        """Start to remember the steps from this state, now that it has been reached again."""
        if state.choice is not None and len(self._following) < _MOST_SHARED:
            self._following.setdefault(id(state.choice), {})
        return state
