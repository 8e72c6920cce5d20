"""One step of a test: from a response to the next item. Every interface goes through here."""

from dataclasses import dataclass

from shadowcat.assembly.conflict import require_feasible
from shadowcat.blueprint.audit import Auditor
from shadowcat.delivery.design import Design
from shadowcat.delivery.parts import METHODS, own_settings
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.prior import Prior
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice, Setting
from shadowcat_solvers import Limits
from shadowcat_solvers.compiled import Bools

_MOST_SHARED_STATES = 10_000


@dataclass(slots=True, eq=False)
class State:
    """An examinee's test so far. A step makes a new state, and leaves the old one as it was."""

    standing: Standing
    pool: Bools | None
    choice: Choice | None  # The item awaiting its answer, or None once the test is over.
    stop_reason: str | None = None
    after: "dict[int, State] | None" = None  # By score, once a second examinee has been here.


class Stepper:
    """The next item depends on the design and the state alone. Input is taken as valid."""

    def __init__(self, design: Design) -> None:
        self.design, self.auditor = design, Auditor(design.blueprint)
        selection, solver = design.settings.selection, design.settings.solver
        prober = require_feasible(design.blueprint, solver.nodes)
        opening = design.criterion.gains(self._opening(design.prior))
        longest = prober.first_valid(reversed(design.blueprint.lengths), opening)
        setting = Setting(
            design.blueprint,
            design.criterion,
            range(len(longest), len(longest) + 1),
            longest,
            solver.name,
            Limits(solver.gap, solver.nodes),
        )
        method = METHODS[selection.method]
        self._method = method(setting, **own_settings(method, selection.stated()))
        self._longest = len(longest)
        self._usual_start: State | None = None
        self._room = _MOST_SHARED_STATES

    def start(self, prior: Prior | None = None, pool: Bools | None = None) -> State:
        if prior is not None or pool is not None:
            return self._advance(self._opening(prior or self.design.prior), pool, None)
        if self._usual_start is None:
            self._usual_start = self._advance(self._opening(self.design.prior), None, None)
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
        responses, prior, path = state.standing
        estimation = self.design.settings.estimation
        if estimation.final == estimation.interim and len(responses.items):
            return path[-1]
        return self.design.final(responses, prior, path[0].theta)

    def _opening(self, prior: Prior) -> Standing:
        return Standing(Responses.none(), prior, (Estimate(prior.mean, prior.covariance),))

    def _answer(self, state: State, score: int) -> State:
        assert state.choice is not None
        responses, prior, path = state.standing
        responses = responses.plus(state.choice.item, score)
        estimate = self.design.interim(responses, prior, path[0].theta)
        return self._advance(
            Standing(responses, prior, (*path, estimate)), state.pool, state.choice
        )

    def _advance(self, standing: Standing, pool: Bools | None, last: Choice | None) -> State:
        if len(standing.responses.items) >= self._longest:
            return State(standing, pool, None, "length")
        choice = self._method.select(standing, pool, last)
        return State(standing, pool, choice, None if choice else "exhausted")
