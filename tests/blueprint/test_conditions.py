import pandas as pd
import pytest

import shadowcat as sc
from shadowcat import InputError
from shadowcat.blueprint.conditions import Match
from tests.support import ROOT, small_bank

TABLE = small_bank(
    id=["007", "8", "NA", "x"],
    LEVEL=[1, 2, 3, None],
    FLAG=[True, False, True, None],
    SEX=["F", "F", "F", "F"],
    **{"Content Area": ["alg", "geo", "", "it's"], "Other": [1, 3, 2, 2]},
).attributes


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("LEVEL == 2", [1]),
        ("LEVEL != 2", [0, 2]),
        ("!(LEVEL == 2)", [0, 2]),
        ("2 <= LEVEL", [1, 2]),
        ("LEVEL > -1e3 & level < 2.5", [0, 1]),
        ('LEVEL == "2"', [1]),
        ("LEVEL %in% c(1, 3)", [0, 2]),
        ("LEVEL %in% 2:3", [1, 2]),
        ("LEVEL %in% c(1:2, NA)", [0, 1, 3]),
        ("!LEVEL %in% c(1, 3)", [1, 3]),
        ("is.na(LEVEL)", [3]),
        ("!is.na(LEVEL) & LEVEL >= 3", [2]),
        ("LEVEL == 1 | LEVEL == 2 & OTHER == 1", [0]),
        ("(LEVEL == 1 || LEVEL == 2) && OTHER == 3", [1]),
        ("LEVEL == 1 | OTHER == 2", [0, 2, 3]),
        ("LEVEL < OTHER", [1]),
        ("CONTENT.AREA == 'alg'", [0]),
        ('`Content Area` == "it\'s"', [3]),
        ("content_area == \u201cgeo\u201d", [1]),
        ('CONTENT.AREA != "alg"', [1, 2, 3]),
        ('CONTENT.AREA == ""', [2]),
        ("is.na(CONTENT.AREA)", [2]),
        ("(FLAG)", [0, 2]),
        ("!FLAG", [1]),
        ("FLAG == TRUE", [0, 2]),
        ('SEX == "F"', [0, 1, 2, 3]),
        ('ID == "007"', [0]),
        ('ID == "7"', []),
        ("ID %in% c(7, 8)", [0, 1]),
        ('ID == "NA"', [2]),
        (" | ".join(["LEVEL == 9"] * 2000 + ["LEVEL == 1"]), [0]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_a_condition_matches(condition, rows):
    assert Match(condition, TABLE).rows.nonzero()[0].tolist() == rows


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("LEVLE == 1", "no column 'LEVLE'; did you mean 'LEVEL'"),
        ("LEVEL = 1", "write == to compare"),
        ("LEVEL ==", "ends too early"),
        ("LEVEL == 1 and OTHER == 2", r"join comparisons with & or \|"),
        ('CONTENT.AREA == "alg', "quote is not closed"),
        ("CONTENT.AREA == alg", "put text in quotes"),
        ("LEVEL == c(1, 2)", "%in%"),
        ("LEVEL == NA", r"is\.na"),
        ("CONTENT.AREA > 1", "'alg', not a number.*row 0"),
        ("(CONTENT.AREA)", "not TRUE or FALSE"),
        ('system("ls")', "cannot call system"),
        ("LEVEL %in% 1:1e12", "at most"),
        ("!" * 5000 + "FLAG", "nest at most"),
    ],
    ids=lambda value: value[:40],
)
def test_a_wrong_condition_is_refused_with_its_cause(condition, message):
    with pytest.raises(InputError, match=message):
        Match(condition, TABLE)


LISTS = small_bank(
    id=list("abcde"),
    S=["N1", "N1.2;G2", "n10", "", "NA"],
    W=["\u00e9t\u00e9", "1", "[x]", "2", "3"],
).attributes


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ('grepl("N1", S)', [0, 1]),
        ('!grepl("N", S)', [2, 3, 4]),
        ('grepl("N", S) == FALSE', [2, 3, 4]),
        ('grepl("^$", S)', [3]),
        ('grepl("n1", S, ignore.case = TRUE)', [0, 1, 2]),
        ('grepl("n1", S, T)', [0, 1, 2]),
        ('grepl(x = S, "G2|10")', [1, 2]),
        ('grepl(".", S, fixed=TRUE)', [1]),
        (r'grepl("1\\.", S)', [1]),
        (r'grepl("\d\d", S, perl = TRUE)', [2]),
        (r'grepl("\\<G2\\>", S)', [1]),
        ('grepl("^[[:alpha:]]+$", W)', [0]),
        ('grepl("[][]", W)', [2]),
    ],
)
def test_grepl_as_in_r(condition, rows):
    assert Match(condition, LISTS).rows.nonzero()[0].tolist() == rows


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ('grepl(S, "N1")', "one pattern in quotes"),
        ('grepl("N1")', "a pattern and a column"),
        ('grepl("N1", S, ignorecase = TRUE)', "did you mean 'ignore.case'"),
        ('grepl("N1", S, fixed = TRUE, ignore.case = TRUE)', "give only one"),
        ('grepl("(N1", S)', "unclosed group"),
        (r'grepl("(N)\\1", S)', "backreferences"),
        ('grepl("((a{99}){99}){99}", S)', "at most 10,000"),
        ('grepl("(a{99})(?i:){1}{99999}", S)', "at most 10,000"),
        ("|".join(['grepl("a{9000}", S)'] * 3), "too long"),
        ("S %in% c(1:999999, 1:999999, 1:999999)", "too long"),
    ],
    ids=lambda value: value[:40],
)
def test_a_wrong_or_costly_pattern_is_refused(condition, message):
    with pytest.raises(InputError, match=message):
        Match(condition, LISTS)


def test_a_pattern_that_would_backtrack_for_ever_ends():
    table = small_bank(id=["x", "y"], S=["a" * 200 + "b", "aa"]).attributes
    assert Match('grepl("^(a+)+$", S)', table).rows.tolist() == [False, True]


@pytest.mark.parametrize(
    "cells",
    [
        ["05.03.2024", "01.06.2024", "02.11.2024"],
        ["05/03/2024", "01/06/2024", "30/06/2024"],
        ["3/5/2024", "6/1/2024 12:00 AM", "6/30/2024"],
        ["5-Mar-2024", "June 1, 2024", "2nd Sept. 2024 09:30"],
        ["2024/3/5", "2024-06-01 00:00:00", "2024-06-01T09:30"],
        pd.to_datetime(["2024-03-05", "2024-06-01", "2024-11-02"]),
    ],
)
def test_dates_compare_as_dates(cells):
    table = small_bank(id=list("abcd"), W=[*cells, None]).attributes
    for sign, rows in {">=": [1, 2], "<=": [0, 1], "==": [1], ">": [2]}.items():
        assert Match(f'W {sign} "2024-06-01"', table).rows.nonzero()[0].tolist() == rows
    assert Match('W < "2024-06"', table).rows.nonzero()[0].tolist() == [0]


@pytest.mark.parametrize(
    "cells",
    [
        ["05/03/2024", "01/06/2024"],
        ["5-Mar-24", "1-Jun-24"],
        ["30.06.24", "01.07.24"],
        ["2024-06-01", "pending"],
        ["2024-06-01", "#VALUE!"],
    ],
)
def test_uncertain_dates_are_refused(cells):
    with pytest.raises(InputError, match=r"year-month-day|spreadsheet's error"):
        Match('W >= "2024-06-01"', small_bank(id=["a", "b"], W=cells).attributes)


@pytest.mark.parametrize(("name", "ids"), [("lists", "Q1 Q2 Q4"), ("dates", "Q2 Q4 Q6")])
def test_the_sample_designs(name, ids):
    design = sc.Design.load(ROOT / "tests" / "formats" / "samples" / name / "design.toml")
    assert list(sc.check(design, quick=True).rules[1].ids) == ids.split()


def test_a_thousands_separator_does_not_hide_a_cell():
    with pytest.raises(InputError, match=r"'1,200'.*ambiguous"):
        Match("W %in% c(850, 1200)", small_bank(id=["a", "b"], W=["1,200", "850"]).attributes)


@pytest.mark.parametrize("slip", ["number  sense", "number sense.", "\uff4eumber sense"])
def test_a_slip_of_spelling_does_not_hide_a_cell(slip):
    bank = small_bank(id=["a", "b"], W=["number sense", slip])
    with pytest.raises(InputError, match="spell them alike"):
        sc.Design(bank, [sc.Length(1), sc.Exclude('W == "number sense"')])
