"""The plots of a technical report. Each bar or band spans 1.96 standard errors either way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shadowcat.report.canvas import drawing, label, line_style, lines
from shadowcat.report.technical_cells import HEADINGS, title_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LINES = 8
_WIDTH = 1.96
_BASES = {"csem": "reported", "bias": "true", "rmse": "true"}


def technical_plots(tables: Mapping[str, pd.DataFrame]) -> dict[str, Figure]:
    """Each under a name whose first word is its figure. Those of subgroups end in "by group"."""
    found, groups = {}, plotted_groups(tables)
    deciles = tables.get("deciles", pd.DataFrame({"score": []}))
    every_cut = tables.get("cuts", pd.DataFrame({"score": [], "at": []}))
    for score in deciles["score"].unique():
        cuts = every_cut["at"][every_cut["score"] == score].tolist()
        for figure in (name for name in _BASES if name in deciles):
            found[f"{figure} {score}"] = _by_decile({"": deciles}, score, figure, cuts)
            if groups and figure != "rmse":
                table = tables["deciles_by_group"]
                each = {name: table[table["group"] == name] for name in groups}
                found[f"{figure} {score} by group"] = _by_decile(each, score, figure, cuts)
    for name, own in tables.get("levels", pd.DataFrame({"classification": []})).groupby(
        "classification", sort=False
    ):
        found[f"share {name}"] = _bars(own, "level", "share", title_of(str(name)), "Share")
        found[f"accuracy {name}"] = _bars(own, "level", "accuracy", title_of(str(name)), "Accuracy")
    bins = tables["exposure"]
    bins = bins[bins["part"] == bins["part"].iloc[0]]
    found["exposure bins"] = _bars(bins, "bin", "share", "Exposure rate", "Share of the items")
    found["exposure rates"] = _rates(tables["item_exposure"])
    return found


def plotted_groups(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """The largest, in the order of the tables."""
    table = tables["subgroups"]
    largest = table.sort_values("count", ascending=False, kind="stable").head(MOST_LINES)
    return largest.sort_index()["group"].tolist()


def _by_decile(
    tables: Mapping[str, pd.DataFrame], score: str, figure: str, cuts: list[float]
) -> Figure:
    basis = _BASES[figure]
    rows = {name: t[(t["score"] == score) & (t["basis"] == basis)] for name, t in tables.items()}
    series = {name: (own["mean"], own[figure]) for name, own in rows.items()}
    errors = {name: _WIDTH * own[f"{figure}_error"] for name, own in rows.items()}
    x = f"{label(title_of(score))}, {basis}"
    plot = lines(series, x, HEADINGS[figure], 0 if figure == "bias" else None, errors)
    for cut in cuts:
        plot.axes[0].axvline(cut, color="#777777", linewidth=0.8, dashes=(3, 3))
    if figure != "bias":
        plot.axes[0].set_ylim(0, 1.05 * plot.axes[0].get_ylim()[1])
    return plot


def _bars(table: pd.DataFrame, names: str, figure: str, x: str, y: str) -> Figure:
    from matplotlib.ticker import PercentFormatter

    with drawing(label(x), y) as (plot, axes):
        places, errors = np.arange(len(table)), _WIDTH * table[f"{figure}_error"]
        axes.bar(places, table[figure], 0.6, yerr=errors, color=line_style(5)[0], capsize=3)
        texts = [label(name, max(60 // len(table), 4)) for name in table[names]]
        axes.set_xticks(places, texts, fontsize=8)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylim(0, min(axes.get_ylim()[1], 1.02))
        axes.grid(axis="y")
    return plot


def _rates(items: pd.DataFrame) -> Figure:
    ranked = items.sort_values("rate", ascending=False, kind="stable")
    # More points than the plot has room for would only make the page larger.
    ranks = np.unique(np.linspace(0, len(ranked) - 1, 500).round().astype(int))
    own = ranked.iloc[ranks]
    limits = items["limit"].dropna().unique() if "limit" in items else []
    series, errors = {"": (ranks + 1, own["rate"])}, {"": _WIDTH * own["rate_error"]}
    limit = limits[0] if len(limits) == 1 else None
    return lines(series, "Items, most used first", "Exposure rate", limit, errors)
