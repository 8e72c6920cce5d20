"""Each figure of the technical report, against a plain computation from the results' tables."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import shadowcat as sc
from tests.support import shared_share, small_bank

N = 240


@pytest.fixture(scope="module")
def design():
    """Segments, passages, graded and field-test items, conditional rules and a time limit."""
    k = np.arange(64)
    bank = small_bank(
        PART=np.where(k < 32, "a", "b"),
        STID=[f"P{i // 4}" if i < 12 else None for i in k],
        AREA=[*"xy"] * 32,
        FAMILY=k // 2,
        HARD=1 * (k % 5 == 0),
        NEW=1 * (k >= 60),
        SECONDS=30 + k % 7,
        WORDS=k % 11,
    )
    rules = [
        sc.Length(min=8, max=10),
        sc.Count('AREA == "x"', min=2, max=2, segment="two", id="x", soft=True, weight=0.01),
        sc.Count(by="AREA", min=4, id="areas"),
        sc.Enemies(by="FAMILY", id="families"),
        sc.Mean("WORDS", max=5.5, id="words", soft=True, weight=0.01),
        sc.Exclude("HARD == 1", examinees="AID == 1", id="aid"),
        sc.Exclude("WORDS == 3", until="GIVEN >= 3 & ESTIMATE > 0", id="early"),
    ]
    return sc.Design(
        bank,
        rules,
        segments=[
            {"name": "one", "where": 'PART == "a"', "length": [3, 5]},
            {"name": "two", "where": 'PART == "b"', "length": [4, 6]},
        ],
        stop={"max_se": 0.45},
        field_test={"where": "NEW == 1", "count": 1},
        timing={"expected": "SECONDS", "limit": 400, "adapt": False},
        population={"attributes": {"AID": {"0": 0.7, "1": 0.3}}},
        reporting={
            **{"slope": 20, "intercept": 100, "decimals": 0, "min": 70, "max": 140},
            **{"cuts": [90, 110], "levels": ["low", "mid", "high"], "subscores": "AREA"},
        },
    )


@pytest.fixture(scope="module")
def result(design):
    return sc.simulate(design, N, seed=3)


@pytest.fixture(scope="module")
def report(result):
    return sc.technical_report(result, by="aid")


@pytest.fixture(params=[None, "0", "1"])
def view(request, result, report):
    """The examinees of everyone or of one group, and a way to that group's rows of a table."""
    people = result.examinees.assign(truth=(100 + 20 * result.examinees["true_1"]).clip(70, 140))

    def table(name):
        if request.param is None:
            return report.tables[name]
        return report.tables[f"{name}_by_group"].query(f"group == '{request.param}'")

    return people if request.param is None else people.query(f"AID == {request.param}"), table


def jackknife(figure, people):
    others = [figure(np.delete(people, k, 0)) for k in range(len(people))]
    return np.sqrt((len(people) - 1) * np.var(others))


def reliability(pairs):
    return pairs[:, 0].var() / (pairs[:, 0].var() + (pairs[:, 1] ** 2).mean())


@pytest.mark.parametrize("name", ["scale_score", "subscore_x", "subscore_y"])
def test_scores_and_subscores(view, name):
    people, table = view
    row = table("scores" if name == "scale_score" else "subscores").set_index("score").loc[name]
    people = people.dropna(subset=name)
    scores, errors, misses = people[name], people[f"{name}_se"], people[name] - people["truth"]
    pairs = np.column_stack([scores, errors])
    expected = {
        "count": len(people),
        **{"mean": scores.mean(), "mean_error": scores.sem(), "sd": scores.std(ddof=0)},
        "sd_error": jackknife(np.std, scores.to_numpy()),
        "rms_se": np.sqrt((errors**2).mean()),
        **{"reliability": reliability(pairs), "reliability_error": jackknife(reliability, pairs)},
        **{"bias": misses.mean(), "bias_error": misses.sem(), "rmse": np.sqrt((misses**2).mean())},
        "coverage_95": (misses.abs() < 1.96 * errors).mean(),
        "coverage_99": (misses.abs() < 2.576 * errors).mean(),
        "true_reliability": scores.corr(people["truth"]) ** 2,
    }
    if name != "scale_score":
        expected["items"] = people[f"{name}_items"].mean()
    assert row[list(expected)].to_dict() == approx(expected)


def test_deciles_and_cuts(view, result):
    people, table = view
    people, everyone = people.dropna(subset="scale_score"), result.examinees.dropna(subset="level")
    truths = (100 + 20 * everyone["true_1"]).clip(70, 140)
    bases = {"reported": ("scale_score", everyone["scale_score"]), "true": ("truth", truths)}
    for basis, (column, values) in bases.items():
        deciles = people[column].map(lambda x, v=values: 1 + 10 * (v < x).sum() // len(v))
        rows, each = table("deciles").query(f"basis == '{basis}'"), people.groupby(deciles)
        assert rows["decile"].tolist() == list(each.groups)
        assert rows["count"].tolist() == each.size().tolist()
        assert rows["highest"].tolist() == approx(each[column].max().tolist())
        assert rows["csem"].tolist() == approx(each["scale_score_se"].mean().tolist())
    misses = people["scale_score"] - people["truth"]
    assert rows["bias"].tolist() == approx(misses.groupby(deciles).mean().tolist())

    def near(column, cut):
        distances = (people[column] - cut).abs()
        width = 0.1 * everyone["scale_score"].std(ddof=0)
        return distances <= max(width, distances.nsmallest(10).max())

    for cut, row in zip([90, 110], table("cuts").itertuples(), strict=True):
        errors = people["scale_score_se"][near("scale_score", cut)]
        expected = [
            cut,
            len(errors),
            errors.mean(),
            errors.sem(),
            misses[near("truth", cut)].mean(),
        ]
        assert [row.at, row.count, row.csem, row.csem_error, row.bias] == approx(expected)


@pytest.fixture(scope="module")
def audits(design, result):
    """For each examinee, the rules that the public audit finds broken, and what is attained."""
    scored, found = result.responses.query("scored"), {}
    aids = result.examinees.set_index("examinee")["AID"]
    for label, test in scored.groupby("examinee"):
        scores, attributes = test["score"].astype(int), {"AID": aids[label]}
        broken = sc.audit(design, test["item"], scores=scores, attributes=attributes)
        k = test["item"].str[1:].astype(int)
        found[label] = {
            "broken": {name.partition(":")[0] if "families" in name else name for name in broken},
            "x": ((k >= 32) & (k % 2 == 0)).sum(),
            "areas:y": (k % 2).sum(),
            "words": (k % 11).mean(),
            "families": (k // 2).value_counts().max(),
        }
    return pd.DataFrame(found).T


def test_rules_and_segments_by_level(view, audits):
    people, table = view
    people = people.join(audits, on="examinee")
    assert 0.02 < (people["violations"] > 0).mean() < 0.98
    for row in table("attainment").itertuples():
        own = people if row.level == "all" else people[people["level"] == row.level]
        own = own.query("AID == 1") if row.rule == "aid" else own
        met = own["broken"].map(lambda broken, rule=row.rule: rule not in broken)
        assert (row.count, row.met) == (len(own), approx(met.mean()))
        assert row.met_error == approx(met.sem())
        if row.rule in audits:
            values = own[row.rule].astype(float)
            expected = [values.min(), values.mean(), values.sem(), values.max()]
            assert [row.lowest, row.mean, row.mean_error, row.highest] == approx(expected)
    assert {*audits.columns[1:], "early", "split passage"} <= set(table("attainment")["rule"])
    rules = {
        "one": {"one.length"},
        "two": {"two.length", "x"},
        "all": set().union(*audits["broken"]),
    }
    assert len(table("segments")) == 3 * 4
    for row in table("segments").itertuples():
        own = people if row.level == "all" else people[people["level"] == row.level]
        assert row.met == approx(own["broken"].map(rules[row.segment].isdisjoint).mean())
        assert row.mean == approx(own[f"length_{row.segment}".removesuffix("_all")].mean())
    aid, early = table("conditions").itertuples()
    lapses = people["lapsed_early"]
    assert aid.holds == approx(people["AID"].mean())
    assert (early.lapsed, early.lapsed_after) == approx((lapses.notna().mean(), lapses.mean()))


def test_exposure_of_each_part(view, result):
    people, table = view
    seen = result.responses.dropna(subset="seconds")
    seen = seen[seen["examinee"].isin(people["examinee"])]
    k = seen["item"].str[1:].astype(int)
    parts = {"passages": (range(3), (k // 4)[k < 12])}
    sizes = {"scored items": range(60), "segment two": range(32, 60)}
    sizes["field-test items"] = range(60, 64)
    parts |= {name: (own, k[k.isin(own)]) for name, own in sizes.items()}
    for part, (members, used) in parts.items():
        tests = used.groupby(seen["examinee"]).agg(set).reindex(people["examinee"])
        tests = [test if isinstance(test, set) else set() for test in tests]
        counts = np.array([sum(member in test for test in tests) for member in members])
        row = table("pool").set_index("part").loc[part]
        if len(people) == N and part != "passages":  # With those that came too late to count.
            counts = result.exposure["count"].to_numpy()[members]
        else:
            assert row["overlap"] == approx(shared_share(tests))
        expected = len(members), (counts > 0).mean(), counts.max() / len(people)
        assert tuple(row[["size", "pool_use", "top_exposure"]]) == approx(expected)
        bins = np.bincount(-(-5 * counts // len(people)), minlength=6)
        assert table("exposure").query("part == @part")["items"].tolist() == bins.tolist()


def test_everyones_figures_are_those_of_the_simulation(result, report):
    pool = report.tables["pool"].iloc[0]
    assert all(
        pool[k] == approx(result.figures[k]) for k in ("pool_use", "top_exposure", "overlap")
    )
    assert report.tables["item_exposure"]["count"].equals(result.exposure["count"])


def test_length_time_and_targeting(view, result, design):
    people, table = view
    assert people["unreached"].any()
    rows = table("length").set_index("measure")
    columns = {"items": "length", "items in two": "length_two", "seconds": "seconds"}
    for measure, column in (columns | {"unreached items": "unreached"}).items():
        own = people[column]
        expected = [own.mean(), own.sem(), own.min(), own.median(), own.quantile(0.95), own.max()]
        keys = ["mean", "mean_error", "lowest", "median", "percentile_95", "highest"]
        assert rows.loc[measure, keys].tolist() == approx(expected)
    shares = table("stop_reasons").query("count > 0").set_index("stop_reason")["share"]
    assert shares.to_dict() == approx(people["stop_reason"].value_counts(normalize=True).to_dict())

    items = design.bank.to_frame().set_index("id")
    seen = result.responses.query("scored").dropna(subset="seconds")
    difficulties = seen["item"].map(100 - 20 * items["d"] / items["a1"])
    people = people.dropna(subset="scale_score")
    tests = people["examinee"].map(difficulties.groupby(seen["examinee"]).mean())
    (row,) = table("targeting").itertuples()
    expected = tests.mean(), tests.corr(people["scale_score"])
    assert (row.test_difficulty, row.correlation) == approx(expected)


def test_the_subgroups_have_a_row_each_and_change_nothing_for_everyone(result, report):
    counts = result.examinees["AID"].value_counts()
    assert report.subgroups.iloc[:, :2].to_numpy().tolist() == [["0", counts[0]], ["1", counts[1]]]
    tables = report.tables
    assert report.subgroups["bias"].tolist() == tables["scores_by_group"]["bias"].tolist()
    whole = tables["classification_by_group"].query("cut == 'all'")
    assert report.subgroups["kappa_error"].tolist() == whole["kappa_error"].tolist()
    alone = sc.technical_report(result).tables
    assert alone.pop("subgroups").empty
    assert all(table.equals(tables[name]) for name, table in alone.items())


def test_maximum_likelihood_leaves_flagged_scores_out_of_the_reliability():
    design = sc.Design(small_bank(30), [sc.Length(6)], estimation={"final": "mle"})
    result = sc.simulate(design, 200)
    (row,) = sc.technical_report(result).tables["scores"].itertuples()
    sound = result.examinees.query("not flagged")
    assert (row.score, row.flagged) == ("estimate_1", 200 - len(sound)) and row.flagged
    expected = 1 - (sound["se_1"] ** 2).mean() / sound["estimate_1"].var(ddof=0)
    assert row.reliability == approx(expected)
    assert row.bias == approx(result.figures["bias"])


def test_the_errors_are_the_spread_between_simulations():
    design = sc.Design(
        small_bank(40),
        [sc.Length(5)],
        selection={"method": "unconstrained"},
        reporting={"cuts": [-0.5, 0.5]},
    )
    everyone, rows = sc.simulate(design, 30 * 300).examinees, []
    for seed in range(30):
        people = everyone[["examinee", "true_1"]][seed::30]
        tables = sc.technical_report(sc.simulate(design, examinees=people, seed=seed)).tables
        top = tables["deciles"].iloc[-1][["csem", "csem_error"]]
        firsts = [tables[name].iloc[0] for name in ("scores", "pool")]
        rows.append(pd.concat([*firsts, tables["classification"].iloc[-1], top]).to_dict())
    runs = pd.DataFrame(rows)
    for name in ["reliability", "rmse", "accuracy", "consistency", "kappa", "overlap", "csem"]:
        assert runs[f"{name}_error"].mean() == approx(runs[name].std(), rel=0.35), name
