"""Rules that lapse, judged again from the table of responses."""

import re

import numpy as np
import pytest

import shadowcat as sc
from tests.support import small_bank

# The steepest items are the ones that are held back.
BANK = small_bank(a1=[3.0] * 10 + [1.2] * 50, OFF=[1] * 10 + [0] * 50)


def held_back(until, **sections):
    return sc.Design(
        BANK, [sc.Length(12), sc.Exclude("OFF == 1", until=until, id="off")], **sections
    )


@pytest.mark.parametrize("method", ["shadow", "wdm", "mpi"])
@pytest.mark.parametrize(
    ("until", "query"),
    [
        ("GIVEN >= 4 & HIGH < 0.4", "position >= 4 and estimate_1 + 1.96 * se_1 < 0.4"),
        ("(0 < low_1) | !(SE >= 0.5)", "estimate_1 - 1.96 * se_1 > 0 or se_1 < 0.5"),
    ],
)
def test_a_rule_holds_until_its_condition_is_first_true(until, query, method):
    result = sc.simulate(held_back(until, selection={"method": method}), 40)
    rows = result.responses
    lapsed = rows.query(query).groupby("examinee")["position"].min()
    reported = result.examinees.set_index("examinee")["lapsed_off"].dropna()
    assert reported.to_dict() == lapsed.to_dict() and result.figures["valid_tests"] == 1
    off = rows[rows["item"].str[1:].astype(int) < 10]
    assert len(off) and (off["position"] > off["examinee"].map(lapsed)).all()


def test_the_audit_judges_a_test_from_its_own_history():
    design, usual = held_back("GIVEN >= 3 & ESTIMATE > 0"), [f"I{k}" for k in range(10, 21)]
    early, late = [*usual[:2], "I0", *usual[2:]], [*usual[:3], "I0", *usual[3:]]
    assert sc.audit(design, late, scores=[1] * 12) == {}
    assert sc.audit(design, dict.fromkeys(late, 0)) == {"off": 1}
    assert sc.audit(design, early, scores=[1] * 12) == {"off": 1}
    # It is dropped for good, though the estimate falls again.
    assert sc.audit(design, [*usual, "I0"], scores=[1] * 3 + [0] * 9) == {}
    with pytest.raises(sc.InputError, match="scores are needed"):
        sc.audit(design, late)


def test_a_length_that_lapses_extends_the_tests_that_need_it():
    rules = [sc.Length(min=5, max=9), sc.Length(max=5, until="GIVEN == 5 & SE > 0.45")]
    result = sc.simulate(sc.Design(BANK, rules), 60)
    at_five = result.responses.query("position == 5")["se_1"].to_numpy()
    assert result.examinees["length"].tolist() == np.where(at_five > 0.45, 9, 5).tolist()
    assert result.examinees["length"].nunique() == 2 and result.figures["valid_tests"] == 1


def test_select_finds_the_lapse_from_the_scores():
    engine = sc.Engine(held_back("GIVEN >= 2 & ESTIMATE > 0"))
    assert int(engine.select(["I20", "I21"], scores=[1, 1])[1:]) < 10
    assert int(engine.select(["I20", "I21"], scores=[0, 0])[1:]) >= 10


@pytest.mark.parametrize(
    ("rule", "dimensions", "message"),
    [
        (sc.Exclude(["I0"], until="THETA > 1"), 1, "rule C2: UNTIL: it cannot name THETA"),
        (sc.Exclude(["I0"], until="SE < 1"), 2, "UNTIL: SE needs its dimension: SE_1, SE_2"),
        (sc.Exclude(["I0"], until="GIVEN"), 1, "UNTIL: it must compare figures with numbers"),
        (sc.Exclude(["I0"], until='GIVEN > "a"'), 1, "UNTIL: a comparison needs a figure"),
        (sc.Order("K", until="GIVEN > 1"), 1, "rule C2: an order cannot lapse"),
    ],
)
def test_a_wrong_condition_is_refused_on_loading(rule, dimensions, message):
    with pytest.raises(sc.InputError, match=re.escape(message)):
        sc.Design(small_bank(K=range(9), dimensions=dimensions), [sc.Length(3), rule])
