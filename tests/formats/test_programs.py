"""What calibration programs really write is read rightly, or refused with its cause."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from typer.testing import CliRunner

import shadowcat as sc
from shadowcat.cli.main import app
from tests.support import ROOT

SAMPLES = ROOT / "tests" / "formats" / "samples"
# mirt 1.46.1 wrote these, for simulated responses, with its probabilities at 0.7 (and -0.4).
TRACES = [line.split(",") for line in (SAMPLES / "mirt/probtrace.txt").read_text().split()]
PROSETTA = {"columns": {"ID": "item_id", "MODEL": "item_model"}}
IFILE = "; ITEM\n;ENTRY MEASURE ST   COUNT    SCORE MODLSE G M R NAME\n"


@pytest.fixture(params=["file", "frame"])
def read(request):
    def through(path, layout, **options):
        if request.param == "file" or path.suffix != ".csv":
            return sc.import_bank(path, layout, **options)
        return sc.Bank.from_frame(pd.read_csv(path), layout=layout, **options)

    return through


def typed(tmp_path, text, layout, **options):
    (tmp_path / "bank").write_text(text + "\n")
    return sc.import_bank(tmp_path / "bank", layout, **options)


def graded(*logits):
    return -np.diff([1, *expit(logits), 0])


def chances(bank, item, theta):
    return sc.probabilities(bank, theta).loc[item].dropna().tolist()


@pytest.mark.parametrize("trace", TRACES, ids=lambda trace: trace[0])
def test_mirts_tables_give_mirts_probabilities(trace, read):
    name, *expected = trace
    model = "graded" if re.search("graded|grsm", name) else "gpcm"
    options = {"model": model} if re.search("(rsm|graded|gpcm)_(irt|coef)", name) else {}
    bank = read(SAMPLES / f"mirt/{name}.csv", "mirt", **options)
    found = sc.probabilities(bank, [0.7, -0.4][: bank.dimensions]).to_numpy().ravel()
    assert found[~np.isnan(found)] == pytest.approx(np.array(expected, float), abs=1e-6)


@pytest.mark.parametrize(
    ("file", "layout", "options", "item", "theta", "expected"),
    [
        ("mirt_scoring_1d.csv", "mirt", {}, "Q1", -1, [0.4476, 0.2223, 0.3000, 0.0301]),
        ("mirt_rsm.csv", "mirt", {"model": "gpcm"}, "Q2", 0, [0.0642, 0.2875, 0.3881, 0.2602]),
        ("naep_zero.csv", "naep", {}, "X02", 0, [0.5099, 0.3062, 0.1839]),
        ("naep_zero.csv", "naep", {}, "X03", 0, [0.1224, 0.2964, 0.2417, 0.3395]),
        ("prosetta.csv", "testdesign", PROSETTA, "P1", 0, graded(1, -1.5, -4)),
        ("winsteps_anchored.txt", "winsteps", {}, "W5", 1, graded(4.2)),
        (
            "winsteps_partial_credit.txt",
            "winsteps",
            {"model": {"W4": "dichotomous"}},
            "W4",
            0,
            graded(-1.28),
        ),
    ],
)
def test_a_sample_is_read(file, layout, options, item, theta, expected, read):
    bank = read(SAMPLES / file, layout, **options)
    assert chances(bank, item, theta) == pytest.approx(expected, abs=5e-5)


def test_logits_difficulties_and_deleted_items(read):
    bank = read(SAMPLES / "mirt_logit_g.csv", "mirt")
    expected = np.array([[0.186, 1], [0.2529, 1], [0, 1], [0.1463, 1]])
    assert bank.items.asymptotes == pytest.approx(expected, abs=5e-5)
    assert set(bank.attributes.columns) == {"ID", *bank.origin.parameters}
    found = read(SAMPLES / "mirt_irtpars_2d.csv", "mirt").to_frame()[["a1", "a2", "d", "g"]]
    expected = [[1.2, 0, 0.6, 0], [0.8, 0, -0.4, 0.2], [0, 1.5, -0.75, 0], [0, 1, 0.3, 0]]
    assert found.to_numpy() == pytest.approx(np.array(expected))
    bank = read(SAMPLES / "winsteps_anchored.txt", "winsteps")
    assert bank.calibrated.tolist() == [True] * 5 + [False]


@pytest.mark.parametrize(
    ("file", "layout", "message"),
    [
        ("mirt_scoring_2d.csv", "mirt", r"(?s)Q2.*scoring differs.*Q3"),
        ("mirt_5pl.csv", "mirt", "logS is a parameter of the 5PL"),
        ("mirt_pc2pl.csv", "mirt", "Q2.*partially compensatory"),
        ("mirt_ideal.csv", "mirt", "Q2.*ideal-point"),
        ("mirt_rsm.csv", "mirt", "--model"),
        ("formulas.xlsx", "mirt", "formula in D2"),
        ("winsteps_partial_credit.txt", "winsteps", "W4.*partial-credit.*dichotomous"),
        ("winsteps_reversed.txt", "winsteps", "negative USCALE"),
    ],
)
def test_a_sample_is_refused(file, layout, message, read):
    with pytest.raises(sc.InputError, match=message):
        read(SAMPLES / file, layout)


@pytest.mark.parametrize("layout", [None, "testdesign", "abc"])
def test_prosettas_table_leads_to_its_options(layout):
    with pytest.raises(sc.InputError, match="--column MODEL=item_model"):
        sc.import_bank(SAMPLES / "prosetta.csv", layout)


@pytest.mark.parametrize(
    ("layout", "text", "options", "expected"),
    [
        ("mirt", "id,a1,d,g,u\nx,1,0,,\ny,1,0,0,1", {}, graded(1)),
        ("mirt", "id,a1,d,g,u\nx,1,0,NA,NA\ny,1,0,0.2,NA", {}, graded(1)),
        ("mirt", "id,a1,g,u,d1,d2\nx,1,0,1,1,0", {}, graded(2, 1)),
        ("mirt", "id,a1,d,T1,S1,S,B,TYPE,MODEL\nx,1,0,2.5,1,3,yes,GR,cloze", {}, graded(1)),
        ("mirt", '"a1","d"\n"x",2,0.5', {}, graded(2.5)),
        ("mirt", "id,a1,d,country\nSE1,2,0.5,SE\nSE2,1,0,DE\nQ.SE,1,0,SE", {}, graded(2.5)),
        (
            "abc",
            "id,a,b,lower_bound,chance,prop_C,b_se,step 1 time,cat1\nx,1,0,3.5,1,0.2,0.1,7.5,0.3",
            {"D": 1},
            graded(1),
        ),
        ("mirt", "X,a1,d\nx,2,0.5", {}, graded(2.5)),
        # As mirt's probtrace gives it: c is added after the slope.
        ("mirt", "id,a1,b1,b2,c\nx,2,-1,0.2,0.5", {"model": "gpcm"}, softmax([0, 4.5, 6.6])),
        ("catr", "alphaj,betaj1,betaj2\n-2,2,-1", {"D": 1, "model": "GRM"}, graded(2, -4)),
        ("catr", "1,0.5,2\n2,0.1,1\n3,0.2,1", {"D": 1, "model": "PCM"}, softmax([0, 0.5, -0.5])),
        ("catr", ",deltaj1,deltaj2\n1,1,0\n2,2,1", {"D": 1, "model": "PCM"}, softmax([0, 0, 1])),
        ("catr", "...1,a,b,c,d\nx,2,0,0,1", {"D": 1}, graded(2)),
        ("catsim", ",0\n0,0.5\n1,2", {}, graded(0.5)),
        ("catsim", '"","V1","V2"\n"1",2,0.5', {}, graded(1)),
        ("testdesign", "ID,MODEL,PAR1,PAR2,D\nx,2PL,1,0,1.7", {"D": 1.7}, graded(1.7)),
    ],
)
def test_the_first_item_at_ability_1(layout, text, options, expected, tmp_path):
    bank = typed(tmp_path, text, layout, **options)
    assert chances(bank, bank.ids[0], 1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("layout", "text", "message"),
    [
        ("mirt", "id,a,b,g,u,S\nx,1,0,0,1,2", "5PL"),
        ("mirt", "id,a1,b1,t1\nx,1,0,0.3", "ggum"),
        ("mirt", "id,a,b,rho1\nx,1,0,0.3", "unfolding"),
        ("mirt", "id,a1,d,s1,s2,s3\nx,1,0,,,\ny,,,0.1,0.2,0.3", "spline"),
        ("mirt", "id,a1,d,g,u,b\nx,1,0,0,1,NA\ny,NA,NA,NA,NA,0.3", "CLL"),
        ("mirt", "id,a1,d,ak0,ak1\nx,1,0,0,0.3", "nested logit"),
        ("mirt", "id,a1,a2,c1,c2\nx,1,0.5,2,1", "call them d1"),
        ("mirt", "id,a1,a2,b\nx,1,0.5,2", "one slope"),
        ("mirt", "id,a1,d,g,u\nx,1,0,0.2,999", "must be probabilities"),
        ("mirt", "id,a1,d,upper\nx,1,0,0.9", "upper is not part"),
        ("mirt", "id,a1,d,guess\nx,1,0,20%", "guess is not part"),
        ("mirt", "id,a1,d1,d2,itemtype\nx,1,1,0,sequential", "sequential, which is not supp"),
        ("mirt", "id,a1,d1,d2,model\nx,1,1,0,gpcm", "read as those of a graded item"),
        ("mirt", "id,a1,d,\nx,1,0,0.2", "column with no name"),
        ("mirt", "id,a1,d\n#REF!,1,0", "item id is '#REF!'"),
        ("mirt", "id,a1,d,STID\nx,1,0,#BEZUG!", "spreadsheet's error"),
        (
            "mirt",
            "item,class,name,value\nx,dich,a1,1\nx,dich,a2,1\nG,GroupPars,MEAN_1,0",
            "products",
        ),
        ("abc", "id,a,b,model\nx,1,0,3PL", "no guessing parameter"),
        ("abc", "id,a,b,model\nx,1,0,GGUM", "not supported"),
        ("abc", "id,a,b,ncat\nx,1,0,4", "2 score categories"),
        ("abc", "id,a,b,scaling\nx,1,0,1.7", "not read as the metric"),
        ("abc", "id,a,b,logit(g)\nx,1,0,-1.1", "is not part"),
        *(
            ("abc", f"id,a,b,{name}\nx,1,0,0.2", "is not part")
            for name in ("c_hat", "c (3PL)", "asym", "chance", "lower_bound", "ghat", "u_est")
        ),
        *(
            ("abc", f"id,a,b,{name}\nx,1,0,-0.5", "is not part")
            for name in ("tau.Cat1", "Step 1 difficulty", "b1_est", "2nd threshold", "F1")
        ),
        ("mirt", "id,a1,d,chance\nx,1,0,20%", "chance is not part"),
        ("mirt", "id,a1,d,g,g.1\nx,1,0,0,0.2", "g.1 is not part"),
        ("naep", "NAEPid,a,b,c_hat\nx,1,0,0.2", "c_hat is not part"),
        ("mirt", ",a1,d\nQ1.par,1,0\nQ1.SE,0.1,0.1", "row 3: 'Q1.SE' marks standard errors"),
        ("mirt", ",a1,d\nQ1,1,0\nQ1.SE,0.1,0.1", "marks standard errors"),
        ("mirt", ",a,b\npar,1,0\nCI_2.5,0.8,0.1", "confidence limits"),
        ("mirt", ",X,a1,d\n1,par,1,0\n2,SE,0.1,0.1\n3,par,1,0\n4,SE,0.1,0.1", "standard errors"),
        ("catsim", "a,b,g\n1,0,0.2", "g is not part"),
        ("catsim", "0\n0.5\n1.5", "pandas' name"),
        ("catsim", "1,0.5\n2,1.5", "number the rows"),
        ("testdesign", "ID,MODEL,PAR1,PAR2,guessing\nx,2PL,1,0,0.2", "guessing is not part"),
        ("testdesign", "ID,MODEL,a,cb1,cb2,ncat\nx,GR,1,0,1,3", "ncat is no parameter"),
        ("testdesign", "ID,MODEL,a1,d\nx,2PL,2,1", "use the layout mirt"),
        ("testdesign", "ID,MODEL,a,b1,b2\nx,PC,1,0.5,2", "first step"),
        ("testdesign", "ID,MODEL,a,b,c,d1,d2\nx,GPC,1,0.5,0,1,-1", "c would be read as a step"),
        ("testdesign", "ID,MODEL,PAR1,PAR2,PAR3\nx,GPC,1,1,0\ny,2PL,1,1,0", "padding"),
    ],
)
def test_another_model_or_a_stray_parameter_is_refused(layout, text, message, tmp_path):
    with pytest.raises(sc.InputError, match=message):
        typed(tmp_path, text, layout, D=1)


@pytest.mark.parametrize(
    "error", ["#N/A", "#NV", "#DIV/0!", "#\u0417\u041d\u0410\u0427!", "Err:502"]
)
@pytest.mark.parametrize(
    ("layout", "text", "model"),
    [
        ("mirt", "id,a1,d1,d2\nx,1,1,{0}", None),
        ("mirt", "id,a1,d,d1\nx,1,1,{0}", None),
        ("mirt", "id,a1,d\nx,{0},{0}", None),
        ("abc", "id,a,b,b1,b2\nx,1,{0},0,1", "graded"),
        ("abc", "id,a,b,guess\nx,1,0,{0}", None),
        ("naep", "NAEPid,a,b,d1\nx,1,0,{0}", None),
        ("catr", "alphaj,betaj1,betaj2\n1,0,{0}", "GRM"),
        ("testdesign", "ID,MODEL,PAR1,PAR2,PAR3\nx,GR,1,0,{0}", None),
        ("winsteps", "ENTRY,MEASURE,STATUS,COUNT,SCORE,ERROR\n1,.5,{0},100,50,.22", None),
    ],
)
def test_a_spreadsheets_error_is_never_a_blank(layout, text, model, error, tmp_path):
    with pytest.raises(
        sc.InputError, match=r"spreadsheet's error|only one of|cannot also|not part"
    ):
        typed(tmp_path, text.format(error), layout, model=model, D=None if layout == "naep" else 1)


def ifile(unit, groups="1" * 8):
    """Expected scores and errors under the Rasch model, for 500 people."""
    measures = np.linspace(-1.5, 1.5, 8)
    right = expit(np.random.default_rng(0).normal(size=(500, 1)) - measures)
    errors = (right * (1 - right)).sum(0) ** -0.5
    return IFILE + "\n".join(
        f"{k + 1:6}{unit * b:8.2f}  1   500.0{score:9.0f}{abs(unit) * error:7.2f} {group} R . W{k}"
        for k, (b, score, error, group) in enumerate(
            zip(measures, right.sum(0), errors, groups, strict=True)
        )
    )


def test_an_ifile_shows_its_unit_and_its_groups(tmp_path):
    assert sc.mdiff(typed(tmp_path, ifile(1), "winsteps"))[1].iloc[0] == -1.5
    for unit in (-1, 0.59, 1.3, 1.7, 10):
        with pytest.raises(sc.InputError, match="USCALE"):
            typed(tmp_path, ifile(unit), "winsteps")
    with pytest.raises(sc.InputError, match="gives W7 steps"):
        typed(tmp_path, ifile(1, "DDDDDDDR"), "winsteps")
    assert len(typed(tmp_path, ifile(1, "0" * 8), "winsteps", model="dichotomous")) == 8


@pytest.mark.parametrize("name", ["guessing", "B2-Param", "upper asymptote", "step1"])
def test_no_statistic_of_qti_that_looks_like_a_parameter_is_passed_over(name, tmp_path):
    statistics = "".join(
        f'<ordinaryStatistic name="{each}"><targetObject identifier="x"/><value>0.2</value>'
        "</ordinaryStatistic>"
        for each in ("B-Param", name)
    )
    with pytest.raises(sc.InputError, match=f"{name} would not be read"):
        typed(tmp_path, f"<usageData>{statistics}</usageData>", "qti", D=1)


@pytest.mark.parametrize(
    ("changes", "intercept"),
    [
        ({b' fullCalcOnLoad="1"': b""}, 0),
        ({b"</f><v>0<": b"</f><v>0.6<"}, 0.6),
        ({b' fullCalcOnLoad="1"': b"", b"</f><v>0</v>": b"</f>", b'"D2"': b'"D2" t="str"'}, None),
    ],
)
def test_a_formula_is_read_only_if_it_was_computed(changes, intercept, tmp_path):
    with (
        zipfile.ZipFile(SAMPLES / "formulas.xlsx") as old,
        zipfile.ZipFile(data := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            content = old.read(name)
            for before, after in changes.items():
                content = content.replace(before, after)
            new.writestr(name, content)
    (tmp_path / "b.xlsx").write_bytes(data.getvalue())
    if intercept is None:
        with pytest.raises(sc.InputError, match="formula in D2"):
            sc.import_bank(tmp_path / "b.xlsx")
    else:
        assert sc.import_bank(tmp_path / "b.xlsx").items.intercepts[0, 1] == intercept


YES, NO = "\u0434\u0430", "\u043d\u0435\u0442"


def test_import_takes_an_encoding_and_names_the_one_it_assumes(tmp_path):
    command = ["import", str(SAMPLES / "cp1251.csv"), "--out"]
    assumed = CliRunner().invoke(app, [*command, str(tmp_path / "a")])
    assert re.search(r"(?s)1252.*--encoding", assumed.output)
    assert assumed.exit_code == 0
    stated = CliRunner().invoke(app, [*command, str(tmp_path), "--encoding", "Windows-1251"])
    assert "1252" not in stated.output
    assert pd.read_csv(tmp_path / "attributes.csv")["label"].tolist() == [YES, NO, NO, YES]
    for encoding, message in [("utf-8", "not text in utf-8"), ("cyrilic", "no encoding")]:
        with pytest.raises(sc.InputError, match=message):
            sc.import_bank(SAMPLES / "cp1251.csv", encoding=encoding)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("saved", ["cp1251", "utf-8", "utf-16"])
def test_an_encoding_reaches_the_rules_and_the_examinees(saved, tmp_path):
    (tmp_path / "items.csv").write_bytes((SAMPLES / "cp1251.csv").read_bytes())
    rules = f"TYPE,WHAT,CONDITION,LB,UB\nNumber,Item,,2,2\nExclude,Item,LABEL == '{NO}',,\n"
    (tmp_path / "rules.csv").write_text(rules, saved)
    (tmp_path / "answers.csv").write_text(f"examinee,Q1,Q2,Q3,Q4\n{YES},1,0,1,0\n", saved)
    (tmp_path / "design.toml").write_text(
        'blueprint.rules = "rules.csv"\n[bank]\nitems = "items.csv"\nencoding = "cp1251"\n'
    )
    design = sc.Design.load(tmp_path / "design.toml")
    responses = sc.simulate(design, answers=tmp_path / "answers.csv").responses
    assert (set(responses["examinee"]), set(responses["item"])) == ({YES}, {"Q1", "Q4"})


def test_a_workbooks_errors_dates_and_numbers_as_text(tmp_path):
    path = tmp_path / "b.xlsx"
    cells = {"id": ["x", "y"], "a1": ["0,5", "2"], "d1": [1, 1], "W": ["1.200", "850"]}
    frame = pd.DataFrame(cells).assign(day=pd.to_datetime(["2024-06-01", "2023-07-29"]))
    frame.to_excel(path, index=False)
    bank = sc.import_bank(path)
    assert bank.attributes["day"].text == ["2024-06-01", "2023-07-29"]
    with pytest.raises(sc.InputError, match="ambiguous"):
        bank.attributes["W"].quantities()
    frame.assign(d2=["#N/A", 0]).to_excel(path, index=False)
    with pytest.raises(sc.InputError, match="D2 is '#N/A'"):
        sc.import_bank(path)


@pytest.mark.parametrize("start", [",X", ",Unnamed: 0", "X.1,X", "...1,...2"])
def test_row_names_are_preferred_to_row_numbers(start, tmp_path, read):
    (tmp_path / "b.csv").write_text(f"{start},a1,d\n1,Q7,1,0\n2,Q9,2,1\n")
    assert list(read(tmp_path / "b.csv", "mirt").ids) == ["Q7", "Q9"]


def test_odd_spaces_do_not_split_a_value(tmp_path, read):
    cells = [
        "number sense",
        "number\u00a0sense",
        "\u200bnumber sense\u200d",
        "number\u202fsense\u00a0",
    ]
    rows = "".join(f"q{k},1,0,{cell}\n" for k, cell in enumerate(cells))
    (tmp_path / "b.csv").write_text(f"id,a1,d,ar\u00adea\n{rows}", "utf-8")
    assert set(read(tmp_path / "b.csv", "mirt").attributes["area"].text) == {"number sense"}
