"""Real banks, judged by tools that share no code with the product."""

import importlib
import sys

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from tests.support import SHARED, needs_shared, shared_design

pytestmark = needs_shared
BANKS = ["science", "reading", "fatigue", "bayes", "mars", "naep", "severe"]


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.syspath_prepend(SHARED / "tools")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return importlib.import_module("audit")


def judged(judge, model, folder):
    tests = judge.read_tests(model, folder / "responses.csv")
    return [len(judge.broken_rules(model, given)) for given, _ in tests]


@pytest.mark.parametrize("bank", BANKS)
def test_shadow_tests_are_valid_and_other_violations_are_counted_right(
    judge, bank, tmp_path, request
):
    if bank not in ("reading", "naep"):  # One with passages and one with dimensions draw them all.
        request.getfixturevalue("undrawn_plots")
    methods = ["shadow", "wdm", "mpi", "wpm", "proportional", "unconstrained"]
    design, model = sc.Design.load(shared_design(bank)), judge.load(shared_design(bank))
    study = sc.compare(design, 2 if bank == "severe" else 40, methods=methods, out=tmp_path)
    broken = {method: judged(judge, model, tmp_path / method) for method in methods}
    assert broken == {m: study[m].examinees["violations"].tolist() for m in methods}
    assert sum(broken["shadow"]) == 0
    assert max(sum(broken[m]) for m in methods[1:-1]) < sum(broken["unconstrained"]) / 2


@pytest.mark.parametrize(
    ("bank", "engine"),
    [
        ("science", "auto"),
        ("reading", "auto"),
        ("mars", "auto"),
        ("bayes", "cbc"),
        ("bayes", "scip"),
        ("bayes", "cp-sat"),
    ],
)
@pytest.mark.usefixtures("undrawn_plots")
def test_every_item_comes_from_an_optimal_shadow_test(judge, bank, engine, tmp_path):
    sc.simulate(sc.Design.load(shared_design(bank), {"solver.name": engine}), 1, out=tmp_path)
    model = judge.load(shared_design(bank))
    ((given, rows),) = judge.read_tests(model, tmp_path / "responses.csv")
    assert judge.worst_shortfall(model, given, rows["estimate_1"].to_numpy()) <= 2e-4


def test_a_replay_gives_testdesigns_item_sequences():
    design = shared_design("fatigue")
    ours = sc.simulate(sc.Design.load(design), answers=design.with_name("answers.csv")).responses
    theirs = pd.read_csv(SHARED / "reference" / "fatigue_testdesign_replay.csv")
    assert ours["item"].tolist() == theirs["item"].tolist()
    assert (ours["estimate_1"] - theirs["estimate_1"]).abs().max() < 0.005


def test_variable_length_on_a_real_bank(judge, tmp_path):
    design = sc.Design.load(shared_design("bayes"))
    rules = [sc.Length(min=15, max=36), *design.blueprint.rules[1:]]
    result = sc.simulate(sc.Design(design.bank, rules, stop={"max_se": 0.3}), 200, out=tmp_path)
    model, people = judge.load(shared_design("bayes")), result.examinees
    model.lower[0], model.upper[0] = 15, 36
    assert sum(judged(judge, model, tmp_path)) == 0
    assert people["length"].min() <= 27 < 33 < people["length"].max()
    imprecise = people["examinee"][people["se_1"] > 0.3]
    assert len(imprecise) > 10
    for label in imprecise[:25]:
        given = design.bank.places(result.responses.set_index("examinee")["item"][label]).tolist()
        longest, _ = model.solve(np.ones(len(design.bank)), *model.bounds(given))
        assert len(longest) == len(given)
