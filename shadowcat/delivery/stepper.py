"""One step of a test: from a response to the next item. Every interface goes through here."""

from dataclasses import dataclass

from shadowcat.assembly.conflict import require_feasible
from shadowcat.blueprint.audit import Auditor
from shadowcat.delivery.design import Design
from shadowcat.delivery.parts import METHODS, own_settings
from shadowcat.delivery.progress import Progress
from shadowcat.errors import InfeasibleError
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.prior import Prior
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice, Setting
from shadowcat_solvers import Limits, Stop
from shadowcat_solvers.compiled import Bools

_MOST_SHARED_STATES = 10_000


@dataclass(slots=True, eq=False)
class State:
    """An examinee's test so far. A step makes a new state, and leaves the old one as it was."""

    standing: Standing
    pool: Bools | None
    choice: Choice | None  # The item awaiting its answer, or None once the test is over.
    stop_reason: str | None = None
    final: Estimate | None = None  # If a stop rule has computed it already.
    after: "dict[int, State] | None" = None  # By score, once a second examinee has been here.


class Stepper:
    """The next item depends on the design and the state alone. Input is taken as valid."""

    def __init__(self, design: Design) -> None:
        self.design, self.auditor = design, Auditor(design.blueprint)
        setting, selection = self._setting(), design.settings.selection
        method = METHODS[selection.method]
        self._method = method(setting, **own_settings(method, selection.stated()))
        self._lengths = setting.lengths
        self._usual_start: State | None = None
        self._room = _MOST_SHARED_STATES

    def _setting(self) -> Setting:
        design, solver = self.design, self.design.settings.solver
        prober = require_feasible(design.blueprint, solver.nodes)
        gains = design.criterion.gains(self.design.opening(design.prior))
        lengths, cap = design.blueprint.lengths, design.settings.stop.length
        if cap is not None:
            if prober.find(cap).stop is Stop.INFEASIBLE:
                raise InfeasibleError(f"stop.length is {cap}, but no valid test has that length")
            lengths = range(lengths.start, cap + 1)
        example = longest = prober.first_valid(reversed(lengths), gains)
        if design.stop_rules and len(lengths) > 1:
            example = prober.first_valid(lengths, gains)
        lengths, limits = range(len(example), len(longest) + 1), Limits(solver.gap, solver.nodes)
        return Setting(design.blueprint, design.criterion, lengths, example, solver.name, limits)

    def start(self, prior: Prior | None = None, pool: Bools | None = None) -> State:
        if prior is not None or pool is not None:
            return self._advance(self.design.opening(prior or self.design.prior), pool, None)
        if self._usual_start is None:
            self._usual_start = self._advance(self.design.opening(self.design.prior), None, None)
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
        return state.final or Progress(self.design, state.standing, state.pool).final

    def _answer(self, state: State, score: int) -> State:
        assert state.choice is not None
        responses, prior, path = state.standing
        responses = responses.plus(state.choice.item, score)
        estimate = self.design.interim(responses, prior, path[0].theta)
        return self._advance(
            Standing(responses, prior, (*path, estimate)), state.pool, state.choice
        )

    def _advance(self, standing: Standing, pool: Bools | None, last: Choice | None) -> State:
        length = len(standing.responses.items)
        if last is not None and len(self._lengths) > 1 and self._method.may_stop(standing, last):
            progress = Progress(self.design, standing, pool)
            if reason := self._fired(progress):
                return State(standing, pool, None, reason, progress.final)
        if length >= self._lengths[-1]:
            return State(standing, pool, None, "length")
        choice = self._method.select(standing, pool, last)
        return State(standing, pool, choice, None if choice else "exhausted")

    def _fired(self, progress: Progress) -> str | None:
        rules = self.design.stop_rules
        if self.design.settings.stop.combine == "all":
            return "+".join(rules) if all(rule(progress) for rule in rules.values()) else None
        return next((name for name, rule in rules.items() if rule(progress)), None)
