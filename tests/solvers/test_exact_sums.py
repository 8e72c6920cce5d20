"""Rounds with exact or narrow sums, against dynamic programming over the totals."""

import numpy as np
import pytest

from shadowcat_solvers import Limits, ProgramBuilder, Stop, open_solver
from shadowcat_solvers.branch_and_bound.change_sets import empty_sets, fill_buckets, next_pair
from shadowcat_solvers.branch_and_bound.solver import BranchAndBound

N, LENGTH, LARGEST = 70, 8, 30


def best_by_totals(gains, amounts):
    """The largest gain of LENGTH columns, for each pair of totals."""
    best = np.full((LENGTH + 1, LENGTH * LARGEST, LENGTH * LARGEST), -np.inf)
    best[0, 0, 0] = 0
    for gain, (one, other) in zip(gains, amounts.T, strict=True):
        best[1:, one:, other:] = np.maximum(
            best[1:, one:, other:], best[:-1, :-one, :-other] + gain
        )
    return best[-1]


def program_of(amounts, targets, width, soft, unit):
    builder = ProgramBuilder()
    x = builder.add_columns(N)
    builder.add_row("length", x, 1, LENGTH, LENGTH)
    for own, target in zip(amounts, targets, strict=True):
        slacks = builder.add_columns(2 * soft, upper=300, binary=False)
        terms = unit * np.append(own, [1, -1] * soft)
        builder.add_row("sum", [*x, *slacks], terms, unit * target, unit * (target + width))
    return builder.build()


@pytest.mark.parametrize("seed", range(24))
def test_two_narrow_sums_are_solved_to_the_optimum(seed):
    rng = np.random.default_rng(seed)
    amounts, targets = rng.integers(1, LARGEST, (2, N)), rng.integers(90, 150, 2)
    width, soft, unit = seed % 2, seed % 3 == 2, [1, 0.1][seed % 4 // 2]
    program, gains = program_of(amounts, targets, width, soft, unit), rng.random(N)
    price = rng.choice([0.02, 1])
    round_ = program.round(np.append(gains, [-price] * 4 * soft))
    totals = np.arange(LENGTH * LARGEST)
    one, other = (np.abs(totals - np.clip(totals, low, low + width)) for low in targets)
    misses = one[:, None] + other
    worths = best_by_totals(gains, amounts) - (price * misses if soft else 1e9 * misses)
    answer = BranchAndBound(program).solve(round_, Limits(0, 5000))
    assert answer.stop is Stop.OPTIMAL
    assert answer.point.worth(round_) == pytest.approx(worths.max())


def test_a_round_at_its_limit_has_a_gap_that_covers_the_optimum():
    rng = np.random.default_rng(0)
    amounts, gains = rng.integers(1, LARGEST, (2, N)), rng.random(N)
    program = program_of(amounts, [120, 120], 0, False, 1)
    start = open_solver("auto", program).solve(program.round(-gains), Limits())
    round_ = program.round(gains)
    answer = BranchAndBound(program).solve(round_, Limits(0, 4), start)
    worth = answer.point.worth(round_)
    assert answer.stop is Stop.LIMIT
    assert worth < best_by_totals(gains, amounts)[120, 120] <= worth * (1 + answer.gap(round_))
    assert answer.gap(round_) == pytest.approx(answer.bound / worth - 1)


@pytest.mark.parametrize("seed", range(5))
def test_every_pair_that_fits_is_tried_though_the_allowed_loss_shrinks_meanwhile(seed):
    rng, sets = np.random.default_rng(seed), empty_sets(32)
    sets.loss[:], sets.key[:] = rng.random(64), rng.integers(4, size=64)
    fill_buckets(sets, 32, 0.5, 2.0)
    one, other, allowed, tried = 0, 32, 2.0, set()
    while other < 64:
        one, other, _ = next_pair(sets, (one, other, 64), (2.75, 3.25, allowed))
        tried.add((one - 1, other))
        allowed = 0.5  # As after a better point.
    losses, keys = (own[:32, None] + own[32:] for own in (sets.loss, sets.key))
    assert {(s, 32 + t) for s, t in np.argwhere((losses <= 0.5) & (keys == 3))} <= tried
