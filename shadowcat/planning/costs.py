"""What each rule costs: the precision and the exposure that loosening it by one item would gain."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shadowcat.assembly.compiler import Compiled, compile_blueprint
from shadowcat.assembly.linear import Row
from shadowcat.blueprint.base import Constraint, Rule
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Average, PassageSizes, Total
from shadowcat.blueprint.rules import Exposure, Length
from shadowcat.delivery.field_test import SET_APART
from shadowcat.design.design import Design
from shadowcat.design.runs import OnProgress, advancing
from shadowcat.exposure.floor import one_limit, relaxed_floor
from shadowcat.irt.weights import InformationWeights
from shadowcat.planning.blueprints import groups_of, strictest, tests_of
from shadowcat_solvers import Limits, Solution, open_solver
from shadowcat_solvers.branch_and_bound.solver import BranchAndBound
from shadowcat_solvers.compiled import Floats, Ints

_ABILITIES = ndtri((np.arange(5) + 0.5) / 5)  # The middles of five equal groups, in SDs.
_LIMITS = Limits(1e-4, 2000)
_LINEARISATIONS = 4


class _Point(NamedTuple):
    """The best test at one ability, and the terms of its error variance.

    With V that test's error covariance, a test of precision M has a summed variance of at least
    tr(V)^2 / tr(V M V). That is exact in one dimension, and its divisor is linear in the items.
    """

    gains: Floats
    from_prior: float
    trace: float
    best: Solution

    def variance(self, answer: Solution) -> float:
        return self.trace**2 / (self.from_prior + _sum_over(answer, self.gains))


class _Costs:
    """The figures of one kind of examinee's blueprint, as it is and with a rule loosened."""

    def __init__(self, design: Design, waived: frozenset[str]) -> None:
        search, length = tests_of(design, waived)
        hard = search.blueprint.only([rule for rule in search.blueprint.rules if not rule.soft])
        self._blueprint = hard if length is None else _with_lengths(hard, length, length)
        self._limits, self._dimensions = one_limit(design.blueprint), design.bank.dimensions
        compiled, population = compile_blueprint(self._blueprint), design.population
        solve = _solver(compiled)
        abilities = population.mean + np.outer(_ABILITIES, population.sd)
        self._points = [_best_at(design, solve, theta) for theta in abilities]
        best = [point.best for point in self._points]
        self.stated = self._error(best), self._lowest(compiled)
        self._used = np.concatenate([answer.point.columns for answer in best if answer.point])

    def loosening(self, rule: Rule) -> tuple[float, float]:
        """The error and the lowest exposure with this rule loosened."""
        if rule.soft or isinstance(rule, Exposure):
            return math.nan, math.nan
        if _is_idle(self._blueprint, rule, self._used, self.stated[1]):
            return self.stated
        solve = _solver(compiled := compile_blueprint(loosened(self._blueprint, rule)))
        error = self._error([solve(point.gains) for point in self._points])
        return error, min(self._lowest(compiled), self.stated[1])

    def _error(self, answers: list[Solution]) -> float:
        pairs = zip(self._points, answers, strict=True)
        variances = [min(own.variance(own.best), own.variance(answer)) for own, answer in pairs]
        return math.sqrt(np.mean(variances) / self._dimensions)

    def _lowest(self, compiled: Compiled) -> float:
        is_free = np.isfinite(self._limits).any()
        return relaxed_floor(compiled, self._limits, None)[0] if is_free else 1.0


def rule_costs(design: Design, progress: OnProgress | None) -> pd.DataFrame:
    """A row for each rule, with the figures that it would give if loosened, and their gains.

    Each is judged for the commonest kind of examinee that it holds for.
    """
    rules = [rule for rule in design.blueprint.rules if rule.id != SET_APART]
    advance = advancing(progress, "rule costs", len(rules))
    kinds = [*(group.waived for group in groups_of(design, feasible=False)), *strictest(design)]
    costs_of, rows = cache(partial(_Costs, design)), []
    for rule in rules:
        costs = costs_of(next((waived for waived in kinds if rule.id not in waived), kinds[0]))
        error, lowest = figures = costs.loosening(rule)
        gains = np.subtract(costs.stated, figures)
        rows.append((rule.id, error, gains[0], lowest, gains[1], rule.meaning))
        advance(1)
    columns = ["rule", "rms_se", "se_gain", "lowest_exposure", "exposure_gain", "meaning"]
    return pd.DataFrame(rows, columns=columns).round(5)


def _is_idle(blueprint: Blueprint, rule: Rule, used: Ints, lowest: float) -> bool:
    """Whether it is a rule of enemies that no best test holds, and too few to limit exposure."""
    return not isinstance(rule, Length) and all(
        isinstance(c, Total)
        and c.allows_only == 1
        and c.rule.of == "items"
        and not np.isin(c.members, used).any()
        and len(c.members) * lowest < 1
        for c in blueprint.constraints
        if c.rule.id == rule.id
    )


def _solver(compiled: Compiled) -> Callable[[Floats], Solution]:
    solver = open_solver(BranchAndBound, compiled.program)

    def solve(gains: Floats) -> Solution:
        round_ = compiled.round()
        round_.objective[: len(gains)] = gains / gains.max()
        answer = solver.solve(round_, _LIMITS)
        if answer.point is None:
            answer = open_solver("auto", compiled.program).solve(round_, Limits(0.01))
        return answer

    return solve


def _sum_over(answer: Solution, amounts: Floats) -> float:
    if answer.point is None:
        return 0.0
    return float(amounts[answer.point.columns[answer.point.columns < len(amounts)]].sum())


def _best_at(design: Design, solve: Callable[[Floats], Solution], theta: Floats) -> _Point:
    slopes, prior = design.bank.items.slopes, design.prior.precision
    weights = InformationWeights(design.bank.items)(theta)
    use = np.full(len(weights), design.blueprint.lengths.start / len(weights))
    for step in range(1 if len(theta) == 1 else _LINEARISATIONS):
        covariance = np.linalg.inv(prior + (slopes.T * weights * use) @ slopes)
        gains = weights * ((slopes @ covariance) ** 2).sum(1)
        best = solve(gains)
        assert best.point is not None
        use += (np.isin(np.arange(len(use)), best.point.columns) - use) / (step + 1)
    return _Point(gains, np.trace(covariance @ prior @ covariance), np.trace(covariance), best)


def _with_lengths(blueprint: Blueprint, shortest: int, longest: int) -> Blueprint:
    others = blueprint.only([rule for rule in blueprint.rules if not isinstance(rule, Length)])
    return others.plus([Length(min=shortest, max=longest, id="length")])


def loosened(blueprint: Blueprint, rule: Rule) -> Blueprint:
    """The blueprint with that rule's bounds wider by one item. One with no bounds is dropped."""
    lengths = blueprint.lengths
    if isinstance(rule, Length):
        return _with_lengths(blueprint, max(lengths.start - 1, 1), lengths.stop)
    if rule.segment is not None:
        lengths = blueprint.segment_lengths[
            list(blueprint.bank.attributes.segments).index(rule.segment)
        ]
    longest = max(lengths.stop - 1, 1)
    found = [_wider(c, longest) if c.rule.id == rule.id else c for c in blueprint.constraints]
    return replace(blueprint, constraints=tuple(filter(None, found)))


def _wider(c: Constraint, length: int) -> Constraint | None:
    if isinstance(c, PassageSizes):
        return replace(c, lower=np.fmax(c.lower - 1, 1), upper=c.upper + 1)
    if isinstance(c, Average):  # One item that is an SD from the others moves a mean this far.
        step = float(c.amounts.std()) / length
        return replace(c, lower=c.lower - step, upper=c.upper + step)
    if isinstance(c, Total):
        unit = Row(c.amounts, 0, 0).unit
        lower, upper = (
            bound + sign * (Fraction(1, length) if isinstance(bound, Fraction) else unit)
            for sign, bound in ((-1, c.lower), (1, c.upper))
        )
        return replace(c, lower=lower, upper=upper)
    return None
