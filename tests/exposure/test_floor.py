from collections import Counter

import numpy as np
import pytest
from scipy.optimize import linprog

import shadowcat as sc
from tests.blueprints import N, random_case
from tests.support import needs_shared, shared_design, small_bank


@pytest.mark.parametrize("seed", range(60))
def test_the_lowest_exposure_is_that_of_the_best_mix_of_all_valid_tests(seed):
    case = random_case(seed)
    rules = [rule for rule in case.rules if not isinstance(rule, sc.Include)]
    case.holds = [h for h, rule in zip(case.holds, case.rules, strict=True) if rule in rules]
    case.rules, design = rules, sc.Design(case.bank, rules)
    valid, found = case.valid_sets(), sc.check(design)
    assert found.feasible == bool(valid)
    if not valid:
        return
    uses = np.array([np.isin(np.arange(N), chosen) for chosen in valid]).T
    mix = [0] * len(valid)
    lowest = linprog(
        [*mix, 1], np.c_[uses, -np.ones(N)], np.zeros(N), [[1] * len(mix) + [0]], [1]
    ).fun
    assert found.lowest_exposure == pytest.approx(lowest, abs=1.1e-4)
    assert found.never_given == [f"I{i}" for i in np.flatnonzero(~uses.any(1))]
    assert sc.check(
        design.varied({"exposure.max_rate": found.lowest_exposure}), quick=True
    ).feasible
    refused = sc.check(design.varied({"exposure.max_rate": lowest - 0.01}))
    assert (refused.feasible, refused.conflict) == (False, ["exposure.max_rate"])
    assert refused.mend[0].upper == pytest.approx(lowest, abs=1.1e-4)


@needs_shared
def test_a_limit_below_a_third_is_refused_on_naep():
    with pytest.raises(sc.InfeasibleError, match=r"lowest that could work is 0\.3334"):
        sc.simulate(sc.Design.load(shared_design("naep"), {"exposure.max_rate": 0.25}), 1)


def test_check_reports_progress_up_to_each_total():
    bank = small_bank(AREA=[*"xxxxxxyyyz"])
    rules = [
        sc.Length(min=2, max=3),
        sc.Count('AREA == "z"', max=0),
        sc.Count('AREA == "y"', min=1, max=1),
    ]
    done = Counter()
    sc.check(sc.Design(bank, rules), progress=lambda name, n, of: done.update({(name, of): n}))
    assert done == {("lengths", 2): 2, ("items", 10): 10, ("exposure", 60): 60}
