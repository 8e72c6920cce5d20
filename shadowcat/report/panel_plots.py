"""Plots of multistage panels: a panel's diagram, and its modules' information."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import pandas as pd

from shadowcat.report.canvas import drawing, line_style
from shadowcat.report.figures import percentage

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def diagram(number: int, routes: pd.DataFrame, modules: list[int], lengths: list[int]) -> Figure:
    """A box for each module with its share of examinees, and arrows as wide as their shares."""
    from matplotlib.patches import FancyArrowPatch

    visits, moves = Counter[Any](), Counter[Any]()
    for route, share in zip(routes["route"], routes["share"], strict=True):
        places = list(enumerate(int(module) - 1 for module in route.split("-")))
        visits.update(dict.fromkeys(places, share))
        moves.update(dict.fromkeys(pairwise(places), share))

    def point(stage: int, module: int) -> tuple[float, float]:
        return stage, module - (modules[stage] - 1) / 2

    size = max(4.4, 1.25 * len(modules)), max(3.1, 0.6 * max(modules) + 0.8)
    with drawing(f"Panel {number}", "Easier to harder modules", size) as (figure, axes):
        names = [f"Stage {stage}\n{length} items" for stage, length in enumerate(lengths, 1)]
        axes.set(
            xlim=(-0.4, len(modules) - 0.6), ylim=(-max(modules) / 2, max(modules) / 2), yticks=[]
        )
        axes.set_xticks(range(len(modules)), names)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        for (start, end), share in moves.items():
            (x, y), (next_x, next_y) = point(*start), point(*end)
            style: dict[str, Any] = {"linewidth": 0.4 + 7 * share, "mutation_scale": 8 + 8 * share}
            ends = (x + 0.22, y), (next_x - 0.23, next_y)
            axes.add_patch(FancyArrowPatch(*ends, arrowstyle="-|>", color="#8a939b", **style))
        for stage, count in enumerate(modules):
            for module in range(count):
                box = {
                    "boxstyle": "round,pad=0.4",
                    "fc": "white",
                    "ec": line_style(module)[0],
                    "lw": 1.5,
                }
                text = f"Module {module + 1}\n{percentage(round(visits[stage, module], 9))}"
                axes.text(*point(stage, module), text, ha="center", va="center", bbox=box, size=8)
    return figure


def module_information(stage: int, curves: pd.DataFrame, cuts: list[float]) -> Figure:
    """The information of a stage's modules, in a colour for each and a line for each panel."""
    with drawing("Ability", f"Information in stage {stage}") as (figure, axes):
        axes.grid()
        width = 1.5 if curves["panel"].nunique() == 1 else 0.9
        for _, own in curves.groupby(["panel", "module"]):
            colour, dashes = line_style(own["module"].iloc[0] - 1)
            axes.plot(
                own["ability"], own["information"], color=colour, dashes=dashes, linewidth=width
            )
        for cut in cuts:
            axes.axvline(cut, color="#777777", linewidth=0.6, dashes=(2, 2))
        axes.set_ylim(0)
    return figure
