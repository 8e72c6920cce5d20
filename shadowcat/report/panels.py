"""The report of assembled multistage panels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.report.canvas import lines
from shadowcat.report.figures import HEADINGS, counted, formatted, percentage, span
from shadowcat.report.findings import names
from shadowcat.report.pages import Section, Table, page
from shadowcat.report.panel_plots import diagram, module_information
from shadowcat.report.rules import rules_table

Tables = Mapping[str, pd.DataFrame]
_FIGURES = "rms_se", "rmse", "bias"
_MOST_DRAWN, _MOST_ROUTES = 6, 12  # Panels; and lines in the plot of routes.
_MOST_LISTED = 2000  # Rows of a table. The files have them all.


def findings(facts: dict[str, Any], tables: Tables) -> list[str]:
    """The sentences at the head of the report."""
    count, rules = facts["panels"], tables["route_rules"]
    missed = rules["rule"][rules["largest_miss"] > 0].tolist()
    valid = f"every hard rule; soft rules missed: {names(missed)}" if missed else "every rule"
    shape, lengths = "-".join(map(str, facts["modules"])), ", ".join(map(str, facts["lengths"]))
    found = [
        f"{counted(count, 'panel')} of the shape {shape}, with stages of {lengths} items, "
        f"{'uses' if count == 1 else 'use'} {counted(facts['items_used'], 'item')}. "
        f"Each of the {counted(len(tables['routes']), 'route')} meets {valid}."
    ]
    errors = pd.DataFrame(facts["precision"]).groupby("test", sort=False)["rms_se"]
    each = {test: span(own.min(), own.max(), ".3f") for test, own in errors}
    found.append(f"Over the population, the reported error is {each['panel']}")
    if summed := each.get("panel, by summed score"):
        found[-1] += f", or {summed} if tests are scored by their sums"
    found[-1] += f". It is {each['fixed form']} for a fixed form"
    found[-1] += (
        f", and {each['shadow test']} for the shadow test." if "shadow test" in each else "."
    )
    found.append(f"The top exposure rate is {facts['top_exposure']:.3f}.")
    if count > 1:
        shared = facts["largest_overlap"]
        found[-1] += (
            f" Two panels share at most {counted(shared, 'item')}."
            if shared
            else " The panels share no item."
        )
    found += [
        f"Module {target['module']} of stage {target['stage']} is within "
        f"{target['largest_distance']:.3g} of its target information."
        for target in facts["targets"]
    ]
    if seconds := facts.get("seconds"):
        found.append(
            f"A route's expected time is {span(min(seconds), max(seconds), ',.0f')} seconds."
        )
    if unused := _unused_modules(facts, tables["routes"]):
        found.append(f"Next to nobody is routed to {names(unused)}.")
    if facts["interrupted"]:
        found.append(
            "The run was interrupted, so these are the best valid panels that it had found."
        )
    elif facts["gap"] is None:
        found.append("The time ran out early, so these are the best valid panels found by then.")
    if "shadow test" not in each and not facts["interrupted"]:
        found.append("Simulating the shadow test would have taken longer than panels.seconds.")
    return found


def _unused_modules(facts: dict[str, Any], routes: pd.DataFrame) -> list[str]:
    """Those after the first stage that under one in 1,000 of their panel's examinees reach."""
    taken, found = routes["route"].str.split("-", expand=True).astype(int), []
    for stage, count in list(enumerate(facts["modules"]))[1:]:
        shares = routes.groupby(["panel", taken[stage]])["share"].sum()
        found += [
            f"module {module} of stage {stage + 1}" + f" in panel {panel}" * (facts["panels"] > 1)
            for panel in range(1, facts["panels"] + 1)
            for module in range(1, count + 1)
            if shares.get((panel, module), 0) < 1e-3
        ]
    return found


def panels_page(facts: dict[str, Any], tables: Tables) -> str:
    """The report, as HTML."""
    routes, drawn = tables["routes"], range(1, min(facts["panels"], _MOST_DRAWN) + 1)
    sections = [
        _precision(facts, tables["precision"]),
        Section(
            "Panels" if len(drawn) == facts["panels"] else f"The first {len(drawn)} panels",
            "Each box gives the share of examinees who reach that module. Wider arrows carry more.",
            [
                diagram(k, routes[routes["panel"] == k], facts["modules"], facts["lengths"])
                for k in drawn
            ],
        ),
        _information(facts, tables),
        _routes(tables),
        _routing(tables["routing"]),
        Section(
            "Attainment of the rules",
            tables=[rules_table({"On the routes": tables["route_rules"]})],
        ),
        _items(tables["panels"]),
    ]
    title = (
        f"{counted(facts['panels'], 'multistage panel')}, {'-'.join(map(str, facts['modules']))}"
    )
    return page(title, findings(facts, tables), sections, facts)


def _precision(facts: dict[str, Any], table: pd.DataFrame) -> Section:
    squared = table.assign(rms_se=table["rms_se"] ** 2, rmse=table["rmse"] ** 2)
    pooled = squared.groupby(["test", "ability"], sort=False)[list(_FIGURES)].mean()
    pooled[["rms_se", "rmse"]] **= 0.5
    tests = {str(test): own for test, own in pooled.reset_index().groupby("test", sort=False)}
    plots = [
        lines(
            {test: (own["ability"], own[figure]) for test, own in tests.items()},
            "True ability",
            HEADINGS[figure],
            0 if figure == "bias" else None,
        )
        for figure in _FIGURES
    ]
    rows = [
        [
            own["test"].replace("panel", f"panel {own['panel']}"),
            "exact" if own["exact"] else "simulated",
            *(formatted(figure, own[figure]) for figure in _FIGURES),
        ]
        for own in facts["precision"]
    ]
    text = (
        "The plots pool the panels. The fixed form is one of as many forms as there are panels, "
        "under the same limits on sharing. The shadow test has the design's criterion, the whole "
        "bank and no exposure control. All have the same length and rules."
    )
    overall = Table(["Test", "Figures", *map(HEADINGS.__getitem__, _FIGURES)], rows, 2)
    return Section("Precision by ability", text, plots, [overall], list(tests))


def _information(facts: dict[str, Any], tables: Tables) -> Section:
    curves, cuts = tables["module_curves"], tables["routing"].query("by == 'estimate'")
    curves, cuts = (own[own["panel"] <= _MOST_DRAWN] for own in (curves, cuts))
    plots = [
        module_information(
            stage,
            curves[curves["stage"] == stage],
            cuts["low"][cuts["stage"] == stage - 1].dropna().unique().tolist(),
        )
        for stage in range(1, len(facts["modules"]) + 1)
    ]
    for target in facts["targets"]:
        plots[target["stage"] - 1].axes[0].plot(target["at"], target["information"], "kx")
    text = "There is a curve for each panel. " * (facts["panels"] > 1)
    text += "Dotted lines mark the cuts on the estimate. " * bool(cuts["low"].notna().any())
    text += "Crosses mark the targets." * bool(facts["targets"])
    legend = [f"module {k}" for k in range(1, max(facts["modules"]) + 1)]
    return Section("Information of the modules", text, plots, lines=legend)


def _routes(tables: Tables) -> Section:
    shares = tables["routes"].pivot(index="route", columns="panel", values="share")
    common = sorted(shares.mean(axis=1).nlargest(_MOST_ROUTES).index)
    curves = (
        tables["routes_by_ability"].groupby(["route", "ability"])["share"].sum() / shares.shape[1]
    )
    series = {route: (curves[route].index, curves[route]) for route in common}
    rows = [
        [str(route), *("" if np.isnan(share) else percentage(round(share, 9)) for share in own)]
        for route, own in shares.iloc[:, : 2 * _MOST_DRAWN].iterrows()
    ]
    table = Table(["Route", *(f"Panel {k}" for k in shares.columns[: 2 * _MOST_DRAWN])], rows)
    text = "A route is named by its module in each stage. The table has shares of the population."
    return Section(
        "Routes", text, [lines(series, "True ability", "Share on the route")], [table], common
    )


def _routing(table: pd.DataFrame) -> Section:
    rows = []
    for panel, stage, module, via, following, by, low, high in table.itertuples(index=False):
        if by == "score":
            condition = f"a summed score of {span(low, high, '.0f')}"
        else:
            ends = [f"from {low:g}"] * (not np.isnan(low)) + [f"below {high:g}"] * (
                not np.isnan(high)
            )
            condition = f"an estimate {' to '.join(ends)}" if ends else "any estimate"
        after = f"module {module} of stage {stage}" + f", by way of {via.replace('>', '-')}" * bool(
            via
        )
        rows += [[str(panel), after if stage else "the start", condition, str(following)]] * bool(
            stage or condition != "any estimate"
        )
    headings = ["Panel", "After", "With", "Next module"]
    return Section(
        "Routing", tables=[Table(headings, rows[:_MOST_LISTED], 3, "The cuts" * (len(rows) > 30))]
    )


def _items(table: pd.DataFrame) -> Section:
    modules = table.groupby(["panel", "stage", "module"])["item"].agg(", ".join).reset_index()
    rows = modules.astype(str).to_numpy().tolist()[:_MOST_LISTED]
    return Section(
        "Items",
        tables=[
            Table(["Panel", "Stage", "Module", "Items, in order"], rows, 4, "Each module's items")
        ],
    )
