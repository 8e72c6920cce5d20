"""The plots of a simulation or a study."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from shadowcat.errors import InputError, suggestion
from shadowcat.report.canvas import HEADINGS, drawing, label, lines

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_IN_BAND = 10  # With fewer examinees, a band's figures are mostly noise.
_MOST_LABELS = 45


class Variant(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def facts(self) -> dict[str, Any]: ...
    @property
    def tables(self) -> Mapping[str, pd.DataFrame]: ...
    @property
    def dimensions(self) -> list[str]: ...


class Plots:
    """From ``study.plots``. Each method gives a matplotlib figure, with all the variants."""

    def __init__(self, variants: Mapping[str, Variant]) -> None:
        self._variants = variants
        self._dimensions = next(iter(variants.values())).dimensions

    def by_ability(self, figure: str = "rmse", dimension: str | None = None) -> Figure:
        """A column of by_ability.csv, for the named dimension or the first."""
        tables, name = self._of_dimension("by_ability", figure, dimension)
        enough = {
            key: t[t["examinees"] >= min(_FEWEST_IN_BAND, t["examinees"].median())]
            for key, t in tables.items()
        }
        series = {key: (t["mean_ability"], t[figure]) for key, t in enough.items()}
        known = "rmse" in next(iter(self._variants.values())).facts
        x = f"{'True' if known else 'Estimated'} ability{name}"
        return lines(series, x, HEADINGS.get(figure, figure), 0 if figure == "bias" else None)

    def by_position(self, figure: str = "rmse", dimension: str | None = None) -> Figure:
        """A column of by_position.csv, for the named dimension or the first."""
        tables, name = self._of_dimension("by_position", figure, dimension)
        series = {key: (table["position"], table[figure]) for key, table in tables.items()}
        return lines(series, "Items answered", f"{HEADINGS.get(figure, figure)}{name}")

    def exposure(self) -> Figure:
        """Each item's rate, from the most used to the least, and the limit if all share one."""
        tables = {name: variant.tables["exposure"] for name, variant in self._variants.items()}
        series = {
            name: (np.arange(len(t)) + 1, np.sort(t["rate"])[::-1]) for name, t in tables.items()
        }
        limits = {limit for t in tables.values() if "limit" in t for limit in t["limit"].dropna()}
        return lines(
            series,
            "Items, most used first",
            "Exposure rate",
            limits.pop() if len(limits) == 1 else None,
        )

    def attainment(self) -> Figure:
        """The share of tests that miss each rule. Of many rules, the most missed are named."""
        from matplotlib import colormaps
        from matplotlib.ticker import PercentFormatter

        rates = pd.DataFrame(
            {n: v.tables["violations"].set_index("rule")["rate"] for n, v in self._variants.items()}
        )

        if len(rates) > _MOST_LABELS:
            # Missed rules get a row each; the rest share the last, so that none goes unshown.
            rates = rates.loc[rates.mean(axis=1).sort_values(ascending=False, kind="stable").index]
            shown = min(int((rates.max(axis=1) > 0).sum()), _MOST_LABELS)
            rest = rates.iloc[shown:].max()
            rest.name = f"{'worst of ' * int(rest.any())}the other {len(rates) - shown}"
            rates = pd.concat([rates.iloc[:shown], rest.to_frame().T])
        upright = len(rates.columns) > 4 or max(map(len, rates.columns)) > 8
        size = 3.4 + min(0.4 * len(rates.columns), 6), 1 + 1.3 * upright + 0.16 * max(len(rates), 6)
        with drawing("", "", size) as (figure, axes):
            colours = colormaps["OrRd"].with_extremes(under="#e3f1e8", bad="white")
            cells = axes.pcolormesh(
                rates.to_numpy(), cmap=colours, vmin=1e-9, vmax=1, ec="white", lw=0.5
            )
            axes.set_yticks(
                np.arange(len(rates)) + 0.5, [label(rule, 30) for rule in rates.index], fontsize=8
            )
            names = [label(name, 30) for name in rates.columns]
            axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=90 * upright, fontsize=8)
            axes.invert_yaxis()
            axes.xaxis.tick_top()
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
            bar = figure.colorbar(cells, format=PercentFormatter(1), label="Tests that miss it")
            assert bar.solids is not None
            bar.solids.set_rasterized(False)
        return figure

    def shadow_tests(self, variant: str | None = None) -> Figure:
        """The first examinee's shadow test in each round, under this or the first such variant."""
        having = {n: v for n, v in self._variants.items() if "shadow_tests" in list(v.tables)}
        if (variant := variant or next(iter(having), "")) not in having:
            raise InputError(f"there are no shadow tests to plot{suggestion(variant, having)}")
        table = having[variant].tables["shadow_tests"]
        order = table.sort_values(["given_at", "round"])["item"].unique()
        rows = table["item"].map({item: row for row, item in enumerate(order)})
        kinds = {
            "planned": (~(table["given_at"] <= table["round"]), "#9ecae1"),
            "given now": (table["given_at"] == table["round"], "#d55e00"),
            "given before": (table["given_at"] < table["round"], "#555555"),
        }
        height = 1 + 0.11 * min(len(order), 80)
        with drawing(
            "Round",
            "Item" + ("s, those given first" if len(order) > 80 else ""),
            (5.4, max(height, 2.6)),
        ) as (figure, axes):
            side = min(6.5, 270 / table["round"].max(), 600 / len(order))
            for name, (which, colour) in kinds.items():
                axes.scatter(
                    table["round"][which],
                    rows[which],
                    side**2,
                    colour,
                    marker="s",
                    label=name,
                    lw=0,
                )
            axes.set_ylim(len(order), -1)
            if len(order) <= 80:
                axes.set_yticks(
                    range(len(order)), [label(item, 16) for item in order], fontsize=6.5
                )
            figure.legend(loc="outside upper center", ncols=3, frameon=False)
        return figure

    def _of_dimension(
        self, table: str, figure: str, dimension: str | None
    ) -> tuple[dict[str, pd.DataFrame], str]:
        dimension = self._dimensions[0] if dimension is None else str(dimension)
        if dimension not in self._dimensions:
            raise InputError(
                f"there is no dimension {dimension!r}{suggestion(dimension, self._dimensions)}"
            )
        tables = {name: variant.tables[table] for name, variant in self._variants.items()}
        if figure not in (columns := list(next(iter(tables.values())).columns[2:])):
            raise InputError(f"{table} has no figure {figure!r}{suggestion(figure, columns)}")
        if all(own[figure].isna().all() for own in tables.values()) and figure != "overlap":
            raise InputError(f"{figure} is not known here; without true abilities, try rms_se")
        name = f" ({label(dimension, 24)})" if len(self._dimensions) > 1 else ""
        return {key: t[t["dimension"] == dimension] for key, t in tables.items()}, name
