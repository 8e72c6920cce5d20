import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import shadowcat as sc
from tests.support import SHARED, needs_shared, shared_design

SAMPLES = SHARED / "formats"
WINSTEPS = "; ITEM\n;ENTRY MEASURE ST COUNT SCORE MODLSE NAME\n"


def imported(path, out, layout, **options):
    """Read back from the files that ``import`` writes, which must lose nothing."""
    bank = sc.import_bank(path, layout, out=out, **options)
    again = sc.import_bank(out / "items.csv")
    assert list(again.ids) == list(bank.ids)
    assert all(np.array_equal(a, b) for a, b in zip(again.items, bank.items, strict=True))
    return bank


@needs_shared
@pytest.mark.parametrize("name", ["items", "mod2values"])
def test_mirt_against_its_own_probabilities(name, tmp_path):
    bank = imported(SAMPLES / f"mirt/mixed_2d_{name}.csv", tmp_path, "mirt")
    for row in pd.read_csv(SAMPLES / "mirt/mixed_2d_probtrace.csv").to_numpy():
        found = sc.probabilities(bank, row[:2]).to_numpy().ravel()
        assert found[~np.isnan(found)] == pytest.approx(row[2:])
    assert name == "items" or bank.origin.population == ([0, 0], [[1, 0.4], [0.4, 1]])


@needs_shared
def test_irtpars_needs_its_models_and_then_equals_coef(tmp_path):
    path = SAMPLES / "mirt/mixed_1d_IRTpars.csv"
    with pytest.raises(sc.InputError, match=r"(?s)row 5 \(item grm\).*several models.*row 6"):
        sc.import_bank(path, "mirt")
    bank = imported(path, tmp_path, "mirt", model={"*": "graded", "gpcm": "gpcm"})
    coef = sc.import_bank(SAMPLES / "mirt/mixed_1d_items.csv")
    pd.testing.assert_frame_equal(sc.probabilities(bank, 0.7), sc.probabilities(coef, 0.7))


@needs_shared
def test_flexmirt_against_its_printed_table(tmp_path):
    bank = imported(SAMPLES / "flexmirt/3PLM_example-prm.txt", tmp_path, "flexmirt")
    text = (SAMPLES / "flexmirt/3PLM_example-irt.txt").read_text().partition("3PL Items")[2]
    printed = np.array([line.split()[2:] for line in text.splitlines()[2:14]], float)
    found = np.c_[sc.mdisc(bank), sc.mdiff(bank), bank.items.asymptotes[:, 0]]
    assert found == pytest.approx(printed[:, [1, 6, 11]], abs=0.0051)
    mixed = imported(SAMPLES / "flexmirt/flexmirt_sample-prm.txt", tmp_path / "b", "flexmirt")
    assert sc.probabilities(mixed, 0).loc["AFR3", 4] == pytest.approx(expit(-1.0930277))
    assert len(sc.import_bank(SAMPLES / "flexmirt/2PLM_example-prm.txt", "flexmirt")) == 12


@needs_shared
def test_naep_against_the_converted_bank(tmp_path):
    names = ["number", "measurement", "geometry", "data", "algebra"]
    path = SAMPLES / "naep/math_g8_2009.csv"
    bank, theta = imported(path, tmp_path, "naep", dimensions=names), [-1, 0, 1, 0.5, 2]
    expected = sc.probabilities(sc.Design.load(shared_design("naep")).bank, theta)
    pd.testing.assert_frame_equal(sc.probabilities(bank, theta), expected, atol=1e-4)
    with pytest.raises(sc.InputError, match="in the order of the covariance"):
        sc.Design(sc.import_bank(path, "naep"), [sc.Length(5)], prior={"covariance": np.eye(5)})


@needs_shared
@pytest.mark.parametrize(
    ("file", "layout", "D", "size", "item", "abc"),
    [
        ("bilog/C12303PL.PAR", "bilog", 1.7, 64, "E02", (0.80202, -1.61683, 0.36131)),
        ("bilog/C12302PL.PAR", "bilog", 1, 64, "E01", (0.4325, -0.5498, 0)),
        ("catr/tcals.txt", "catr", 1, 85, "2", (1.174, -2.411, 0.212)),
        ("winsteps/lsat_ifile.txt", "winsteps", None, 5, "Item 2", (1, 0.56, 0)),
    ],
)
def test_other_samples(file, layout, D, size, item, abc, tmp_path):
    bank, (a, b, c) = imported(SAMPLES / file, tmp_path, layout, D=D), abc
    right = c + (1 - c) * expit((D or 1) * a * (1 - b))
    assert (len(bank), sc.probabilities(bank, 1).loc[item, 1]) == (size, pytest.approx(right))
    for arguments, message in [((), "layout"), ((layout,), "metric")][: 2 if D else 1]:
        with pytest.raises(sc.InputError, match=message):
            sc.import_bank(SAMPLES / file, *arguments)


def graded(*logits):
    return -np.diff([1, *expit(logits), 0])


@pytest.mark.parametrize(
    ("layout", "text", "options", "expected"),
    [
        ("abc", "id,a,b,c\nx,1,0,0.2", {"D": 1.7}, [0.8 * expit(-1.7), 0.2 + 0.8 * expit(1.7)]),
        ("abc", "Code;Hard\nx;0,5", {"D": 1, "columns": {"id": "code", "b": "HARD"}}, graded(0.5)),
        ("abc", "id,a,b1,b2,model\nx,2,-1,2,GRM", {"D": 1}, graded(4, -2)),
        ("catsim", "2.0e+00 5.0e-01 0.0e+00 9.0e-01 0.3", {}, [1 - 0.9 * expit(1), 0.9 * expit(1)]),
        ("catsim", "0.5", {}, graded(0.5)),
        ("catr", '"a" "b" "c" "d"\n"1" 2 0.5 0 1', {"D": 1}, graded(1)),
        ("catr", "alphaj,betaj1,betaj2\n2,-1,2", {"D": 1, "model": "GRM"}, graded(4, -2)),
        ("catr", "alphaj,bj,c1,c2\n2,1,2,-1", {"D": 1, "model": "MGRM"}, graded(4, -2)),
        ("catr", "deltaj1,deltaj2\n-1,2", {"D": 2, "model": "PCM"}, softmax([0, 4, 2])),
        ("catr", "2,-1,2", {"D": 1, "model": "GPCM"}, softmax([0, 4, 2])),
        ("catr", "lambdaj,delta1,delta2\n1,-2,1", {"D": 1, "model": "RSM"}, softmax([0, 2, 1])),
        ("catr", "alpha1,c1,alpha2,c2\n1,2,3,-1", {"D": 1, "model": "NRM"}, softmax([0, 3, 2])),
        ("flexmirt", "1\tx\t1\t1\t3\t3\t0\t1\t0\t2\t0\t0.5\t1", {}, softmax([0, 3.5, 5])),
        ("flexmirt", "1\tx\t1\t1\t3\t3\t1\t1\t0.5\t2\t1\t3\t-1", {}, softmax([0, 4, 3])),
        ("flexmirt", "1\tx\t1\t1\t2\t2\t0\t1\n1\tx\t2\t1\t2\t2\t1\t1", {"group": "2"}, graded(2)),
        ("winsteps", "ENTRY,MEASURE,STATUS,COUNT,SCORE,ERROR\n1,.5,1,100,50,.22", {}, graded(0.5)),
    ],
)
def test_each_model_at_ability_1(layout, text, options, expected, tmp_path):
    (tmp_path / "bank").write_text(text + "\n")
    bank = imported(tmp_path / "bank", tmp_path / "out", layout, **options)
    assert sc.probabilities(bank, 1).iloc[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("layout", "text", "options", "message"),
    [
        ("abc", "id,a,b,c,d\nx,1,0,0.2,1", {"D": 1}, "the column d is not part"),
        ("abc", "id,slope,b\nx,2,0", {"D": 1}, "the column slope is not part"),
        (
            "abc",
            "id,a,b\nx,1,0",
            {"D": 1, "columns": {"c": "gues"}},
            "no table has a column 'gues'",
        ),
        ("abc", "id,a,b\nx,1,\nx,-1,0\nz,1,q", {"D": 1}, r"(?s)duplicate.*row 2.*row 3.*row 4"),
        ("catr", "2,-1,0.2,1", {"D": 1}, "give catR's model"),
        ("mirt", "id,a1,d\nx,1,0", {"D": 1.7}, "always on the metric D = 1"),
        ("mirt", "item,class,name,value\nx,partcomp,a1,1", {}, "class partcomp is not supported"),
        ("flexmirt", "1\tx\t1\t1\t2\t2\t0\t1\n1\tx\t2\t1\t2\t2\t1\t1", {}, "parameters for 1, 2"),
        ("flexmirt", "x\t1\t2\t2\t1.5\t0.3", {}, "IRTPRO"),
        ("flexmirt", "1\tx\t1\t1\t1\t2\t0\t1", {}, "too few fields"),
        (
            "winsteps",
            WINSTEPS + "1 0.5 1 100 150 .11                 x",
            {},
            "do not fit dichotomous",
        ),
        ("winsteps", WINSTEPS + "1 55.0 1 100 50 2.2                 x", {}, "USCALE"),
        ("bilog", "t\n\n   1   2\n   2\n", {"D": 1}, "announces 2 items"),
    ],
)
def test_doubt_is_refused_and_nothing_is_written(layout, text, options, message, tmp_path):
    (tmp_path / "bank").write_text(text + "\n")
    with pytest.raises(sc.InputError, match=re.compile(message)):
        sc.import_bank(tmp_path / "bank", layout, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_listed_enemies_are_pairs():
    items = pd.DataFrame(
        {"id": ["a", "b b", "007", "d"], "a1": 1, "d": 0, "E": ["b b; 007", "", "a", None]}
    )
    design = sc.Design(sc.Bank.from_frame(items), [sc.Length(2), sc.Enemies(listed="E")])
    tests = [["a", "b b"], ["007", "a"], ["b b", "007"]]
    assert [bool(sc.audit(design, test)) for test in tests] == [True, True, False]
    with pytest.raises(sc.InputError, match="row 0: E lists '7'"):
        sc.Design(sc.Bank.from_frame(items.assign(E="7")), [sc.Length(2), sc.Enemies(listed="E")])


def test_a_row_of_data_is_never_taken_for_the_header(tmp_path):
    path = tmp_path / "bank.csv"
    for top in ("", "0,1,2,3\n", "Title,B\na,b,c,d\n"):
        path.write_text(f"{top}1.2,0.5,0.1,1\n0.8,-1,0,1\n0.9,2,0.2,1\n")
        assert sc.mdisc(sc.import_bank(path, "catsim")).tolist() == [1.2, 0.8, 0.9]


@pytest.mark.parametrize(
    ("layout", "text", "options", "message"),
    [
        ("abc", "id,a,b\nq,1,0\n\nid,a,b,c\ns,1,1,.2", {}, "more cells than the header"),
        ("abc", "id,steep,b\nq,1.2,0", {}, "If steep is the slope"),
        ("abc", "id,a,b,c_est\nq,1,0,.2", {}, "c_est is not part"),
        ("abc", "id,a,b,tau1\nq,1,0,.2", {}, "tau1 is not part"),
        ("abc", "id,a,b,c\nq,1,0,#N/A", {}, "C is '#N/A'"),
        ("abc", "id a b c\nr 1.2  .2", {}, "too few cells"),
        ("abc", "id,a,b\nq,1,0\nMean,1,0", {}, "summary row"),
        ("abc", "id,a,b1,b2\nQ,1,0,1", {"model": {"*": "graded", "q": "gpcm"}}, "given for q"),
        ("catr", "alphaj,deltaj1,deltaj2\n1,0,1", {"model": "PCM"}, "the model gpcm, not pcm"),
        ("testdesign", "ID,MODEL,PAR1,PAR2,PAR3\nq,GPC,1,-1,0\nr,GPC,1,1,0", {}, "padding"),
    ],
)
def test_a_parameter_is_never_passed_over(layout, text, options, message, tmp_path):
    (tmp_path / "bank").write_text(text + "\n")
    with pytest.raises(sc.InputError, match=message):
        sc.import_bank(tmp_path / "bank", layout, D=1, **options)


def test_an_ambiguous_number_stays_so_and_a_pack_spares_its_inputs(tmp_path):
    (tmp_path / "bank").write_text("id;a;b;W\nq;1,25;0;1.200\nr;1,2;1;850\n")
    sc.import_bank(tmp_path / "bank", "abc", D=1, out=tmp_path)
    (tmp_path / "rules.csv").write_text("TYPE,WHAT,CONDITION,LB,UB\nNumber,Item,,1,1\n")
    design = sc.Design.load(tmp_path / "design.toml")
    with pytest.raises(sc.InputError, match="ambiguous"):
        sc.Design(design.bank, [sc.Length(1), sc.Sum("W", max=900)])
    with pytest.raises(sc.InputError, match="is an input"):
        sc.pack(design, tmp_path / "items.csv", overwrite=True)
