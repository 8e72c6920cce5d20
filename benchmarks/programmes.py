"""Segments, conditional rules and timing: what they achieve, and what they cost in time per item.

python benchmarks/programmes.py [time_limit] [stalling] [domains] [math8] [speed]
"""

import numpy as np
import pandas as pd
from measure import SHARED, heading, row, run_parts, timed

import shadowcat as sc

LIMIT = {"expected": "SECONDS", "limit": 2400}
OFF_GRADE = [
    sc.Exclude("ITEMGRADE < 8", id="below", until="GIVEN >= 22 & HIGH < -0.137"),
    sc.Exclude("ITEMGRADE > 8", id="above", until="GIVEN >= 22 & LOW > 1.741"),
]
BRAILLE = sc.Exclude("BRAILLE == 0", id="braille", examinees="BLIND == 1")
CALCULATOR = [
    {"name": "calculator", "where": "CALCULATOR == 1", "length": [18, 24]},
    {"name": "no_calculator", "where": "CALCULATOR == 0", "length": [10, 16]},
]


def timed_bank(n: int, seed: int, tied: float) -> sc.Bank:
    """With items of 30 to 200 seconds, whose times have the correlation ``tied`` with slopes."""
    table, rng = sc.generate_bank(n, seed=seed).to_frame(), np.random.default_rng(seed + 100)
    slopes = np.log(table["a1"])
    order = tied * (slopes - slopes.mean()) / slopes.std() + (1 - tied**2) ** 0.5 * rng.normal(
        size=n
    )
    seconds = np.linspace(30, 200, n).round()[order.argsort().argsort()]
    return sc.Bank.from_frame(
        table.assign(SECONDS=seconds, TOPIC=rng.integers(1, 5, n)), layout="mirt"
    )


def twenty(bank: sc.Bank, *rules, **sections) -> sc.Design:
    return sc.Design(bank, [sc.Length(20), sc.Count(by="TOPIC", min=4, max=6), *rules], **sections)


def time_limit() -> None:
    heading(
        "Items",
        "Times and slopes",
        "Method",
        "Out of time, not adapted",
        "Adapted",
        "RMS SE, untimed",
        "Adapted",
        "Cost",
    )
    for n, tied, method in [
        (200, 0, "shadow"),
        (500, 0, "shadow"),
        (500, 0.5, "shadow"),
        (500, 0, "wdm"),
    ]:
        bank, selection = timed_bank(n, n, tied), {"method": method}
        untimed, fixed, adapted = (
            sc.simulate(twenty(bank, selection=selection, **own), 2000).figures
            for own in ({}, {"timing": LIMIT | {"adapt": False}}, {"timing": LIMIT})
        )
        late = (f"{own['out_of_time']:.1%}" for own in (fixed, adapted))
        errors = untimed["rms_se"], adapted["rms_se"]
        row(
            n,
            tied,
            f"`{method}`",
            *late,
            *(f"{e:.3f}" for e in errors),
            f"{errors[1] / errors[0] - 1:+.1%}",
        )


def stalling() -> None:
    """Someone of ability -1 who gets the first items right by luck, and then stalls or goes on."""
    engine, rng = (
        sc.Engine(twenty(bank := timed_bank(500, 1, 0), timing=LIMIT)),
        np.random.default_rng(0),
    )
    items = bank.to_frame().set_index("id")
    right = items["g"] + (1 - items["g"]) / (1 + np.exp(items["a1"] - items["d"]))

    def estimate(lucky: int, stalls: bool) -> float:
        session = engine.start()
        for _ in range(lucky):
            session.answer(session.next_item(), 1, 60)
        while (item := session.next_item()) is not None:
            session.answer(item, int(rng.random() < right[item]), 3000 if stalls else 60)
        return session.result.estimate[0]

    heading("Right at first", "Estimate after stalling", "Mean after going on")
    for lucky in (1, 3, 6, 10):
        honest = np.mean([estimate(lucky, False) for _ in range(200)])
        row(lucky, f"{estimate(lucky, True):.2f}", f"{honest:.2f}")


def battery(segments: bool, **sections) -> sc.Design:
    """Three domains in order, of 4 to 12 items each, until an error of 0.35."""
    bank = sc.generate_bank(300, dimensions=3, cross_loading=0, seed=5)
    prior, stop = {"covariance": 0.6 + 0.4 * np.eye(3)}, {"max_se": 0.35}
    if not segments:
        rules = [sc.Length(min=12, max=36), sc.Count(by="AREA", min=4, max=12), sc.Order("AREA")]
        return sc.Design(bank, rules, prior=prior, stop=stop, **sections)
    own = [{"name": k, "where": f"AREA == {k}", "length": [4, 12], "stop": stop} for k in (1, 2, 3)]
    return sc.Design(bank, [], prior=prior, segments=own, **sections)


def domains() -> None:
    heading("Stated as", "Mean length", "RMS SE", "Every error within 0.35")
    for name, segments in (("An order, and one stop rule", False), ("Segments", True)):
        result = sc.simulate(battery(segments), 1000)
        reached = (result.examinees.filter(regex=r"^se_").max(axis=1) <= 0.35).mean()
        row(
            name,
            f"{result.figures['mean_length']:.1f}",
            f"{result.figures['rms_se']:.3f}",
            f"{reached:.1%}",
        )


def grade_8(segments=False, off_grade=False, braille=False, **sections) -> sc.Design:
    design = sc.Design.load(SHARED / "banks" / "math8" / "design.toml")
    rules, sections = list(design.contents.rules), design.settings.stated() | sections
    if off_grade:
        rules = [rule for rule in rules if not isinstance(rule, sc.Exclude)] + OFF_GRADE
    if braille:
        rules.append(BRAILLE)
        sections["population"]["attributes"] = {"BLIND": {0: 0.99, 1: 0.01}}
    return sc.Design(
        design.contents.bank, rules, **sections, segments=CALCULATOR if segments else None
    )


def math8() -> None:
    """The segments and the off-grade rules are judged again here, from responses.csv alone."""
    result = sc.simulate(grade_8(True, True, True), 10_000)
    attributes = pd.read_csv(SHARED / "banks" / "math8" / "attributes.csv", dtype={"ID": str})
    rows = result.responses.merge(attributes, how="left", left_on="item", right_on="ID")
    by_examinee = rows.groupby("examinee", sort=False)
    late, margin = rows["position"] >= 22, 1.96 * rows["se_1"]
    wrong = by_examinee["CALCULATOR"].diff() > 0
    for off, opens in (
        (rows["ITEMGRADE"] < 8, late & (rows["estimate_1"] + margin < -0.137)),
        (rows["ITEMGRADE"] > 8, late & (rows["estimate_1"] - margin > 1.741)),
    ):
        wrong |= off & (opens.groupby(rows["examinee"]).cumsum() - opens == 0)
    blind = result.examinees.query("BLIND == 1")["examinee"]
    wrong |= rows["examinee"].isin(blind) & (rows["BRAILLE"] == 0)
    heading("Examinees", "Valid", "Items wrongly given", "With an off-grade item", "RMS SE")
    off_grade = (by_examinee["OFFGRADE"].max() == 1).mean()
    figures = result.figures
    row(
        figures["examinees"],
        f"{figures['valid_tests']:.0%}",
        wrong.sum(),
        f"{off_grade:.1%}",
        f"{figures['rms_se']:.3f}",
    )


def speed() -> None:
    bank = timed_bank(500, 1, 0)
    pairs = {
        "Three domains, each with a stop rule": lambda **own: (
            battery(False, **own),
            battery(True, **own),
        ),
        "A limit of 2,400 s": lambda **own: (
            twenty(bank, **own),
            twenty(bank, timing=LIMIT, **own),
        ),
        "The same, not adapted": lambda **own: (
            twenty(bank, **own),
            twenty(bank, timing=LIMIT | {"adapt": False}, **own),
        ),
        "A limit of 3,600 s": lambda **own: (
            twenty(bank, **own),
            twenty(bank, timing=LIMIT | {"limit": 3600}, **own),
        ),
    }
    halves = [{"name": k, "where": f"TOPIC {k} 2.5", "length": [3, 20]} for k in "<>"]
    halves = [own | {"name": name} for own, name in zip(halves, "ab", strict=True)]
    quotas = [sc.Length(min=6, max=40), *(sc.Count(own["where"], min=3, max=20) for own in halves)]
    pairs["Two segments, one stop rule"] = lambda **own: (
        sc.Design(bank, quotas, stop={"max_se": 0.25}, **own),
        sc.Design(bank, [], segments=halves, stop={"max_se": 0.25}, **own),
    )
    pairs["2,400 s, beside a Sum rule"] = lambda **own: (
        twenty(bank, sc.Sum("SECONDS", max=1900), **own),
        twenty(bank, timing=LIMIT, **own),
    )
    if SHARED.is_dir():
        pairs["math8: segments"] = lambda **own: (grade_8(**own), grade_8(True, **own))
        pairs["math8: segments, off-grade, braille"] = lambda **own: (
            grade_8(**own),
            grade_8(True, True, True, **own),
        )
    variants = {
        "Shadow test": {},
        "Under a limit of 0.4": {"exposure": {"max_rate": 0.4}},
        "WDM": {"selection": {"method": "wdm"}},
    }
    heading("Design", *(f"{name}: ms an item, and ratio" for name in variants))
    for name, pair in pairs.items():
        cells = []
        for own in variants.values():
            designs, times = pair(**own), np.zeros((3, 2))
            for seed, k in np.ndindex(times.shape):
                result, seconds = timed(lambda d=designs[k], s=seed: sc.simulate(d, 500, seed=s))
                times[seed, k] = 1000 * seconds / result.examinees["length"].sum()
            one_block, programme = times.min(0)
            cells.append(f"{programme:.3f}, {programme / one_block:.2f}")
        row(name, *cells)


if __name__ == "__main__":
    run_parts(time_limit, stalling, domains, *[math8] * SHARED.is_dir(), speed)
