import shutil

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import shadowcat as sc
from shadowcat.cli.main import app
from shadowcat.service.app import create_app
from shadowcat.service.operator import Operator
from tests.service.clients import Platform, listed, named, outcomes, skipped_result, standard_result
from tests.service.test_programmes import with_duration
from tests.support import EXAMPLE, small_bank

pytestmark = pytest.mark.usefixtures("undrawn_plots")
BANK = small_bank(AREA=[*"xy"] * 24, NEW=[1] * 4 + [0] * 44, OFF=[0, 0, 1] * 16, SECONDS=[20] * 48)
RULES = [
    sc.Length(min=4, max=12),
    sc.Count('AREA == "x"', min=2, id="algebra"),
    sc.Exclude("OFF == 1", id="grade", until="GIVEN >= 2 & ESTIMATE > 0.3"),
    sc.Exclude(["I7", "I9"], id="braille", examinees="BLIND == 1"),
]
REPORTED = {
    "classification": {"cuts": [-1], "labels": ["fail", "pass"]},
    "reporting": {"slope": 10, "intercept": 50, "decimals": 0, "cuts": [50], "subscores": "AREA"},
    "field_test": {"where": "NEW == 1", "count": 1},
}
SEGMENTS = [
    {"name": name, "where": f'AREA == "{name}"', "length": [2, 6], "stop": {"max_se": limit}}
    for name, limit in (("x", 0.65), ("y", 0.5))
]
DESIGNS = {
    "timed": {"timing": {"expected": "SECONDS", "limit": 110, "adapt": False}},
    "segments": {"segments": SEGMENTS, "estimation": {"final_prior": "personal"}},
    "heuristic": {
        "selection": {"method": "wdm"},
        "stop": {"max_se": 0.5},
        "estimation": {"interim": "mle-step", "final": "wle"},
    },
}
PEOPLE = pd.DataFrame(
    {
        "examinee": ["007", "=b", "c", "d", "e", "f"],
        "true_1": [-2, -1, 0, 0.5, 1, 2],
        "prior_1": [None, 1, None, -0.5, None, None],
        "start_1": [None, None, 1, None, None, None],
        "BLIND": [0, 1] * 3,
    }
)


@pytest.mark.parametrize("name", DESIGNS)
def test_an_explanation_is_what_the_simulation_reported(name, tmp_path):
    design = sc.Design(BANK, RULES, **REPORTED, **DESIGNS[name])
    run = sc.simulate(design, examinees=PEOPLE, out=tmp_path, seed=1)
    assert run.examinees["stop_reason"].nunique() > 1 and run.examinees["lapsed_grade"].count()
    for _, row in run.examinees.iterrows():
        label = row["examinee"]
        found = sc.explain(design, tmp_path / "responses.csv", label)
        assert found.differences == {} and found.stop_reason == row["stop_reason"]
        wanted = {key: None if pd.isna(row[key]) else row[key] for key in found.result}
        assert found.result == wanted and {"decision", "level", "subscore_x"} <= set(wanted)
        own = run.responses[run.responses["examinee"] == label].reset_index()
        shared = [key for key in own if key in found.items]
        pd.testing.assert_frame_equal(found.items[shared], own[shared], check_dtype=False)
        assert (found.items["status"] == "field test").tolist() == (~own["scored"]).tolist()

        rules, scored = found.rules.set_index("rule"), found.items[own["scored"]]
        is_algebra = BANK.places(scored["item"]) % 2 == 0
        assert rules.loc["algebra", "attained"] == is_algebra.sum()
        assert scored["rules"].str.contains("algebra").tolist() == is_algebra.tolist()
        assert (rules.loc["braille", "status"] == "for others") == (row["BLIND"] == 0)
        lapsed = np.flatnonzero(scored["lapsed"] == "grade") + 1
        assert lapsed.tolist() == row[["lapsed_grade"]].dropna().tolist()

        # With no record of the result, the reason is worked out.
        bare = sc.explain(design, run.responses.iloc[::-1], label, examinees=PEOPLE)
        is_unseen = row["stop_reason"] == "time" and not row["unreached"]
        assert bare.stop_reason == (None if is_unseen else row["stop_reason"])
        assert bare.differences is None and bare.result == pytest.approx(wanted)


def test_expected_scores_and_the_stop_rules_statistic_are_the_textbooks():
    design = sc.Design(BANK, [sc.Length(min=2, max=20)], stop={"max_se": 0.5})
    found = sc.explain(design, sc.simulate(design, 1).responses, 1)
    places, scores = BANK.places(found.items["item"]), found.items["score"].to_numpy()[:, None]
    a, d, grid = (
        BANK.items.slopes[places],
        BANK.items.intercepts[places, 1:],
        np.linspace(-8, 8, 801),
    )
    chances = 1 / (1 + np.exp(-a * grid - d))
    mass = np.exp(-(grid**2) / 2) * np.where(scores, chances, 1 - chances).cumprod(0)
    mean = mass @ grid / mass.sum(1)
    error = np.sqrt(mass[-1] @ grid**2 / mass[-1].sum() - mean[-1] ** 2)
    assert found.result["estimate_1"] == pytest.approx(mean[-1])
    before = np.append(0, found.items["estimate_1"][:-1])
    np.testing.assert_allclose(
        found.items["expected"], 1 / (1 + np.exp(-a[:, 0] * before - d[:, 0]))
    )
    assert found.facts["stop_statistics"]["max_se"] >= error - 1e-9
    assert ", against 0.5)." in found.findings()[1]
    short = sc.explain(design, found.items[:1].assign(examinee="a"), "a")
    assert short.stop_reason is None and not short.result["complete"]
    assert short.rules["status"][0] == "missed" and "cut short" in short.findings()[1]


def test_an_export_is_explained_and_monitored_with_its_skips_and_times(tmp_path):
    stages = {
        "selection": {"refresh": 3, "stages": True},
        "timing": {"expected": "SECONDS", "limit": 500},
    }
    design = sc.Design(BANK, [sc.Length(6), *RULES[1:]], **REPORTED, **stages)
    operator = Operator(url := f"sqlite:///{tmp_path / 'service.db'}")
    operator.publish(design, "exam")
    replies, sent = {}, {}
    with TestClient(create_app(url)) as http:
        platform = Platform(http, operator.add_client("a"))
        section = platform.section(named("exam"))
        for label in ("skips", "slow", "leaves", "twice", "twice"):
            session, _ = platform.begin(section, examinee=label, attribute_BLIND="1", prior_1="0.4")
            reply, sent[label] = platform.submit(session), []
            while listed(reply) and len(sent[label]) < {"leaves": 3, "twice": 1}.get(label, 99):
                sent[label].append(item := listed(reply)[0])
                result = standard_result(item, len(sent[label]) % 2)
                if label == "skips" and item not in BANK.ids[:4] and len(sent[label]) < 3:
                    result = skipped_result(item)
                reply = platform.submit(
                    session, with_duration(item, "200") if label == "slow" else result
                )
            replies[label] = reply
    exported = operator.export("exam", tmp_path / "out")
    operator.database.engine.dispose()
    responses = tmp_path / "out" / "responses.csv"
    found = {label: sc.explain(design, responses, label) for label in ("skips", "slow", "leaves")}
    for label, own in found.items():
        assert own.differences == {} and own.result["prior_1"] == 0.4
        assert own.findings()[0].startswith(f"Examinee {label}, in session ses-")
        assert own.items["item"][own.items["status"] != "unreached"].tolist() == sent[label]
        if label != "leaves":
            said = outcomes(replies[label])
            assert own.stop_reason == said["STOP_REASON"]
            assert own.result["scale_score"] == float(said["SCALE_SCORE"])
    assert "skipped" in set(found["skips"].items["status"])
    assert {"not counted", "unreached"} <= set(found["slow"].items["status"])
    slow, said = found["slow"].items, found["slow"].findings()
    assert f"had {slow['item'].nunique()} items" in said[0] and sent["slow"][-1] in said[2]
    assert set(slow["time"][slow["status"] == "unreached"]) == {""}
    assert found["leaves"].stop_reason == "under way" and found["leaves"].result["level"] is None
    assert found["leaves"].findings()[2].startswith("The test does not yet meet C1")
    rows = exported.responses.query("scored and examinee == @found['skips'].facts['examinee']")
    steps = found["skips"].items.query("status == 'scored'")
    assert rows["item"].tolist() != steps["item"].tolist()  # A replacement was answered later.
    np.testing.assert_allclose(
        rows["estimate_1"], steps.set_index("item")["estimate_1"][rows["item"]], 1e-6
    )
    with pytest.raises(sc.InputError, match="'twice' has several sessions"):
        sc.explain(design, responses, "twice")
    found["slow"].save(tmp_path / "appeal")

    watched = sc.monitor(design, responses)
    assert (
        watched.tables["item_periods"]["count"].sum() == exported.tables["received"]["scored"].sum()
    )


def test_another_design_than_the_tests_is_noticed(tmp_path):
    design = sc.Design(BANK, RULES, **REPORTED)
    run = sc.simulate(design, examinees=PEOPLE, out=tmp_path / "run")
    with pytest.warns(sc.DesignWarning, match="does not get what was reported for scale_score"):
        found = sc.explain(
            design.varied({"reporting.intercept": 51}),
            tmp_path / "run" / "responses.csv",
            "c",
            out=tmp_path / "out",
        )
    assert float(found.differences["scale_score"]) == run.examinees["scale_score"][2]
    assert "differs in scale_score" in (tmp_path / "out" / "report.html").read_text("utf-8")
    alone = shutil.copy(tmp_path / "run" / "responses.csv", tmp_path)
    with pytest.raises(sc.InputError, match=r"table of examinees is needed.*BLIND"):
        sc.explain(design, alone, "c")
    with pytest.raises(sc.InputError, match="no row for the examinee f"):
        sc.explain(design, alone, "f", examinees=PEOPLE[:2])
    with pytest.raises(sc.InputError, match="no response of the examinee '07'; did you mean '007'"):
        sc.explain(design, alone, "07")


def test_the_command_shows_each_item(tmp_path):
    run = sc.simulate(sc.Design.load(EXAMPLE), 2, out=tmp_path)
    done = CliRunner().invoke(
        app, ["explain", str(EXAMPLE), str(tmp_path / "responses.csv"), "--examinee", "2"]
    )
    assert done.exit_code == 0 and "agrees with what was reported" in done.output
    own = run.responses.query("examinee == '2'")
    for item, estimate in zip(own["item"], own.filter(like="estimate_").iloc[:, 0], strict=True):
        assert any(item in line and f"{estimate:.3f}" in line for line in done.output.splitlines())
