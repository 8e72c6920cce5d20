import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

import shadowcat as sc
from shadowcat.cli.main import app
from shadowcat.report.rules import rules_table
from shadowcat.selection.unconstrained import Unconstrained
from tests.support import EXAMPLE

pytestmark = pytest.mark.usefixtures("undrawn_plots")

RNG = np.random.default_rng(5)
ITEMS = pd.DataFrame(
    {
        "id": [f"I{i}" for i in range(40)],
        "a1": RNG.uniform(0.8, 2, 40),
        "d": RNG.normal(0, 1, 40),
        "SECONDS": RNG.uniform(20, 60, 40),
    }
)
OLD, NEW = ITEMS[:24], ITEMS[10:].sample(frac=1, random_state=1)


def design_of(items, length=6, **sections):
    return sc.Design(sc.Bank.from_frame(items), [sc.Length(length)], **sections)


def write(folder, items, length=6, more="", name="design.toml"):
    folder.mkdir(parents=True, exist_ok=True)
    items.to_csv(folder / "items.csv", index=False)
    (folder / "rules.csv").write_text(
        f"CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB\nC1,Number,Item,,{length},{length}\n"
    )
    text = '[bank]\nitems = "items.csv"\nlayout = "mirt"\n[blueprint]\nrules = "rules.csv"\n'
    (folder / name).write_text(text + more)
    return folder / name


def test_the_first_design_has_the_results_that_it_has_alone():
    timed = {"timing": {"expected": "SECONDS"}}
    old, new = design_of(OLD, **timed), design_of(NEW, 8, **timed)
    study = sc.compare({"old": old, "new": new}, 30, seed=2)
    alone = sc.simulate(old, 30, seed=2)
    assert study["old"].responses.equals(alone.responses)
    assert study["old"].examinees.equals(alone.examinees)
    assert study["new"].examinees["true_1"].equals(alone.examinees["true_1"])
    assert study.differences().set_index("figure")["difference"]["mean_length"] == 2


@pytest.mark.parametrize("sections", [{}, {"exposure": {"max_rate": 0.6}}])
def test_an_item_of_several_banks_gets_one_score_and_one_time(sections):
    sections = sections | {"timing": {"expected": "SECONDS"}}
    banks = {"old": OLD, "new": NEW, "next": ITEMS[20:][::-1]}
    designs = {name: design_of(items, 10, **sections) for name, items in banks.items()}
    responses = sc.compare(designs, 40, methods=["shadow", "mpi"]).responses
    responses["bank"] = responses["variant"].str.split("_").str[0]
    each = responses.groupby(["examinee", "item"])
    assert (each["bank"].nunique() == 2).sum() > 100
    assert each["score"].nunique().max() == each["seconds"].nunique().max() == 1


def test_a_bank_in_another_order_differs_in_nothing():
    study = sc.compare([design_of(ITEMS), design_of(ITEMS[::-1])], 50)
    assert list(study.variants) == ["design1", "design2"]
    assert study.differences()[["difference", "se"]].to_numpy() == pytest.approx(0, abs=1e-9)


def test_a_later_banks_scores_follow_its_own_parameters_and_are_independent():
    easier = NEW.assign(d=NEW["d"] + 1)[:12]
    people = pd.DataFrame({"examinee": range(600), "true_1": 0.0})
    study = sc.compare([design_of(OLD, 2), design_of(easier, 12)], examinees=people)
    scores = study["design2"].responses.pivot(index="examinee", columns="item", values="score")
    assert scores.mean()[easier["id"]].to_numpy() == pytest.approx(expit(easier["d"]), abs=0.07)
    assert np.abs(scores.corr().to_numpy() - np.eye(12)).max() < 0.17


def test_workers_change_nothing():
    designs = [design_of(items, timing={"expected": "SECONDS"}) for items in (OLD, NEW)]
    assert sc.compare(designs, 25, workers=2).responses.equals(sc.compare(designs, 25).responses)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["a/old.toml", "b/new.toml"], ["old", "new"]),
        (["2025/design.toml", "2026/design.toml"], ["2025", "2026"]),
        (["2025/math/design.toml", "2026/math/design.toml"], ["2025", "2026"]),
        (["a/x.toml", "a/y.toml", "b/x.toml"], ["a-x", "a-y", "b-x"]),
        (["a/x.toml", "a/x.toml"], ["design1", "design2"]),
        (["a/last year.toml", "a/aux.toml"], ["last-year", "_aux"]),
    ],
)
def test_variants_are_named_after_their_files(tmp_path, files, names):
    paths = [write((tmp_path / f).parent, OLD, name=(tmp_path / f).name) for f in files]
    assert list(sc.compare(list(map(sc.Design.load, paths)), 2).variants) == names


def test_the_command_applies_every_option_to_every_design(tmp_path):
    paths = [write(tmp_path / "2025", OLD), write(tmp_path / "2026", NEW, 8)]
    options = "-n 20 --set estimation.final=map --methods shadow,wdm --vary exposure.max_rate=0.8,1"
    arguments = ["compare", *map(str, paths), "--out", str(tmp_path / "out"), *options.split()]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    study = sc.Study.load(tmp_path / "out")
    assert list(study.variants) == [
        f"{year}_{method}_max_rate={rate}"
        for year in (2025, 2026)
        for method in ("shadow", "wdm")
        for rate in (0.8, 1)
    ]
    assert {v.facts["design"]["estimation"]["final"] for v in study.variants.values()} == {"map"}
    assert study.summary()["mean_length"].tolist() == [6] * 4 + [8] * 4
    assert "2026_wdm_max_rate=1" in (tmp_path / "out" / "report.html").read_text()


def test_the_command_names_the_design_that_has_no_test(tmp_path):
    paths = [write(tmp_path / "old", OLD), write(tmp_path / "new", NEW, 31)]
    result = CliRunner().invoke(app, ["compare", *map(str, paths), "--out", str(tmp_path / "out")])
    assert result.exit_code == 1 and f"Error: {paths[1]}: " in result.output
    assert not (tmp_path / "out").exists()


def test_an_interrupted_study_keeps_its_finished_designs(tmp_path):
    designs, seen = {"old": design_of(OLD), "new": design_of(NEW)}, []

    def interrupt(name, done, total):
        if name == "new":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sc.compare(designs, 20, out=tmp_path, progress=interrupt)
    with pytest.raises(sc.InputError, match="not from this run"):
        sc.compare(designs | {"new": design_of(NEW[1:])}, 20, out=tmp_path)
    resumed = sc.compare(designs, 20, out=tmp_path, progress=lambda name, *_: seen.append(name))
    assert set(seen) == {"old (kept)", "new"}
    assert resumed.differences().equals(sc.compare(designs, 20).differences())


def test_one_table_of_answers_serves_banks_with_different_items(tmp_path):
    graded = ITEMS[30:].rename(columns={"d": "d1"}).assign(d2=-4.0)
    designs = {"old": design_of(OLD), "new": design_of(pd.concat([graded, ITEMS[10:30]]))}
    answers = pd.DataFrame(RNG.integers(0, 2, (12, 40)), columns=ITEMS["id"])
    answers["I35"] = 2
    answers.rename_axis("examinee").to_csv(file := tmp_path / "answers.csv")
    study = sc.compare(designs, answers=file)
    for name, design in designs.items():
        own = answers[list(design.bank.ids)].rename_axis("examinee").reset_index()
        assert study[name].responses.equals(sc.simulate(design, answers=own).responses)

    with pytest.raises(sc.InputError, match=r"^next: examinee '0' has a score of 2 on item I35"):
        sc.compare(designs | {"next": design_of(NEW)}, answers=file)
    answers.loc[3, OLD["id"]] = None
    answers.rename_axis("examinee").to_csv(file)
    with pytest.raises(sc.InputError, match=r"^old: examinee '3' has no answer"):
        sc.compare(designs, answers=file)
    answers.assign(I99=1).rename_axis("examinee").to_csv(file)
    with pytest.raises(sc.InputError, match=r"answers.csv: the column 'I99' is not an item"):
        sc.compare(designs, answers=file)


def test_each_bank_reads_a_pool_as_its_own_items():
    people = pd.DataFrame({"examinee": ["a"], "true_1": 0, "pool": "SECONDS < 40"})
    given = sc.compare([design_of(OLD), design_of(NEW)], examinees=people.assign(avoid="I0 I39"))
    assert set(given.responses["item"]) <= set(ITEMS.query("SECONDS < 40")["id"]) - {"I0", "I39"}
    designs = {"old": design_of(OLD, 2), "new": design_of(NEW, 2)}
    given = sc.compare(designs, examinees=people.assign(pool="I0 I10, I39")).responses
    assert given.groupby("variant")["item"].agg(set).to_dict() == {
        "old": {"I0", "I10"},
        "new": {"I10", "I39"},
    }
    for pool, cause in [("I0 I1", "^new: .*no item of this bank"), ("I10 I99", "no id I99")]:
        with pytest.raises(sc.InputError, match=cause):
            sc.compare(designs, examinees=people.assign(pool=pool))


def test_all_take_the_first_population_and_keep_their_own_prior_and_levels():
    old = design_of(OLD, population={"attributes": {"SEX": {"f": 0.5, "m": 0.5}}})
    new = design_of(
        NEW,
        prior={"mean": 0.5, "dimensions": ["math"]},
        population={"attributes": {"EL": {"yes": 0.3, "no": 0.7}}},
        reporting={"slope": 10, "intercept": 50, "cuts": [55]},
    )
    with pytest.warns(sc.DesignWarning, match="new has another population"):
        study = sc.compare({"old": old, "new": new}, 30)
    first, second = (variant.examinees for variant in study.variants.values())
    assert first[["true_math", "SEX", "EL"]].equals(second[["true_math", "SEX", "EL"]])
    assert first["SEX"].equals(sc.simulate(old, 30).examinees["SEX"])
    assert study["new"].facts["design"]["prior"]["mean"] == [0.5]
    assert {"prior.mean", "reporting.cuts"} <= set(study["new"].facts["varied"])
    assert second["correct_level"].tolist() == (second["true_math"] >= 0.5).astype(int).tolist()
    bands = study.table("by_ability").groupby(["dimension", "ability"])["examinees"]
    assert bands.nunique().max() == 1 and bands.size().min() == 2


def test_the_report_shows_the_settings_that_differ(tmp_path):
    def halves(first):
        quick, slow = {"name": "quick", "where": "SECONDS < 40"}, {"where": "SECONDS >= 40"}
        return [quick | {"length": first}, slow | {"name": "slow"}]

    study = sc.compare([design_of(OLD, segments=halves(n)) for n in (2, 4)], 3, out=tmp_path)
    assert study["design2"].facts["varied"] == ["segments.quick.length"]
    assert "segments.quick.length" in (tmp_path / "report.html").read_text()


def test_a_rule_that_has_changed_is_shown_with_each_of_its_meanings():
    study = sc.compare([design_of(OLD, 6), design_of(NEW, 8)], 2)
    rows = rules_table({name: own.violations for name, own in study.variants.items()}).rows
    rows = [row for row in rows if row[2:] != ["met", "met"]]
    assert [row[2:] for row in rows] == [["6", ""], ["", "8"]]
    assert "6" in rows[0][1] and "8" in rows[1][1]
    cells = study.plots.attainment().axes[0].collections[0].get_array()
    assert cells.tolist()[:2] == [[0, None], [None, 0]]


def test_dimensions_are_matched_by_name():
    items = ITEMS.assign(a2=ITEMS["a1"].to_numpy()[::-1] * (np.arange(40) % 2))
    swapped = items.rename(columns={"a1": "a2", "a2": "a1"})
    first = design_of(items, prior={"dimensions": ["x", "y"], "mean": [0, 1]})
    second = design_of(swapped, prior={"dimensions": ["y", "x"], "mean": [1, 0]})
    with warnings.catch_warnings():
        warnings.simplefilter("error", sc.DesignWarning)
        study = sc.compare([first, second], 15)
    assert study.differences()["difference"].to_numpy() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (design_of(NEW.assign(a2=1.0)), r"different dimensions: .* has 2 \(1, 2\)"),
        (design_of(NEW, prior={"dimensions": ["reading"]}), "name them alike"),
        (design_of(NEW.assign(d=NEW["d"] - 200 * NEW["a1"]), prior={"mean": 200}), "scales"),
        ("design.toml", "must be a Design, a list"),
    ],
)
def test_designs_that_cannot_share_examinees_are_refused(other, cause):
    with pytest.raises(sc.InputError, match=cause):
        sc.compare([design_of(OLD, prior={"dimensions": ["math"]}), other], 5)


def test_names_must_be_usable():
    design = design_of(OLD)
    for designs in ({"a": design, "A": design}, {"": design}, {2025: design}, [], {}):
        with pytest.raises(sc.InputError):
            sc.compare(designs, 2)


def test_a_packed_design_is_compared_with_its_source(tmp_path):
    shutil.copytree(EXAMPLE.parent, tmp_path / "d")
    sc.pack(design := sc.Design.load(tmp_path / "d" / "design.toml"), tmp_path / "d" / "design.zip")
    study = sc.compare([design, sc.Design.load(tmp_path / "d" / "design.zip")], 4)
    assert list(study.variants) == ["design.toml", "design.zip"]
    assert not study.differences()["difference"].any()


def test_a_design_with_another_kind_of_method_leads_with_its_own():
    class Own(Unconstrained):
        pass

    usual = ["shadow", "wdm", "mpi"]
    assert list(sc.compare(design_of(OLD, selection={"method": Own}), 2).variants) == [
        "Own",
        *usual,
    ]
    assert list(sc.compare([design_of(OLD, selection={"method": "wpm"})], 2).variants) == usual
    both = [design_of(OLD, selection={"method": method}) for method in ("wpm", "shadow")]
    methods = [
        v.facts["design"]["selection"]["method"] for v in sc.compare(both, 2).variants.values()
    ]
    assert methods == ["wpm", "shadow"]
