"""Implied counts, against every valid test of small blueprints."""

import itertools

import numpy as np
import pytest

import shadowcat as sc
from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.assembly.implied import ImpliedCounts
from shadowcat.blueprint.blueprint import Blueprint
from tests.blueprints import N, random_case
from tests.support import small_bank


def implied_by(bank, rules):
    blueprint = Blueprint.bind(bank, rules)
    usable = compile_blueprint(blueprint).usable(bank)
    return ImpliedCounts(blueprint, usable), usable


def ranges(implied, usable, length):
    """Each count's least and greatest value before any item is given, by its columns."""
    outlook = implied.after(np.empty(0, np.int64), usable, length)
    columns = [tuple(own.tolist()) for own in implied.members]
    return dict(zip(columns, zip(outlook.owed, outlook.room, strict=True), strict=False))


@pytest.mark.parametrize("seed", range(60))
def test_no_valid_test_is_ruled_out_and_every_invalid_one_is_at_its_end(seed):
    case = random_case(seed, variable=seed % 2)
    implied, usable = implied_by(case.bank, case.rules)
    unordered = [
        holds
        for rule, holds in zip(case.rules, case.holds, strict=True)
        if not isinstance(rule, sc.Order)
    ]
    for test in map(np.array, case.sets()):
        if not usable[test].all():
            continue
        is_valid = all(holds(test.tolist()) for holds in unordered)
        assert (implied.after(test, usable, len(test)).conflict == 0) == is_valid
        if not is_valid:
            continue
        columns = {*test, *(N + s for s in case.bank.passage[test] if s >= 0)}
        for members, (lower, upper) in ranges(implied, usable, len(test)).items():
            assert lower <= len(columns.intersection(members)) <= upper
        for m, pool in itertools.product(range(len(test)), [usable, np.isin(range(N), test)]):
            outlook = implied.after(test[:m], pool, len(test))
            assert (outlook.conflict, outlook.misses[test[m:]].any()) == (0, False)


def test_quotas_on_items_are_rounded_to_whole_passages():
    bank = small_bank(
        STID=[f"P{i // 5}" for i in range(40)] + [""] * 20,
        PART=["story"] * 20 + ["report"] * 20 + ["alone"] * 20,
    )
    rules = [
        sc.Length(17),
        sc.PerPassage(min=3, max=4),
        sc.Count('PART == "story"', min=7, max=8),
        sc.Count('PART == "report"', min=2, max=5),
        sc.Count('PART == "alone"', min=3, max=5),
    ]
    found = ranges(*implied_by(bank, rules), 17)
    # One report gives at most 4 items, so the other parts must give all that they may.
    assert [found[tuple(range(a, a + 20))] for a in (0, 20, 40)] == [(8, 8), (4, 4), (5, 5)]
    assert [found[tuple(range(a, a + 4))] for a in (60, 64)] == [(2, 2), (1, 1)]


def test_a_part_makes_up_for_another_that_cannot_serve_a_quota():
    bank = small_bank(AREA=["x"] * 40 + ["y"] * 40, DEEP=[i < 30 for i in range(80)])
    rules = [sc.Length(8), sc.Count(by="AREA", min=4, max=4), sc.Count("(DEEP)", min=4)]
    assert ranges(*implied_by(bank, rules), 8)[tuple(range(30, 40))] == (0, 0)
    bank = small_bank(AREA=["x"] * 40 + ["y"] * 40, DEEP=[i < 30 or i == 79 for i in range(80)])
    assert ranges(*implied_by(bank, rules), 8)[tuple(range(30, 40))] == (0, 1)
