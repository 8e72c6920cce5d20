"""The report of assembled forms, or of pools."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shadowcat.errors import InputError, suggestion
from shadowcat.report.canvas import label, lines, pen
from shadowcat.report.findings import names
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
    count = facts["forms"]
    missed = tables["form_rules"].query("miss > 0")["rule"].unique()
    valid = (
        f"every hard rule; soft rules missed: {', '.join(missed)}" if len(missed) else "every rule"
    )
    points = [str(t[0] if len(t) == 1 else t) for t in facts["at"][0]]
    alike = all(own == facts["at"][0] for own in facts["at"])
    at = f"At the ability {names(points, 8)}" if alike else "At each one's own abilities"
    if "pools" in tables:
        return [
            f"Each of the {count} pools has {_span(tables['pools']['pool'].value_counts())} items, "
            f"and holds a form that meets {valid}.",
            f"{at}, the information of their usable items differs by up to {facts['spread']:.1%}.",
        ]
    worst = min(facts["worths"])
    bound = facts["bound"]
    gap = facts["gap"]
    if len(missed):
        at += ", with the price of soft rules"
    subject = "The form" if count == 1 else f"Each of the {count} forms"
    found = [f"{subject} has {len(tables['forms']) // count} items and meets {valid}."]
    if facts["targets"]:
        found.append(
            f"{at}, the largest distance from a target is {abs(worst):.4g}. The least possible is "
            f"{abs(bound):.4g} or more, so the gap is at most {gap:.2%} of the mean target."
        )
    else:
        found.append(
            f"{at}, the {_WORTHS[facts['objective']]} of {'the weakest' if count > 1 else 'the'} "
            f"form is {worst:.4g}. The best possible is {bound:.4g} or less, so the gap is at most "
            f"{gap:.2%}."
        )
    if gap > 0.01:
        found.append("With forms.seconds, the search goes on for longer.")
    if count > 1:
        shared = facts["largest_overlap"]
        found.append(
            f"Any two share at most {shared} of their items." if shared else "They share no item."
        )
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
        else "Information" + (f" ({label(name, 24)})" if len(known) > 2 else "")
    )
    return lines(
        series, "Ability" if x == "ability" else "SDs from the mean, on every dimension", y
    )


def forms_page(facts: dict[str, Any], tables: Tables) -> str:
    curves = tables["form_curves"]
    kind = "pool" if "pools" in tables else "form"
    plots = [curve_plot(curves, curve) for curve in [*curves.columns[3:], "expected_score"]]
    marked = bool(facts["targets"]) and kind == "form" and "ability" in curves
    targets = list(zip(facts["at"], facts["targets"], strict=True)) if marked else []
    for k, (at, target) in enumerate(targets):
        axes = plots[-1 if facts["objective"] == "target-score" else 0].axes[0]
        axes.plot(
            np.ravel(at),
            target,
            "x",
            color=pen(k)[0] if "each" in facts["design"]["forms"] else "black",
        )
    titles = [f"form {k + 1}" for k in range(facts["forms"])]
    rules = tables["form_rules"]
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
        for name, worth in zip(titles, facts["worths"], strict=True)
    ]
    sections = [
        Section(
            "Curves",
            "Crosses mark the targets." if marked else "",
            plots,
            lines=[name.replace("form", kind) for name in titles],
        ),
        Section(
            "Forms" if kind == "form" else "One valid form from each pool",
            tables=[
                Table(["Form", _WORTHS[facts["objective"]].capitalize()], worths),
                Table(
                    ["Position", *titles],
                    items.astype(str).to_numpy().tolist(),
                    len(titles) + 1,
                    "The items",
                ),
            ],
        ),
        Section(
            "Attainment of the rules", tables=[Table(["Rule", "Meaning", *titles], attained, 2)]
        ),
    ]
    return page(
        f"{facts['forms']} {kind}{'s' * (facts['forms'] > 1)}",
        findings(facts, tables),
        sections,
        facts,
    )
