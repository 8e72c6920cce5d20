import numpy as np
import pytest

import shadowcat as sc
from tests.blueprints import N, random_case
from tests.support import small_bank


@pytest.mark.parametrize("seed", range(40))
def test_the_audit_agrees_with_the_rules_plain_meaning(seed):
    case, rng = random_case(seed, variable=seed % 2), np.random.default_rng(seed)
    design = sc.Design(case.bank, case.rules)
    for _ in range(25):
        test = rng.choice(N, rng.integers(1, 7), replace=False).tolist()
        found = sc.audit(design, [f"I{i}" for i in test])
        assert {name.partition(":")[0] for name in found} == case.broken(test)


def test_misses_are_in_each_rules_own_units():
    bank = small_bank(TIME=[10, 20, 60], AREA=["x", "x", "y"])
    rules = [
        sc.Length(3),
        sc.Sum("TIME", min=45),
        sc.Mean("TIME", max=12),
        sc.Count("AREA", min=1, max=1),
    ]
    assert sc.audit(sc.Design(bank, rules), ["I0", "I1", "I1"]) == {
        "C1": 1,
        "C2": 15,
        "C3": 3,
        "C4:x": 1,
        "C4:y": 1,
        "repeated item": 1,
    }
