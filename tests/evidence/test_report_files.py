"""What a technical report is made from, what it writes, and what it refuses."""

import base64
import gzip
import json
import pickle

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape
from pytest import approx
from typer.testing import CliRunner

import shadowcat as sc
from shadowcat.cli.main import app
from shadowcat.report.technical_cells import cell
from tests.service.clients import named, skipped_result
from tests.service.conftest import exam, http, on_sqlite, operator, platform  # noqa: F401
from tests.support import small_bank

pytestmark = pytest.mark.usefixtures("undrawn_plots")
GROUPS = ["=1+1", "007", "#REF", "a_x0041_b", "<b>", ""]
BANK = small_bank(AREA=[*"xy"] * 10, KEY=[f"secret {k}" for k in range(20)])
RULES = [sc.Length(4), sc.Count('AREA == "x"', min=2)]
DESIGN = sc.Design(BANK, RULES, reporting={"cuts": [0], "levels": ["NA", "-up"]})
PEOPLE = pd.DataFrame(
    {
        "examinee": ["=a", "'b", "007", "NA", *range(20)],
        "true_1": np.linspace(-2, 2, 24),
        "KIND": GROUPS * 4,
    }
)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def assert_same(one, other):
    assert list(one.tables) == list(other.tables)
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, other.tables[name], check_dtype=False, atol=1e-6)


@pytest.fixture
def folder(tmp_path):
    sc.simulate(DESIGN, examinees=PEOPLE, out=tmp_path / "results")
    return tmp_path / "results"


def test_the_state_assessment_takes_two_commands_wherever_it_is_moved(tmp_path):
    design = sc.new(tmp_path / "design", recipe="state-assessment")
    assert run("simulate", design, "-n", 60, "--out", tmp_path / "first").exit_code == 0
    out = design.parent.rename(tmp_path / "elsewhere")
    own = {path: path.read_bytes() for path in out.iterdir()}
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    done = run("report", moved, "--by", "BLIND", "--out", out, "--overwrite")
    assert {path: path.read_bytes() for path in own} == own
    assert done.exit_code == 0 and "Every test meets every rule." in done.output
    table = pd.read_csv(out / "classification.csv")
    assert list(table.columns[:4]) == ["cut", "accuracy", "consistency", "kappa"]
    assert table["cut"].tolist() == ["2420", "2500", "2580", "all"]
    groups = pd.read_csv(out / "subgroups.csv")
    assert list(groups.columns[:2]) == ["group", "count"] and groups["count"].sum() == 60
    sheets = pd.read_excel(out / "report.xlsx", sheet_name=None)
    assert set(sheets.pop("contents")["sheet"].dropna()) == set(sheets)
    assert set(sheets) == {path.stem for path in out.glob("*.csv") if path not in own}
    for name, sheet in sheets.items():
        written = pd.read_csv(out / f"{name}.csv")
        pd.testing.assert_frame_equal(sheet, written, check_dtype=False, rtol=1e-7)


def test_a_folder_gives_the_report_of_its_simulation_and_text_stays_text(folder, tmp_path):
    report = sc.technical_report(folder, by="kind", out=tmp_path / "out")
    result = pickle.loads(pickle.dumps(sc.simulate(DESIGN, examinees=PEOPLE)))
    assert_same(report, sc.technical_report(result, by="KIND"))
    names = [*sorted(GROUPS[:-1]), "(blank)"]
    assert report.subgroups["group"].tolist() == names
    assert report.tables["levels"]["count"].sum() == 24
    cells = openpyxl.load_workbook(tmp_path / "out" / "report.xlsx")["subgroups"]["A"][1:]
    assert [(unescape(cell.value), cell.data_type) for cell in cells] == [
        (name, "s") for name in names
    ]
    assert "\n'=1+1,4," in (tmp_path / "out" / "subgroups.csv").read_text()
    assert "<b>" not in (tmp_path / "out" / "report.html").read_text()


def test_an_error_too_small_to_show_is_not_shown_as_zero():
    shown = [cell({"kappa": 0.5, "kappa_error": error}, "kappa", 1) for error in (4e-5, 1e-7)]
    assert shown == ["0.500 ±\u00a00.00004", "0.500"]


def test_results_keep_no_column_that_the_rules_do_not_read(folder):
    plain = gzip.decompress(base64.b64decode((folder / "scoring.pack").read_bytes()))
    assert b"AREA" in plain and b"secret" not in plain


def test_a_design_that_cannot_be_packed_has_a_report(tmp_path):
    class Flat:
        def gains(self, standing):
            return np.arange(20.0)

    class Own(sc.Count):
        pass

    rules = [Own('AREA == "y"', max=1, soft=True, weight=1e-6), *RULES]
    design = sc.Design(BANK, rules, selection={"criterion": Flat()})
    result = sc.simulate(design, 10, out=tmp_path)
    table = sc.technical_report(tmp_path).tables["attainment"].set_index("rule")
    violations = result.violations.set_index("rule")
    assert (1 - table["met"]).to_dict() == violations["rate"].to_dict()
    assert table["mean"].dropna().to_dict() == violations["mean"].dropna().to_dict()
    assert violations.loc["C1", "rate"] == 1


def test_results_of_the_last_release_need_their_design(folder):
    expected = sc.technical_report(folder)
    facts = json.loads((folder / "summary.json").read_text())
    facts["files"].remove("scoring.pack")
    del facts["design"]["estimation"]["final_prior"]
    (folder / "summary.json").write_text(json.dumps(facts))
    (folder / "scoring.pack").unlink()
    table = pd.read_csv(folder / "examinees.csv", dtype=str, keep_default_na=False)
    table.drop(columns=["complete", "repeated"]).to_csv(folder / "examinees.csv", index=False)
    with pytest.raises(sc.InputError, match="with --design"):
        sc.technical_report(folder)
    assert_same(expected, sc.technical_report(folder, design=DESIGN))
    with pytest.raises(sc.InputError, match=r"another \[reporting\]"):
        sc.technical_report(folder, design=DESIGN.varied({"reporting.cuts": [1]}))
    with pytest.raises(sc.InputError, match="other items"):
        sc.technical_report(folder, design=sc.Design(small_bank(9), [sc.Length(4)]))


def test_a_study_is_reported_one_variant_at_a_time(tmp_path):
    study = sc.compare(DESIGN, 12, methods=["shadow", "wdm"], out=tmp_path)
    with pytest.raises(sc.InputError, match=r"one variant of a study: .*shadow, .*wdm"):
        sc.technical_report(tmp_path)
    with pytest.raises(sc.InputError, match=r"study\['wdm'\]"):
        sc.technical_report(study)
    sc.Study.load(tmp_path).save(tmp_path)
    assert_same(sc.technical_report(tmp_path / "wdm"), sc.technical_report(study["wdm"]))


def test_bad_input_is_refused_and_nothing_is_lost(folder, tmp_path):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(sc.InputError, match="choose another output folder"):
        sc.technical_report(folder, out=folder, overwrite=True)
    assert before == {path: path.read_bytes() for path in folder.iterdir()}
    out = tmp_path / "out"
    done = run("report", folder, "--by", "KINDS", "--out", out)
    assert done.exit_code == 2 and "did you mean 'KIND'" in done.output
    with pytest.raises(sc.InputError, match="does not hold the results"):
        sc.technical_report(tmp_path / "nowhere", out=out)
    with pytest.raises(sc.InputError, match="101 values"):
        sc.technical_report(sc.simulate(DESIGN, 101), by="examinee", out=out)
    with pytest.raises(sc.InputError, match="no row for the examinee =a"):
        sc.technical_report(folder, by="KIND", examinees=PEOPLE[1:], out=out)
    lines = (folder / "responses.csv").read_text().splitlines(keepends=True)
    (folder / "responses.csv").write_text("".join(lines[:-1]))
    with pytest.raises(sc.InputError, match="does not hold the tests of"):
        sc.technical_report(folder, out=out)
    (folder / "scoring.pack").write_text("H4sI")
    with pytest.raises(sc.InputError, match=r"scoring\.pack: .* damaged"):
        sc.technical_report(folder, out=out)
    assert not out.exists()


def test_another_report_replaces_the_first_only_on_request(folder, tmp_path):
    sc.technical_report(folder, by="KIND", out=tmp_path / "out")
    with pytest.raises(sc.InputError, match="--overwrite"):
        sc.technical_report(folder, out=tmp_path / "out")
    sc.technical_report(folder, out=tmp_path / "out", overwrite=True)
    assert not list((tmp_path / "out").glob("*_by_group.csv"))
    assert (tmp_path / "out" / "subgroups.csv").read_text() == "group,count\n"


@pytest.mark.filterwarnings("ignore:reporting.min_items")
def test_one_examinee_and_tests_too_short_for_a_score(tmp_path):
    alone = sc.technical_report(sc.simulate(DESIGN, 1), by="stop_reason", out=tmp_path / "alone")
    assert alone.classification["consistency"].between(0.5, 1).all()
    assert "reliability is not defined" in alone.findings()[0]
    short = sc.simulate(DESIGN.varied({"reporting.min_items": 5}), 5)
    report = sc.technical_report(short, by="stop_reason", out=tmp_path / "short")
    assert report.classification.empty and "5 test(s) have too few" in report.findings()[-1]


@on_sqlite
def test_an_export_has_figures_of_its_finished_tests(operator, platform, exam, tmp_path):  # noqa: F811
    session, item = platform.begin(exam, examinee="Eve")
    platform.submit(session, skipped_result(item))
    session, item = platform.begin(exam, examinee="Dan")
    platform.answer(session, item, [1])
    operator.export("exam", tmp_path / "export")
    with pytest.raises(sc.InputError, match="no test is finished"):
        sc.technical_report(tmp_path / "export")
    rng = np.random.default_rng(0)
    for name in ("Ann", "Bea", "Cyd"):
        session, item = platform.begin(exam, examinee=name)
        platform.answer(session, item, rng.integers(0, 2, 8).tolist())
    result = operator.export("exam", tmp_path / "export")
    schools = pd.DataFrame({"Examinee": ["Cyd", "Bea", "Ann", "Dan", "Eve"], "School": [*"sSnnw"]})
    schools.to_csv(tmp_path / "schools.csv", sep=";", index=False)
    report = sc.technical_report(
        tmp_path / "export", by="school", examinees=tmp_path / "schools.csv", out=tmp_path / "out"
    )
    assert report.subgroups.iloc[:, :2].to_numpy().tolist() == [["n", 1], ["S", 2], ["w", 0]]
    (row,) = report.tables["scores"].itertuples()
    assert (row.count, row.reliability) == (3, approx(result.figures["empirical_reliability"]))
    assert report.tables["pool"]["top_exposure"][0] == result.exposure["rate"].max()
    assert report.classification["classification"].tolist() == ["level"] * 2 + ["decision"] * 2
    assert not any("bias" in own or "observed_accuracy" in own for own in report.tables.values())
    sessions = result.tables["sessions"].query("status == 'complete'").set_index("examinee")
    last = pd.to_datetime(result.tables["received"].groupby("examinee")["time"].max())
    elapsed = (last - pd.to_datetime(sessions["began"])).dt.total_seconds()
    assert report.tables["length"]["mean"].tolist() == approx([8, elapsed.mean()], abs=1e-5)
    assert "2 test(s) under way" in report.findings()[-1]
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "export").stat().st_mode
    assert sc.technical_report(result, by="client").subgroups["count"].tolist() == [3]


@on_sqlite
def test_a_sections_export_withholds_the_items_that_it_never_used(operator, platform, tmp_path):  # noqa: F811
    design = DESIGN.varied({"estimation.final": "mle"})  # Its posteriors need the parameters.
    operator.publish(design, "mle")
    section = platform.section(named("mle"))
    for scores in ([1, 0, 1, 1], [0, 0, 1, 0], [1, 0, 0, 1]):
        platform.answer(*platform.begin(section), scores)
    used = operator.export(section[1:], tmp_path / "own").exposure["count"] > 0
    plain = gzip.decompress(base64.b64decode((tmp_path / "own" / "scoring.pack").read_bytes()))
    assert [item is not None for item in json.loads(plain)["items"]] == used.tolist()
    expected = sc.technical_report(operator.export("mle", tmp_path / "whole"))
    assert_same(sc.technical_report(tmp_path / "own", design=design), expected)
    assert np.isfinite(expected.tables["targeting"]["pool_difficulty"][0])
    expected.tables["targeting"]["pool_difficulty"] = np.nan
    assert_same(sc.technical_report(tmp_path / "own"), expected)
