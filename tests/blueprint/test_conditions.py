import pytest

from shadowcat import InputError
from shadowcat.blueprint.conditions import match
from tests.support import small_bank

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
    assert match(condition, TABLE).rows.nonzero()[0].tolist() == rows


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
        match(condition, TABLE)
