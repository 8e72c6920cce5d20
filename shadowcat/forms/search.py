"""Finds forms: one at a time beside the average of the rest, and then better pairs of them.

Solving all at once is exact but slow, since forms that are alike can swap places. It is the last
resort, and the way for small cases.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from shadowcat.forms.aims import Aim
from shadowcat.forms.joint import Block, Joint, Model, Relaxed, averaged
from shadowcat_solvers import Engine, Limits, Stop, open_solver
from shadowcat_solvers.compiled import Bools, Floats
from shadowcat_solvers.warm.solver import Warm

_STEP_NODES, _GENERAL_STEP_NODES = 5000, 30  # For one step.

_OTHER_PASSAGES = 10, 2  # That one form, and that a pair, may try in a round.
_TRIES = 3
_LIGHT_ROWS = 1500  # Beyond this, two forms in one program take too long.


class Search:
    """``forms`` is empty until valid ones are found, and no forms are worth more than ``bound``."""

    def __init__(self, model: Model, aims: Sequence[Aim], solver: Engine, limits: Limits) -> None:
        self.model, self._aims, self._solver, self._limits = model, aims, solver, limits
        self._deadline = time.monotonic() + limits.seconds
        self._scale = max(aim.scale for aim in aims)
        self._relaxed = model.relaxed(aims)
        self.light = model.rows <= _LIGHT_ROWS
        self._beside = self.light
        self._rng = np.random.default_rng(0)
        self.forms, self.bound = list[Floats](), -math.inf
        if self._relaxed is not None:
            self.bound = min(self._relaxed.bound, 0) if self._scale else self._relaxed.bound

    @property
    def worths(self) -> list[float]:
        return list(map(self.model.worth, self._aims, self.forms))

    @property
    def gap(self) -> float:
        return max(self.bound - min(self.worths), 0) / self._unit

    @property
    def _unit(self) -> float:
        return self._scale or abs(self.bound) or 1.0

    def build(self, advance: Callable[[int], None]) -> None:
        forms: list[Floats] = []
        for k in range(len(self._aims)):
            relaxed = self.model.relaxed(self._aims[k:], forms) if k else self._relaxed
            if relaxed is None or (form := self._next(self._aims[k:], forms, relaxed)) is None:
                return
            forms.append(form)
            advance(1)
        self.forms = forms

    def _next(self, aims: Sequence[Aim], settled: list[Floats], relaxed: Relaxed) -> Floats | None:
        """A form that leaves enough for those still to come."""
        # The steps' losses add up, so each gets a part of the gap; the last is cheap to solve well.
        model = self.model
        gap = self._limits.gap / (4 if len(aims) > 1 else 20)
        beside = [Block(aims[0]), *averaged(aims[1:])]
        if self._beside and len(beside) <= 3:
            for among in (self._core(relaxed), None):
                if found := self._solve(model.join(beside, settled, among), gap, quick=True)[0]:
                    return found[0]
        self._beside = False  # What failed for this form would cost as much for the next.
        # Alone, it takes no more than its share, and pays for each item what the rest would lose.
        share = (relaxed.bound, relaxed.prices) if len(aims) > 1 else None
        if not (rough := self._rough(model.join(beside[:1], settled), relaxed)):
            return None
        joint = model.join(beside[:1], settled, self._around(rough, relaxed, 0))
        return (self._solve(joint, gap * 2, share=share, quick=True)[0] or rough)[0]

    def _rough(self, joint: Joint, relaxed: Relaxed) -> list[Floats]:
        """By a plain sum, which is as easy as a shadow test. It settles the passages."""
        # At the full prices every item that the relaxation uses would tie.
        gains = relaxed.gains - 0.8 * relaxed.prices
        noise = 0.01 * (np.abs(gains).max() or 1) * self._rng.random(self.model.n)
        gains[: self.model.n] += noise + np.abs(relaxed.gains).max()
        round_ = joint.program.round(
            np.pad(gains[joint.kept], (0, len(joint.objective) - len(joint.kept)))
        )
        round_.upper[-1] = 0
        answer = open_solver(self._solver, joint.program).solve(
            round_, Limits(0.002, self._limits.nodes)
        )
        return list(map(self.model.tidied, joint.forms(answer, self.model.width)))

    def improve(self, rounds: int, advance: Callable[[int], None]) -> None:
        """Each round assembles the weakest form again: alone, or together with another."""
        failed = Counter[tuple[int, ...]]()
        for _ in range(rounds):
            worst, *others = np.argsort(worths := self.worths, kind="stable").tolist()
            which = min(
                [(worst,), *((worst, other) for other in others[::-1])], key=failed.__getitem__
            )
            spent = failed[which] >= (_TRIES if self.model.blueprint.bank.passage_count else 2)
            if self.gap <= self._limits.gap or spent or time.monotonic() > self._deadline:
                break
            if self._renew(which, worths[worst] + 1e-4 * self._unit, again=failed[which] > 0):
                failed = Counter(
                    {group: n for group, n in failed.items() if not set(group) & set(which)}
                )
            failed[which] += 1
            advance(1)

    def polish(self) -> None:
        """Where aims differ, the forms that are not the weakest may still have room to gain."""
        for k in np.argsort(self.worths, kind="stable").tolist():
            if time.monotonic() < self._deadline:
                self._renew((k,), self.worths[k])

    def solve_whole(self, *, quick: bool = False) -> Stop:
        floor = min(self.worths) if self.forms else -math.inf
        joint = self.model.join([Block(aim) for aim in self._aims], [])
        found, stop, bound = self._solve(
            joint, self._limits.gap, floor=floor, quick=quick, general=True
        )
        self.forms = found or self.forms
        self.bound = min(self.bound, max(bound, floor))
        return stop

    def _renew(self, which: tuple[int, ...], floor: float, *, again: bool = False) -> bool:
        settled = [form for k, form in enumerate(self.forms) if k not in which]
        aims = [self._aims[k] for k in which]
        if (relaxed := self.model.relaxed(aims, settled)) is None or relaxed.bound < floor:
            return False
        among = self._around(
            [self.forms[k] for k in which], relaxed, _OTHER_PASSAGES[len(which) - 1]
        )
        if again and self.light:
            among |= self.model.blueprint.bank.passage < 0
        joint = self.model.join([Block(aim) for aim in aims], settled, among)
        found = self._solve(joint, self._limits.gap / 4, floor=floor, quick=True, general=again)[0]
        for k, form in zip(which, found, strict=False):
            self.forms[k] = form
        return bool(found)

    def _core(self, relaxed: Relaxed) -> Bools:
        """The items that the relaxation uses, and half as many again that it nearly does."""
        used = int((relaxed.appeal == 0).sum())
        return relaxed.appeal >= float(np.sort(relaxed.appeal)[::-1][: used + used // 2 + 20][-1])

    def _around(self, forms: list[Floats], relaxed: Relaxed, others: int) -> Bools:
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
        joint: Joint,
        gap: float,
        *,
        quick: bool,
        general: bool = False,
        floor: float = -math.inf,
        share: tuple[float, Floats] | None = None,
    ) -> tuple[list[Floats], Stop, float]:
        """The forms if any were found, why the search ended, and its bound."""
        # With one cost alone, every step of the simplex would be a tie. The noise is positive, so
        # the bound still holds, and comes to a small part of the gap.
        noise = np.random.default_rng(0).random(len(joint.objective)) * (joint.program.upper == 1)
        size = len(joint.blocks) * (self.model.most_items + 1)
        round_ = joint.program.round(joint.objective + noise * gap * self._unit / (5 * size))
        round_.lower[-1] = min(max(floor + joint.lift, 0), round_.upper[-1])
        if share is not None:
            cap, prices = share
            round_.upper[-1] = min(max(cap + joint.lift, 0), round_.upper[-1])
            round_.objective[: len(joint.kept)] -= prices[joint.kept] / 2
        # An engine's gap is a share of the lifted worth; the noise has taken a fifth of ours.
        gap *= 0.8 * self._unit / max(self.bound + joint.lift, 1e-9)
        seconds = max(self._deadline - time.monotonic(), 1e-3) if self.forms else math.inf
        engine = self._solver
        limits = Limits(gap, self._limits.nodes, seconds)
        if quick and engine == "auto" and self.light and not general:
            # A step that fails costs little, so it is not handed on to a slower engine.
            engine = Warm
            limits = limits._replace(nodes=min(limits.nodes, _STEP_NODES))
        elif quick:  # Here a general engine's heuristics find what plain branching does not.
            engine = "scip" if engine == "auto" else engine
            limits = limits._replace(nodes=min(limits.nodes, _GENERAL_STEP_NODES))
        answer = open_solver(engine, joint.program).solve(round_, limits)
        forms = list(map(self.model.tidied, joint.forms(answer, self.model.width)))
        return (
            forms,
            answer.stop,
            -math.inf if answer.stop is Stop.INFEASIBLE else answer.bound - joint.lift,
        )
