"""The rows for an order across passages, against trying every order of delivery."""

import itertools

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import shadowcat as sc
from shadowcat.assembly.compiler import compile_blueprint
from shadowcat_solvers import Limits, Stop, open_solver
from shadowcat_solvers.branch_and_bound.solver import BranchAndBound
from tests.support import small_bank


def compiled_for(passage, keys, length, fewest):
    bank = small_bank(STID=[f"P{s}" if s >= 0 else "" for s in passage], KEY=keys)
    rules = [sc.Length(length), sc.PerPassage(min=fewest, max=4), sc.Order("KEY")]
    return compile_blueprint(sc.Design(bank, rules).blueprint)


def deliverable(test, passage, keys, fewest):
    pieces = [[keys[i]] for i in test if passage[i] < 0]
    for s in {passage[i] for i in test} - {-1}:
        pieces.append(sorted(keys[i] for i in test if passage[i] == s))
        if len(pieces[-1]) < fewest:
            return False
    return any(
        all(one[-1] <= other[0] for one, other in itertools.pairwise(order))
        for order in itertools.permutations(pieces)
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_optimum_is_the_best_set_that_can_be_given_in_order(seed):
    rng = np.random.default_rng(seed)
    passage, fewest = [0] * 4 + [1] * 4 + [2] * 4 + [-1], 1 + seed % 3
    keys = rng.integers([2, 3, 5, 30][seed % 4], size=13)
    tests = itertools.combinations(range(13), 5)
    valid = [list(test) for test in tests if deliverable(test, passage, keys, fewest)]
    compiled = compiled_for(passage, keys, 5, fewest)
    solver, answer = open_solver("auto", compiled.program), None
    for gains in rng.normal(size=(8, 13)):
        round_ = compiled.round()
        round_.objective[:13] = gains
        round_.lower[held := rng.integers(13)] = 1
        answer = solver.solve(round_, Limits(0), answer)
        best = max((gains[test].sum() for test in valid if held in test), default=None)
        assert (answer.point and answer.point.worth(round_)) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_pricing_a_passage_by_its_spans_loses_no_optimum(seed):
    rng = np.random.default_rng(seed)
    compiled = compiled_for(np.arange(160) // 8, rng.integers(3 + seed, size=160), 14, 3)
    solver, answer = open_solver("auto", compiled.program), None
    for gains in rng.random((2, 160)):
        round_ = compiled.round()
        round_.objective[:160] = gains
        answer = solver.solve(round_, Limits(0), answer)
        best = milp(
            -round_.objective,
            constraints=LinearConstraint(compiled.program.matrix, *round_[3:]),
            bounds=Bounds(0, 1),
            integrality=np.ones(len(round_.upper)),
            options={"mip_rel_gap": 0},
        )
        assert answer.point.worth(round_) == pytest.approx(-best.fun)


def test_keys_that_agree_with_the_passages_need_no_column():
    assert len(compiled_for(np.arange(60) // 6, np.arange(60), 12, 3).upper) == 60 + 10


@pytest.mark.parametrize("seed", range(6))
def test_equal_gains_do_not_stall_the_simplex(seed):
    rng = np.random.default_rng(seed)
    bank = small_bank(STID=[f"P{i // 8}" for i in range(120)], KEY=rng.integers(8, size=120))
    rules = [sc.Length(9), sc.PerPassage(min=1, max=1 + seed % 2), sc.Order("KEY")]
    compiled = compile_blueprint(sc.Design(bank, rules).blueprint)
    round_ = compiled.round()
    round_.objective[:120] = 1
    answer = BranchAndBound(compiled.program).solve(round_, Limits())
    assert (answer.stop, answer.point.worth(round_)) == (Stop.OPTIMAL, 9)
