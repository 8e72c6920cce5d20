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
_STEP_ROWS = 600  # A step with more gets fewer nodes.
_PARTS, _PART_NODES, _FIRST_FREED = 100, 200, 10  # For a step that is taken in parts.
_SWEEPS = 200, 20  # Over forms that share too much: with few rows, and with many.
_LEAST_RISE = 1e-4  # As a share of the bound or mean target.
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
        self._tries = _TRIES if model.blueprint.bank.passage_count else 2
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
        """Find first forms, one at a time. If that fails, ``forms`` stays empty."""
        forms: list[Floats] = []
        for k in range(len(self._objectives)):
            rest = self._objectives[k:]
            relaxed = self.model.relaxed(rest, forms) if k else self._relaxed
            if relaxed is None or (form := self._next(rest, forms, relaxed)) is None:
                if forms:  # They left too little for the rest.
                    self.forms = self._negotiated(forms)
                    advance(len(rest) if self.forms else 0)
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
                found, stop, _ = self._solve(model.join(beside, fixed, among), gap, quick=True)
                if found:
                    return found[0]
                if stop is Stop.LIMIT:  # With more items it would be no easier.
                    break
        self._look_ahead = False  # What failed for this form would cost as much for the next.
        # Alone, it takes no more than its share, and pays for each item what the rest would lose.
        share = (relaxed.bound, relaxed.prices) if len(objectives) > 1 else None
        if not (start := self._linear_start(model.join(beside[:1], fixed), relaxed)):
            return None
        joint = model.join(beside[:1], fixed, self._neighbourhood(start, relaxed, 0))
        return (self._solve(joint, gap * 2, share=share, quick=True)[0] or start)[0]

    def _linear_start(self, joint: JointProgram, relaxed: Relaxation) -> list[Floats]:
        """A form that maximises a plain sum, as a shadow test does. It settles the passages."""
        round_ = self._plain_sum(joint, relaxed)
        return self._run(self._solver, joint, round_, Limits(0.002, self._limits.nodes))[0]

    def _plain_sum(self, joint: JointProgram, relaxed: Relaxation) -> Round:
        # At the full prices every item that the relaxation uses would tie.
        gains = relaxed.gains - 0.8 * relaxed.prices
        noise = 0.01 * (np.abs(gains).max() or 1) * self._rng.random(self.model.n)
        gains[: self.model.n] += noise + np.abs(relaxed.gains).max()
        round_ = joint.program.round(np.zeros_like(joint.coefficients))
        round_.objective[: len(joint.kept)] = gains[joint.kept]
        round_.upper[-1] = 0
        return round_

    def _negotiated(self, first: list[Floats]) -> list[Floats]:
        """All the forms, starting from these few; or none.

        Forms may at first share too much. Each that does is built again, at a price for what is
        contested, and a column's price rises each time that it is.
        """
        model, relaxed, count = self.model, self._relaxed, len(self._objectives)
        assert relaxed is not None
        forms = first + [np.zeros(model.width)] * (count - len(first))
        joint = model.join([Block(self._objectives[0])], [])
        solver, limits = open_solver(self._solver, joint.program), Limits(0.01, self._limits.nodes)
        contests, settled = np.zeros(model.width), 0
        for turn in range(len(first), count * _SWEEPS[not self.few_rows]):
            k = turn % count
            contested = model.contested(forms[k], forms[:k] + forms[k + 1 :])
            if forms[k].any() and not contested @ forms[k]:
                if (settled := settled + 1) == count:
                    return list(map(model.with_least_slack, forms))
                continue
            contests += contested * forms[k]
            prices = (contested * (1 + contests) + contests / 5) * (
                np.abs(relaxed.gains).max() or 1
            )
            round_ = self._plain_sum(joint, relaxed)
            round_.objective[: len(joint.kept)] -= prices[joint.kept]
            if not (found := joint.forms(solver.solve(round_, limits), model.width)):
                break
            forms[k], settled = found[0], 0
        return []

    def improve(self, rounds: int, advance: Callable[[int], None]) -> None:
        """Assemble the weakest form again in each round: alone, or together with another."""
        failed = Counter[tuple[int, ...]]()
        for _ in range(rounds):
            worst, *others = np.argsort(values := self.values, kind="stable").tolist()
            which = min(
                [(worst,), *((worst, other) for other in others[::-1])], key=failed.__getitem__
            )
            spent = failed[which] >= self._tries
            if self.gap <= self._limits.gap or spent or time.monotonic() > self._deadline:
                break
            floor = values[worst] + _LEAST_RISE * self._unit
            if self._reassemble(which, floor, failed[which]):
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

    def _reassemble(self, which: tuple[int, ...], floor: float, tried: int = 0) -> bool:
        """Replace these forms by ones whose values reach ``floor``, and say if that worked.

        Each time that they have been ``tried`` calls for another kind of search.
        """
        fixed = [form for k, form in enumerate(self.forms) if k not in which]
        objectives = [self._objectives[k] for k in which]
        if (relaxed := self.model.relaxed(objectives, fixed)) is None or relaxed.bound < floor:
            return False
        among = self._neighbourhood(
            [self.forms[k] for k in which], relaxed, _OTHER_PASSAGES[len(which) - 1]
        )
        if tried and self.few_rows:
            among |= self.model.blueprint.bank.passage < 0
        joint = self.model.join([Block(objective) for objective in objectives], fixed, among)
        is_last = self.few_rows and len(which) == 2 and tried == self._tries - 1
        if self._solver == "auto" and (tried or not self.few_rows) and not is_last:
            found = self._in_parts(joint, [self.forms[k] for k in which], floor)
        else:
            gap = self._limits.gap / 4
            found = self._solve(joint, gap, floor=floor, quick=True, general=is_last)[0]
        for k, form in zip(which, found, strict=False):
            self.forms[k] = form
        return bool(found)

    def _in_parts(self, joint: JointProgram, forms: list[Floats], floor: float) -> list[Floats]:
        """Better forms by many short searches, each of which keeps most of their items; or none."""
        model, bank = self.model, self.model.blueprint.bank
        solver, better = open_solver(BranchAndBound, joint.program), list[Floats]()
        with_mates = np.where(bank.passage < 0, np.arange(model.n), model.n + bank.passage)
        freed = float(_FIRST_FREED)  # Of each form. It settles where a third of the searches fail.
        last_rise = 0
        for part in range(_PARTS):
            round_, gap = self._round(joint, self._limits.gap / 4, floor)
            lots = self._rng.random(model.width)
            for block, form in enumerate(better or forms):
                items = np.flatnonzero(form[: model.n] > 0.5)
                own_lots = lots[with_mates[items] if self._rng.random() < 0.5 else items]
                held = items[np.argsort(own_lots, kind="stable")[int(freed) :]]
                round_.lower[block * len(joint.kept) + np.searchsorted(joint.kept, held)] = 1
            answer = solver.solve(round_, Limits(gap, min(self._limits.nodes, _PART_NODES)))
            if answer.point is not None:
                better = list(map(model.with_least_slack, joint.forms(answer, model.width)))
                values = map(model.value, (block.objective for block in joint.blocks), better)
                floor, last_rise = min(values) + _LEAST_RISE * self._unit, part
            is_proven = answer.stop is not Stop.LIMIT and freed >= model.most_items
            if is_proven or part > last_rise + _PARTS // 3 or time.monotonic() > self._deadline:
                break
            freed = max(freed - 1, 2) if answer.stop is Stop.LIMIT else freed + 0.5
        return better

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
        round_, gap = self._round(joint, gap, floor)
        if share is not None:
            cap, prices = share
            round_.upper[-1] = min(max(cap + joint.offset, 0), round_.upper[-1])
            round_.objective[: len(joint.kept)] -= prices[joint.kept] / 2
        seconds = max(self._deadline - time.monotonic(), 1e-3) if self.forms else math.inf
        engine = self._solver
        limits = Limits(gap, self._limits.nodes, seconds)
        if quick and engine == "auto" and self.few_rows and not general:
            # A step that fails costs little, so it is not handed on to a slower engine.
            engine = BranchAndBound
            # The cost of a node grows about as the cube of the rows.
            nodes = _STEP_NODES * min(_STEP_ROWS / len(round_.row_lower), 1) ** 3
            limits = limits._replace(nodes=min(limits.nodes, max(int(nodes), _PART_NODES)))
        elif quick:  # Here a general engine's heuristics find what plain branching does not.
            engine = "scip" if engine == "auto" else engine
            limits = limits._replace(nodes=min(limits.nodes, _GENERAL_STEP_NODES))
        return self._run(engine, joint, round_, limits)

    def _round(self, joint: JointProgram, gap: float, floor: float) -> tuple[Round, float]:
        """The round for forms whose values reach ``floor``, and this gap as an engine takes it."""
        # With one cost alone, every step of the simplex would be a tie. The noise is positive, so
        # the bound still holds, and comes to a small part of the gap.
        noise = np.random.default_rng(0).random(len(joint.coefficients)) * (
            joint.program.upper == 1
        )
        size = len(joint.blocks) * (self.model.most_items + 1)
        round_ = joint.program.round(joint.coefficients + noise * gap * self._unit / (5 * size))
        round_.lower[-1] = min(max(floor + joint.offset, 0), round_.upper[-1])
        # An engine's gap is a share of the offset value; the noise has taken a fifth of ours.
        return round_, gap * 0.8 * self._unit / max(self.bound + joint.offset, 1e-9)

    def _run(self, engine: Engine, joint: JointProgram, round_: Round, limits: Limits) -> _Found:
        answer = open_solver(engine, joint.program).solve(round_, limits)
        forms = list(map(self.model.with_least_slack, joint.forms(answer, self.model.width)))
        bound = -math.inf if answer.stop is Stop.INFEASIBLE else answer.bound - joint.offset
        return forms, answer.stop, bound
