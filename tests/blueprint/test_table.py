import pytest

from shadowcat import InputError
from shadowcat.blueprint.table import read_rules

HEADER = "CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB,ONOFF,WEIGHT,SOFT\n"


def read(tmp_path, *rows):
    path = tmp_path / "rules.csv"
    path.write_text(HEADER + "".join(f"R{k},{row}\n" for k, row in enumerate(rows, 1)))
    return read_rules(path)


@pytest.mark.parametrize(
    ("row", "meaning"),
    [
        ("Number,Item,,30,30", "the test has exactly 30 items"),
        ("count,ITEM,Per Test,14.5,36", "the test has 14 to 36 items"),
        ("Number,Testlet,,2,3", "2 to 3 passages"),
        ("Number,Item,per set,4,6", "each passage used gives 4 to 6 items"),
        ("Number,Item,AREA,1,3", "1 to 3 items, for each AREA"),
        ("Number,Item,(FLAG),1,", "at least 1 items where (FLAG)"),
        ("Number,Item,X > 1,25%,50%", "items where X > 1 make up 25% to 50% of the test"),
        ("Sum,Stimulus,WORDS,,900", "the sum of WORDS over passages is at most 900"),
        (
            'Sum,Item,"W , X %in% c(1, 2)",1,Inf',
            "the sum of W over items where X %in% c(1, 2) is at least 1",
        ),
        ("Mean,Item,B[X == 1],-0.2,0.2", "the mean of B over items where X == 1 is -0.2 to 0.2"),
        ("Include,Item,X == 1,5,5", "all items where X == 1"),
        ("Not Include,Set,X == 1,,", "no passages where X == 1"),
        ("XOR,Item,X == 1,,", "at most one of the items where X == 1"),
        ("MutuallyExclusive,Item,X == 1,,", "at most one of the items where X == 1"),
        ("All Or None,Item,X == 1,,", "all or none of the items where X == 1"),
        ("Order,Passage,X,,", "passages come in ascending order of X"),
    ],
)
def test_each_form_of_row(tmp_path, row, meaning):
    (rule,) = read(tmp_path, row)
    assert rule.describe() == meaning


def test_switches_weights_and_softness(tmp_path):
    rules = read(tmp_path, "Nonsense,Item,?,,, off", "Number,Item,X > 1,1,2,ON,2.5,Yes")
    assert [(r.id, r.weight, r.soft) for r in rules] == [("R2", 2.5, True)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Number,Item,X == 1,,", "no bound"),
        ("Numbre,Item,,1,1", "did you mean 'Number'"),
        ("Number,Itme,,1,1", "did you mean 'Item'"),
        ("Number,Item,,ten,10", "LB is 'ten'"),
        ("Number,Item,,1,1,FALSE", "write OFF"),
        ("Enemy,Item,,,", "needs a CONDITION"),
        ("Number,Item,X > 1,1,2,,0", "weight must be above 0"),
    ],
)
def test_a_wrong_row_is_refused(tmp_path, row, message):
    with pytest.raises(InputError, match=rf"rules.csv, row 2 \(R1\): .*{message}"):
        read(tmp_path, row)


@pytest.mark.parametrize(("name", "cell"), [("WEIGHTS", "2"), ("IS_SOFT", "yes")])
def test_a_misnamed_optional_column_is_refused_and_a_note_is_not(tmp_path, name, cell):
    path = tmp_path / "rules.csv"
    path.write_text(f"TYPE,WHAT,CONDITION,LB,UB,{name}\nNumber,Item,,1,1,{cell}\n")
    with pytest.raises(InputError, match=f"{name} would not be used"):
        read_rules(path)
    path.write_text(f"TYPE,WHAT,CONDITION,LB,UB,{name}\nNumber,Item,,1,1,see the memo\n")
    assert len(read_rules(path)) == 1
