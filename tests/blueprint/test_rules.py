import pandas as pd
import pytest

import shadowcat as sc
from tests.support import delivered, small_bank

BANK = small_bank(
    AREA=["algebra"] * 3 + ["geometry"] * 5,
    TIME=[1, 2, 3, 4, 5, 6, 7, None],
    STID=["A", "A", "B", "B", "B", "", "", ""],
    passages={"STID": ["A", "B"], "LB": [2, 1], "UB": [2, 2]},
)


def design(*rules):
    return sc.Design(BANK, [sc.Length(3), *rules])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sc.Count("TIME > 1"), "no bound"),
        (lambda: sc.Count("TIME > 1", min=3, max=2), "lower bound 3 is above"),
        (lambda: sc.Count("TIME > 1", min="120%"), "between 0% and 100%"),
        (lambda: sc.Sum("TIME", max="20%"), "only a count"),
        (lambda: sc.Length(0), "1 or more"),
        (lambda: sc.Length(3, soft=True), "cannot be soft"),
        (lambda: sc.Design(BANK, [sc.Exclude(["I0"])]), "need a Length"),
        (lambda: design(sc.Count('AREA == "algebar"', max=2)), "C2: .*did you mean 'algebra'"),
        (lambda: design(sc.Exclude('AREA == "Algebra"')), "did you mean 'algebra'"),
        (lambda: design(sc.Count("TIME > 50", min=1)), "the bank has none"),
        (lambda: design(sc.Include('ID %in% c("I1", "I99")')), "no id is 'I99'"),
        (lambda: design(sc.Enemies("TIME == 1")), "two or more"),
        (lambda: design(sc.Sum("TIME", max=9)), r"TIME has no value \(items, row 7\)"),
        (lambda: design(sc.Order("AREA")), "'algebra', not a number"),
        (lambda: design(sc.Exclude(pd.Series([True] * 8))), "indexed by id"),
        (lambda: design(sc.Exclude([True] * 8)), "indexed by id"),
        (lambda: design(sc.Enemies("TIME")), "'2', not TRUE or FALSE"),
        (lambda: sc.Count("TIME > 1", max=0.5), "write 50%"),
        (lambda: sc.Exclude(3), "where must be"),
        (lambda: sc.Length(2, of="passages"), "use Count"),
        (lambda: sc.Exposure(max_rate=25), "at most 1"),
    ],
)
def test_a_wrong_rule_is_refused(make, message):
    with pytest.raises(sc.InputError, match=message):
        make()


def test_more_items_than_an_area_has_is_refused_on_loading():
    with pytest.raises(sc.InfeasibleError, match=r"rule area.*at least 9.*only 3") as caught:
        design(sc.Count('AREA == "algebra"', min=9, id="area"))
    assert caught.value.conflict == ["area"]


def test_an_exclusion_that_no_longer_matches_only_warns():
    with pytest.warns(sc.DesignWarning, match="no AREA is 'retired'"):
        assert sc.check(design(sc.Exclude('AREA == "retired"'))).feasible


@pytest.mark.parametrize("rule", [sc.Exclude('S == "old"'), sc.Count(by="S", max=1)])
def test_values_that_differ_only_in_case_are_refused(rule):
    with pytest.raises(sc.InputError, match=r"(?i)'old' and 'old'; spell them alike"):
        sc.Design(small_bank(S=["old", "Old", "new"]), [sc.Length(1), rule])


def test_ones_and_zeros_are_flags_and_an_iterator_can_be_used_twice():
    bank = small_bank(id=[0, 1, 2, 3])
    rules = [sc.Length(4), sc.Exclude(pd.Series([0, 0, 0, 1])), sc.Exclude(iter([1, 2]))]
    for _ in range(2):
        assert sc.audit(sc.Design(bank, rules), [0, 1, 2, 3]) == {"C2": 1, "C3": 2}


def test_a_series_is_matched_by_id_in_any_order():
    flags = pd.Series({"I6": True, "I0": False, "I5": True})
    assert sc.audit(design(sc.Enemies(flags)), ["I5", "I6", "I7"]) == {"C2": 1}


def test_the_passages_own_sizes_hold_unless_a_rule_replaces_them():
    test = ["I0", "I5", "I6"]
    assert sc.audit(design(), test) == {"passage sizes": 1}
    assert sc.audit(design(sc.PerPassage(min=1, max=3)), test) == {}


def test_a_share_widens_to_whole_items():
    bank = small_bank(KIND=[1] * 20 + [0] * 30)
    quarter = sc.Design(bank, [sc.Length(30), sc.Count("KIND == 1", min="25%", max="25%")])
    misses = [sc.audit(quarter, bank.ids[20 - k : 50 - k]) for k in (6, 7, 8, 9)]
    assert misses == [{"C2": 1}, {}, {}, {"C2": 1}]


def test_including_a_passage_item_forces_only_it_and_its_passage():
    tests = delivered(sc.simulate(design(sc.Include(["I4"])), 60))
    assert set.intersection(*map(set, tests)) >= {"I4"}
    for other in set(BANK.ids) - {"I4"}:
        assert sc.check(design(sc.Include(["I4"]), sc.Exclude([other]))).feasible


@pytest.mark.parametrize("method", ["shadow", "wdm"])
def test_several_orders_are_sort_keys_with_the_first_outermost(method):
    bank = small_bank(PART=[2, 2, 1, 1, 1], KEY=[2, 1, 5, 3, 4])
    rules = [sc.Length(5), sc.Order("PART"), sc.Order("KEY")]
    both = sc.Design(bank, rules, selection={"method": method})
    assert delivered(sc.simulate(both, 1)) == [["I3", "I4", "I2", "I1", "I0"]]
    assert sc.audit(both, ["I3", "I4", "I2", "I1", "I0"]) == {}
    assert sc.audit(both, ["I1", "I0", "I3", "I4", "I2"]) == {"C2": 1}
    assert sc.audit(both, ["I4", "I3", "I2", "I1", "I0"]) == {"C3": 1}


def test_items_are_ordered_within_the_order_of_passages():
    passages = {"STID": ["A", "B"], "TURN": [2, 1]}
    bank = small_bank(KEY=[2, 1, 4, 3, 0], STID=[*"AABB", ""], passages=passages)
    both = sc.Design(bank, [sc.Length(5), sc.Order("KEY"), sc.Order("TURN", of="passages")])
    assert delivered(sc.simulate(both, 1)) == [["I3", "I2", "I1", "I0", "I4"]]
    assert sc.audit(both, ["I1", "I0", "I2", "I3", "I4"]) == {"C2": 1, "C3": 1}
