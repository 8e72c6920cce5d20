"""Finds forms: one at a time beside the average of the rest, and then better pairs of them.

Solving all at once is exact but slow, since forms that are alike can swap places. It is the last
resort, and the way for small cases.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from shadowcat.forms.joint import Block, JointProgram, Model, Relaxation, averaged
from shadowcat.forms.objectives import Objective
from shadowcat_solvers import Engine, Limits, Round, Stop, open_solver
from shadowcat_solvers.branch_and_bound.solver import BranchAndBound
from shadowcat_solvers.compiled import Bools, Floats

_STEP_NODES, _GENERAL_STEP_NODES = 5000, 30  # For one step.

_OTHER_PASSAGES = 10, 2  # That one form, and that a pair, may try in a round.
_TRIES = 3
_FEW_ROWS = 1500  # Beyond this, two forms in one program take too long.
_Found = tuple[list[Floats], Stop, float]  # The forms, why the solver stopped, and its bound.


class Search:
    """The search for forms that maximise the value of the weakest.

    ``forms`` is empty until valid ones are found. ``bound`` is a proven upper bound on that value.
    """

    def __init__(
        self, model: Model, objectives: Sequence[Objective], solver: Engine, limits: Limits
    ) -> None:
        self.model, self._objectives, self._solver, self._limits = model, objectives, solver, limits
        self._deadline = time.monotonic() + limits.seconds
        self._scale = max(objective.scale for objective in objectives)
        self._relaxed = model.relaxed(objectives)
        self.few_rows = model.rows <= _FEW_ROWS
        self._look_ahead = self.few_rows
        self._rng = np.random.default_rng(0)
        self.forms, self.bound = list[Floats](), -math.inf
        if self._relaxed is not None:
            self.bound = min(self._relaxed.bound, 0) if self._scale else self._relaxed.bound

    @property
    def values(self) -> list[float]:
        return list(map(self.model.value, self._objectives, self.forms))

    @property
    def gap(self) -> float:
        """How far the weakest form is from the bound, as a share of the bound or mean target."""
        return max(self.bound - min(self.values), 0) / self._unit

    @property
    def _unit(self) -> float:
        return self._scale or abs(self.bound) or 1.0

    def build(self, advance: Callable[[int], None]) -> None:
        """Find first forms, one at a time. If a step fails, ``forms`` stays empty."""
        forms: list[Floats] = []
        for k in range(len(self._objectives)):
            rest = self._objectives[k:]
            relaxed = self.model.relaxed(rest, forms) if k else self._relaxed
            if relaxed is None or (form := self._next(rest, forms, relaxed)) is None:
                return
            forms.append(form)
            advance(1)
        self.forms = forms

    def _next(
        self, objectives: Sequence[Objective], fixed: list[Floats], relaxed: Relaxation
    ) -> Floats | None:
        """A form that leaves enough for those still to come."""
        # The steps' losses add up, so each gets a part of the gap; the last is cheap to solve well.
        model = self.model
        gap = self._limits.gap / (4 if len(objectives) > 1 else 20)
        beside = [Block(objectives[0]), *averaged(objectives[1:])]
        if self._look_ahead and len(beside) <= 3:
            for among in (self._core(relaxed), None):
                if found := self._solve(model.join(beside, fixed, among), gap, quick=True)[0]:
                    return found[0]
        self._look_ahead = False  # What failed for this form would cost as much for the next.
        # Alone, it takes no more than its share, and pays for each item what the rest would lose.
        share = (relaxed.bound, relaxed.prices) if len(objectives) > 1 else None
        if not (start := self._linear_start(model.join(beside[:1], fixed), relaxed)):
            return None
        joint = model.join(beside[:1], fixed, self._neighbourhood(start, relaxed, 0))
        return (self._solve(joint, gap * 2, share=share, quick=True)[0] or start)[0]

    def _linear_start(self, joint: JointProgram, relaxed: Relaxation) -> list[Floats]:
        """A form that maximises a plain sum, as a shadow test does. It settles the passages."""
        # At the full prices every item that the relaxation uses would tie.
        gains = relaxed.gains - 0.8 * relaxed.prices
        noise = 0.01 * (np.abs(gains).max() or 1) * self._rng.random(self.model.n)
        gains[: self.model.n] += noise + np.abs(relaxed.gains).max()
        round_ = joint.program.round(np.zeros_like(joint.coefficients))
        round_.objective[: len(joint.kept)] = gains[joint.kept]
        round_.upper[-1] = 0
        return self._run(self._solver, joint, round_, Limits(0.002, self._limits.nodes))[0]

    def improve(self, rounds: int, advance: Callable[[int], None]) -> None:
        """Assemble the weakest form again in each round: alone, or together with another."""
        failed = Counter[tuple[int, ...]]()
        for _ in range(rounds):
            worst, *others = np.argsort(values := self.values, kind="stable").tolist()
            which = min(
                [(worst,), *((worst, other) for other in others[::-1])], key=failed.__getitem__
            )
            spent = failed[which] >= (_TRIES if self.model.blueprint.bank.passage_count else 2)
            if self.gap <= self._limits.gap or spent or time.monotonic() > self._deadline:
                break
            if self._reassemble(which, values[worst] + 1e-4 * self._unit, again=failed[which] > 0):
                failed = Counter({g: n for g, n in failed.items() if set(g).isdisjoint(which)})
            failed[which] += 1
            advance(1)

    def improve_each(self) -> None:
        """Assemble each form again. Where objectives differ, even the stronger ones may gain."""
        for k in np.argsort(self.values, kind="stable").tolist():
            if time.monotonic() < self._deadline:
                self._reassemble((k,), self.values[k])

    def solve_jointly(self, *, quick: bool = False) -> Stop:
        """Solve for all forms in one program, within few nodes if ``quick``."""
        floor = min(self.values) if self.forms else -math.inf
        joint = self.model.join([Block(objective) for objective in self._objectives], [])
        found, stop, bound = self._solve(
            joint, self._limits.gap, floor=floor, quick=quick, general=True
        )
        self.forms = found or self.forms
        self.bound = min(self.bound, max(bound, floor))
        return stop

    def _reassemble(self, which: tuple[int, ...], floor: float, *, again: bool = False) -> bool:
        """Replace these forms by ones whose values reach ``floor``, and say if that worked."""
        fixed = [form for k, form in enumerate(self.forms) if k not in which]
        objectives = [self._objectives[k] for k in which]
        if (relaxed := self.model.relaxed(objectives, fixed)) is None or relaxed.bound < floor:
            return False
        among = self._neighbourhood(
            [self.forms[k] for k in which], relaxed, _OTHER_PASSAGES[len(which) - 1]
        )
        if again and self.few_rows:
            among |= self.model.blueprint.bank.passage < 0
        joint = self.model.join([Block(objective) for objective in objectives], fixed, among)
        found = self._solve(joint, self._limits.gap / 4, floor=floor, quick=True, general=again)[0]
        for k, form in zip(which, found, strict=False):
            self.forms[k] = form
        return bool(found)

    def _core(self, relaxed: Relaxation) -> Bools:
        """The items that the relaxation uses, and half as many again that it nearly does."""
        used = int((relaxed.reduced_gains == 0).sum())
        return relaxed.reduced_gains >= float(
            np.sort(relaxed.reduced_gains)[::-1][: used + used // 2 + 20][-1]
        )

    def _neighbourhood(self, forms: list[Floats], relaxed: Relaxation, others: int) -> Bools:
        """The forms' own items and passages, a few other passages, and the core of the rest."""
        bank, own = self.model.blueprint.bank, np.any(forms, axis=0)
        core = self._core(relaxed)
        used = own[len(bank) : len(bank) + bank.passage_count]
        liked = np.bincount(bank.passage + 1, core, bank.passage_count + 1)[1:]
        used[np.argsort(-(liked + 1) * self._rng.random(len(used)) * ~used)[:others]] = True
        return np.where(
            bank.passage < 0, core | own[: len(bank)], np.append(used, False)[bank.passage]
        )

    def _solve(
        self,
        joint: JointProgram,
        gap: float,
        *,
        quick: bool,
        general: bool = False,
        floor: float = -math.inf,
        share: tuple[float, Floats] | None = None,
    ) -> _Found:
        """Solve a joint program to within ``gap``, for forms whose values reach ``floor``.

        ``quick`` allows few nodes, and ``general`` asks for a general engine's heuristics.
        ``share`` is a cap on the form's value, and the price of each column that it uses.
        """
        # With one cost alone, every step of the simplex would be a tie. The noise is positive, so
        # the bound still holds, and comes to a small part of the gap.
        noise = np.random.default_rng(0).random(len(joint.coefficients)) * (
            joint.program.upper == 1
        )
        size = len(joint.blocks) * (self.model.most_items + 1)
        round_ = joint.program.round(joint.coefficients + noise * gap * self._unit / (5 * size))
        round_.lower[-1] = min(max(floor + joint.offset, 0), round_.upper[-1])
        if share is not None:
            cap, prices = share
            round_.upper[-1] = min(max(cap + joint.offset, 0), round_.upper[-1])
            round_.objective[: len(joint.kept)] -= prices[joint.kept] / 2
        # An engine's gap is a share of the offset value; the noise has taken a fifth of ours.
        gap *= 0.8 * self._unit / max(self.bound + joint.offset, 1e-9)
        seconds = max(self._deadline - time.monotonic(), 1e-3) if self.forms else math.inf
        engine = self._solver
        limits = Limits(gap, self._limits.nodes, seconds)
        if quick and engine == "auto" and self.few_rows and not general:
            # A step that fails costs little, so it is not handed on to a slower engine.
            engine = BranchAndBound
            limits = limits._replace(nodes=min(limits.nodes, _STEP_NODES))
        elif quick:  # Here a general engine's heuristics find what plain branching does not.
            engine = "scip" if engine == "auto" else engine
            limits = limits._replace(nodes=min(limits.nodes, _GENERAL_STEP_NODES))
        return self._run(engine, joint, round_, limits)

    def _run(self, engine: Engine, joint: JointProgram, round_: Round, limits: Limits) -> _Found:
        answer = open_solver(engine, joint.program).solve(round_, limits)
        forms = list(map(self.model.with_least_slack, joint.forms(answer, self.model.width)))
        bound = -math.inf if answer.stop is Stop.INFEASIBLE else answer.bound - joint.offset
        return forms, answer.stop, bound
