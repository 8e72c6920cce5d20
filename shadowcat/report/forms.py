"""The report of assembled forms, or of pools."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shadowcat.errors import InputError, suggestion
from shadowcat.report.canvas import label, lines, pen
from shadowcat.report.pages import Missed, Section, Table, page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tables = Mapping[str, pd.DataFrame]
_WORTHS = {
    "maximin": "lowest information",
    "information": "mean information",
    "target-information": "furthest from its target information",
    "target-score": "furthest from its target score",
}


def findings(facts: dict[str, Any], tables: Tables) -> list[str]:
    count, missed = facts["forms"], tables["form_rules"].query("miss > 0")["rule"].unique()
    valid = (
        f"every hard rule; soft rules missed: {', '.join(missed)}" if len(missed) else "every rule"
    )
    if "pools" in tables:
        curves, sizes = tables["form_curves"], tables["pools"]["pool"].value_counts()
        middle = curves.filter(like="information_")[
            curves.groupby("pool").cumcount().isin([30, 40, 50])
        ]
        by_ability = middle.groupby(curves.iloc[:, 1])
        spread = ((by_ability.max() - by_ability.min()) / by_ability.mean()).max().max()
        return [
            f"The {count} pool(s) have {_span(sizes)} items each.",
            f"Each holds a form that meets {valid}.",
            "At the prior's mean and 1 SD each way, their information differs by up to "
            f"{spread:.1%}.",
        ]
    worst, bound, aimed = min(facts["worths"]), facts["bound"], bool(facts["targets"])
    priced = " with the price of soft rules," * bool(len(missed))
    found = [
        f"Each of the {count} form(s) has {len(tables['forms']) // count} items and meets {valid}."
    ]
    if aimed:
        found.append(
            f"At the chosen abilities,{priced} no form is further than {abs(worst):.4g} from its "
            f"target. No forms can all be closer than {abs(bound):.4g}: the gap is "
            f"{facts['gap']:.2%} of the mean target."
        )
    else:
        found.append(
            f"At the chosen abilities,{priced} the weakest form's {_WORTHS[facts['objective']]} is "
            f"{worst:.4g}. No forms can exceed {bound:.4g}, so the gap is at most "
            f"{facts['gap']:.2%}."
        )
    if count > 1:
        found.append(f"Two forms share at most {facts['largest_overlap']} item(s).")
    return found


def _span(values: pd.Series[int]) -> str:
    return " to ".join(map(str, dict.fromkeys([values.min(), values.max()])))


def curve_plot(table: pd.DataFrame, curve: str) -> Figure:
    kind, x, *known = table.columns
    if curve not in known:
        raise InputError(f"there is no curve {curve!r}{suggestion(curve, known)}")
    series = {f"{kind} {number!s}": (own[x], own[curve]) for number, own in table.groupby(kind)}
    name = curve.removeprefix("information_")
    y = (
        "Expected score"
        if name == curve
        else "Information" + f" ({label(name, 24)})" * (len(known) > 2)
    )
    return lines(
        series, "Ability" if x == "ability" else "SDs from the mean, on every dimension", y
    )


def forms_page(facts: dict[str, Any], tables: Tables) -> str:
    curves, kind = tables["form_curves"], "pool" if "pools" in tables else "form"
    plots = [curve_plot(curves, curve) for curve in [*curves.columns[3:], "expected_score"]]
    marked = bool(facts["targets"]) and kind == "form" and "ability" in curves
    for k, (at, target) in enumerate(
        zip(facts["at"], facts["targets"], strict=True) if marked else ()
    ):
        axes = plots[-1 if facts["objective"] == "target-score" else 0].axes[0]
        axes.plot(
            np.ravel(at),
            target,
            "x",
            color=pen(k)[0] if "each" in facts["design"]["forms"] else "black",
        )
    names, rules = [f"form {k + 1}" for k in range(facts["forms"])], tables["form_rules"]
    cells = [
        Missed(f"missed by {miss:.5g}") if miss else "met" if np.isnan(value) else f"{value:.5g}"
        for value, miss in zip(rules["attained"], rules["miss"], strict=True)
    ]
    first = rules[rules["form"] == 1]
    attained = [
        [rule, meaning, *cells[k :: len(first)]]
        for k, (rule, meaning) in enumerate(zip(first["rule"], first["meaning"], strict=True))
    ]
    items = tables["forms"].pivot(index="position", columns="form", values="item").reset_index()
    worths = [
        [name, f"{abs(worth) if facts['targets'] else worth:.4g}"]
        for name, worth in zip(names, facts["worths"], strict=True)
    ]
    sections = [
        Section(
            "Curves",
            "Crosses mark the targets." * marked,
            plots,
            lines=[name.replace("form", kind) for name in names],
        ),
        Section(
            "Forms" if kind == "form" else "One valid form from each pool",
            tables=[
                Table(["Form", _WORTHS[facts["objective"]].capitalize()], worths),
                Table(
                    ["Position", *names],
                    items.astype(str).to_numpy().tolist(),
                    len(names) + 1,
                    "The items",
                ),
            ],
        ),
        Section(
            "Attainment of the rules", tables=[Table(["Rule", "Meaning", *names], attained, 2)]
        ),
    ]
    return page(
        f"{facts['forms']} {kind}{'s' * (facts['forms'] > 1)}",
        findings(facts, tables),
        sections,
        facts,
    )
