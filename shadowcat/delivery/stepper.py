"""One step of a test: from a response to the next item. Every interface goes through here."""

from dataclasses import dataclass

import numpy as np

from shadowcat.blueprint.audit import Auditor
from shadowcat.delivery.design import Design
from shadowcat.delivery.parts import EXPOSURE_METHODS, METHODS, own_settings
from shadowcat.delivery.preflight import preflight
from shadowcat.delivery.progress import Progress
from shadowcat.exposure.limits import limits_of
from shadowcat.exposure.methods import ExposureMethod, Ground
from shadowcat.exposure.offer import Offer
from shadowcat.exposure.segments import USUAL_CUTS, Segments
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.prior import Prior
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice
from shadowcat_solvers.compiled import Floats

_MOST_SHARED_STATES = 10_000


@dataclass(slots=True, eq=False)
class State:
    """An examinee's test so far. A step makes a new state, and leaves the old one as it was."""

    standing: Standing
    offer: Offer
    choice: Choice | None  # The item awaiting its answer, or None once the test is over.
    stop_reason: str | None = None
    final: Estimate | None = None  # If a stop rule has computed it already.
    after: "dict[int, State] | None" = None  # By score, once a second examinee has been here.


class Stepper:
    """The next item depends on the design and the state alone. Input is taken as valid."""

    def __init__(self, design: Design) -> None:
        self.design, self.auditor = design, Auditor(design.blueprint)
        setting, selection = preflight(design)[0], design.settings.selection
        method = METHODS[selection.method]
        self._method = method(setting, **own_settings(method, selection.stated()))
        self._lengths = setting.lengths
        self._usual_start: State | None = None
        self._room = _MOST_SHARED_STATES

    def exposure_method(self, chances: Floats | None = None) -> ExposureMethod | None:
        """None if the design has no exposure control."""
        design, stated = self.design, self.design.settings.exposure
        if stated.method == "ineligibility" and not design.blueprint.exposure_limits:
            return None
        cuts = np.array(USUAL_CUTS if stated.segments is None else stated.segments, float)
        ground = Ground(
            limits_of(design.blueprint),
            design.bank.passage,
            Segments(design.prior, cuts),
            self._lengths[-1],
        )
        method = EXPOSURE_METHODS[stated.method]
        return method(ground, **own_settings(method, stated.stated() | {"chances": chances}))

    def start(self, prior: Prior | None = None, offer: Offer | None = None) -> State:
        if prior is not None or offer is not None:
            return self._advance(
                self.design.opening(prior or self.design.prior), offer or Offer(), None
            )
        if self._usual_start is None:
            self._usual_start = self._advance(self.design.opening(self.design.prior), Offer(), None)
            self._usual_start.after = {}
        return self._usual_start

    def answer(self, state: State, score: int) -> State:
        """Examinees who answer alike share their states, so the common paths are solved once."""
        if state.after is None:
            return self._answer(state, score)
        following = state.after.get(score)
        if following is None:
            following = state.after[score] = self._answer(state, score)
        elif following.after is None and self._room > 0:
            following.after, self._room = {}, self._room - 1
        return following

    def final(self, state: State) -> Estimate:
        return state.final or Progress(self.design, state.standing, state.offer.pool).final

    def _answer(self, state: State, score: int) -> State:
        assert state.choice is not None
        responses, prior, path = state.standing
        responses = responses.plus(state.choice.item, score)
        estimate = self.design.interim(responses, prior, path[0].theta)
        return self._advance(
            Standing(responses, prior, (*path, estimate)), state.offer, state.choice
        )

    def _advance(self, standing: Standing, offer: Offer, last: Choice | None) -> State:
        length = len(standing.responses.items)
        if last is not None and len(self._lengths) > 1 and self._method.may_stop(standing, last):
            progress = Progress(self.design, standing, offer.pool)
            if reason := self._fired(progress):
                return State(standing, offer, None, reason, progress.final)
        if length >= self._lengths[-1]:
            return State(standing, offer, None, "length")
        choice = self._method.select(standing, offer, last)
        return State(standing, offer, choice, None if choice else "exhausted")

    def _fired(self, progress: Progress) -> str | None:
        rules = self.design.stop_rules
        if self.design.settings.stop.combine == "all":
            return "+".join(rules) if all(rule(progress) for rule in rules.values()) else None
        return next((name for name, rule in rules.items() if rule(progress)), None)
