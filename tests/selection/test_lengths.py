import numpy as np
import pytest

import shadowcat as sc
from tests.support import small_bank

BANK = small_bank(
    STID=[f"P{i // 10}" for i in range(200)], PART=np.arange(200) // 50, TIME=[1] * 200
)
CLOSING = {
    "passages": [sc.Count(of="passages", max=4), sc.PerPassage(min=3, max=8)],
    "order": [sc.Order("PART"), sc.Count(by="PART", min="25%", max="25%")],
}


@pytest.mark.parametrize("rules", CLOSING.values(), ids=CLOSING)
def test_a_test_is_planned_as_long_as_its_stop_rule_needs(rules):
    def lengths(error):
        design = sc.Design(BANK, [sc.Length(min=12, max=32), *rules], stop={"max_se": error})
        result = sc.simulate(design, 60)
        assert result.figures["valid_tests"] == 1
        cut_short = result.examinees.query("length < 24")
        assert (cut_short["se_1"] > 1.1 * error).sum() <= 3
        return result.examinees["length"]

    assert lengths(0.7).max() == 12
    assert 16 < lengths(0.3).median() < 30
    assert lengths(0.05).min() == 32


def test_a_long_plan_does_not_keep_a_valid_test_from_stopping():
    rules = [sc.Length(min=5, max=20), sc.Sum("TIME", max=100)]
    stop = {"max_se": 0.01, "rules": [lambda progress: progress.length >= 7]}
    result = sc.simulate(sc.Design(small_bank(TIME=[1] * 40), rules, stop=stop), 5)
    assert result.examinees["length"].tolist() == [7] * 5
