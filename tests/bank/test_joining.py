import numpy as np
import pytest
from scipy.special import expit, softmax

from shadowcat import InputError, import_bank
from shadowcat.irt.curves import probabilities

HEADER = "ID,MODEL,PAR1,PAR2,PAR3,PAR4\n"


def load(tmp_path, items, attributes=None, passages=None, D=None):
    paths = {}
    for name, text in (("source", items), ("attributes", attributes), ("passages", passages)):
        if text:
            paths[name] = tmp_path / f"{name.replace('source', 'items')}.csv"
            paths[name].write_text(text)
    return import_bank(**paths, D=D)


def right(p):
    return [1 - p, p]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("1PL,0.2", right(expit(0.3))),
        ("2,1.5,0.2", right(expit(0.45))),
        ("2pl,1.5,0.2,0", right(expit(0.45))),
        ("3PL,1.5,0.2,0.25", right(0.25 + 0.75 * expit(0.45))),
        ("4PL,1.5,0.2,0.25,0.9", right(0.25 + 0.65 * expit(0.45))),
        ("PC,1,-1", softmax([0, -0.5, 1])),
        ("PC,1,0", softmax([0, -0.5, 0])),
        ("GPC,2,1,-1", softmax([0, -1, 2])),
        ("GR,2,-1,1", -np.diff([1, expit(3), expit(-1), 0])),
    ],
)
def test_testdesigns_models(tmp_path, row, expected):
    bank = load(tmp_path, f"{HEADER}x,{row}\n")
    np.testing.assert_allclose(probabilities(bank.items, np.array([0.5]))[0], expected)


def test_d_scales_a_normal_metric(tmp_path):
    items = load(tmp_path, f"{HEADER}x,1PL,2\n", D=1.7).items
    assert (items.slopes[0, 0], items.intercepts[0, 1]) == (1.7, -3.4)


def test_rs_row_names_are_ids_and_attributes_join_by_id(tmp_path):
    bank = load(tmp_path, '"","a1","d"\n"b",1,0\n"a",1,0\n', "id,X,STID\na,1,NA\nb,2,P\n")
    assert list(bank.ids) == ["b", "a"]
    assert bank.attributes["X"].numbers.tolist() == [2, 1]
    assert bank.passage.tolist() == [0, -1]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([HEADER + "x,2PL,1,0\ny,2PL,1,0\nx,2PL,1,0\n"], "row 4: duplicate item id 'x'.* row 2"),
        ([HEADER + "x,2PL,-1,0\ny,3PL,1,0,1.2\n"], r"(?s)row 2 \(item x\).*slope.*row 3.*asympt"),
        ([HEADER + "x,1PL,1,-2,0\n"], "1PL item has 1 parameter"),
        ([HEADER + "x,2PL,1,0,0.2\n"], "2PL item has 2 parameter"),
        ([HEADER + "x,GPC,1,,0.2\n"], "PAR2 is blank"),
        ([HEADER + "x,GPC,1,0.5,0,0\n"], "padding"),
        ([HEADER + "x,GR,1,-2,-1,0\ny,GR,1,-2,-1,1\n"], "row 2 is 0.*padding"),
        (["id,a1,d,guess\nx,1,0,0.2\n"], "rename it to g"),
        (["id,a1,d1,d3\nx,1,1,0\n"], "without a gap"),
        (["ID,MODEL,PAR1,PAR2,PRA3\nx,GPC,1,1,2\n"], "PRA3 is not part"),
        ([HEADER + "x,GR,1,1,-1\n"], "out of order"),
        ([HEADER + "x,2PL,one,0\n"], "PAR1 is 'one', not a number"),
        ([HEADER + "x,2PL,1,9999\n"], "missing value"),
        ([HEADER + "x,GRM,1,0\n"], "did you mean 'GR'"),
        (["id,a,b,c,d\nx,1,0,0.2,1\n"], "cannot tell what the columns"),
        (["id,a1,d,c\nx,1,0,0.2\n"], "rename it to g"),
        (["id,a1,d,g\nx,1,0,-1.1\n"], "must be probabilities"),
        (["id,a1,a3,d\nx,1,1,0\n"], "without a gap"),
        (["id,a1,d\nx,1,\n"], "needs either d"),
        (["id,a1,d,X,x\nx,1,0,1,2\n"], "same name"),
        (["id,a1,d\nx,1,0\n", "id,X\ny,1\n"], r"(?s)attributes.csv, row 2: item 'y'.*item 'x'"),
        (["id,a1,d,X\nx,1,0,1\n", "id,X\nx,2\n"], "X is '2', but '1'"),
        (["id,a1,d,STID\nx,1,0,P\n", None, "STID\nQ\n"], "row 2: passage 'P' is not in"),
    ],
)
def test_a_wrong_bank_is_refused_with_file_row_and_cause(tmp_path, tables, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, *tables)
