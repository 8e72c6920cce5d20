import shadowcat as sc
from shadowcat.report.rules import rules_table
from tests.support import small_bank


def test_different_rules_with_one_id_have_a_row_each():
    bank = small_bank(AREA=[*"xy"] * 5)
    designs = {
        name: sc.Design(bank, [sc.Length(4), sc.Count('AREA == "x"', min=count, max=count)])
        for name, count in (("old", 1), ("new", 3))
    }
    study = sc.compare(designs, 3)
    rows = rules_table({name: own.violations for name, own in study.variants.items()}).rows
    assert [row[1:] for row in rows if row[0] == "C2"] == [
        ['exactly 1 items where AREA == "x"', "1", ""],
        ['exactly 3 items where AREA == "x"', "", "3"],
    ]
    assert [row[2:] for row in rows if row[0] == "C1"] == [["4", "4"]]
