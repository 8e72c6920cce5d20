"""The tables and figures that describe assembled panels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.blueprint.attainment import Attainment
from shadowcat.blueprint.histories import HistoryAuditor
from shadowcat.design.design import Design
from shadowcat.design.panel_tables import cuts_table, items_table
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.summed_scores import SummedScoreEap
from shadowcat.multistage.population import normal_shares
from shadowcat.multistage.precision import SDS, Precision
from shadowcat.multistage.request import Request
from shadowcat.report.panel_findings import PANEL
from shadowcat.sequence.panel import BY_SCORE, Panel, PanelSet
from shadowcat.sequence.stages import route_name

Tests = dict[tuple[str, int | None], Precision]  # By the kind of test, and any panel's number.
_SHOWN = np.abs(SDS) <= 3  # Further out, few examinees are simulated and none is expected.


def tables_of(
    design: Design, request: Request, panels: Sequence[Panel], tests: Tests
) -> dict[str, pd.DataFrame]:
    """Every output table, by name."""
    abilities = (request.population.mean + request.population.sd * SDS)[_SHOWN]
    shares = {
        (number, route_name(route)): own
        for number in range(1, len(panels) + 1)
        for route, own in tests[PANEL, number].routes.items()
    }
    routes = [(*key, own @ normal_shares(SDS)) for key, own in shares.items()]
    by_ability = {
        key: pd.DataFrame({"ability": abilities, "share": own[_SHOWN]})
        for key, own in shares.items()
    }
    precision = [
        pd.DataFrame({"test": kind, "panel": number, "ability": abilities})
        .assign(**{name: values[_SHOWN] for name, values in own.figures().items()})
        .assign(exact=own.exact)
        for (kind, number), own in tests.items()
    ]
    tables = {
        "panels": items_table(panels, design.bank),
        "routes": pd.DataFrame(routes, columns=["panel", "route", "share"]),
        "routing": cuts_table(panels, design.bank),
        "routes_by_ability": _stacked(by_ability, ["panel", "route"]),
        "precision": pd.concat(precision, ignore_index=True).astype({"panel": "Int64"}),
        "module_curves": _module_curves(request, panels),
        "route_rules": _route_rules(design, panels),
    }
    if request.stated.by == BY_SCORE and design.bank.dimensions == 1:
        tables["scores"] = _scores(design, panels)
    return tables


def figures_of(
    design: Design, request: Request, panels: Sequence[Panel], tests: Tests
) -> dict[str, Any]:
    """Entries of summary.json: the panels' shape, use of the bank, targets and precision."""
    stated, population, shape, aims = request
    holding = PanelSet(panels, population.composite).holding(len(design.bank))
    rates = np.zeros(len(design.bank))
    for number, panel in enumerate(panels, 1):
        for route, shares in tests[PANEL, number].routes.items():
            rates[panel.items_on(route)] += shares @ normal_shares(SDS) / len(panels)
    targets = []
    for target in stated.targets or ():
        information = population.information(np.array(target.at))
        modules = (panel.modules[target.stage - 1][target.module - 1] for panel in panels)
        distance = max(
            np.abs(information[:, own].sum(1) - target.information).max() for own in modules
        )
        targets.append(target.stated() | {"largest_distance": float(distance)})
    found = {
        "modules": list(shape.modules),
        "lengths": list(shape.lengths),
        "at": [own.tolist() for own in aims.abilities],
        "shares": [own.tolist() for own in aims.shares] if stated.routing == "proportions" else [],
        "targets": targets,
        "items_used": int(holding.any(0).sum()),
        "largest_overlap": int(np.triu(holding @ holding.T, 1).max()),
        "top_exposure": float(rates.max()),
        "precision": [
            {"test": kind, "panel": number, "exact": own.exact, **own.overall()}
            for (kind, number), own in tests.items()
        ],
    }
    if design.timing is not None:
        expected = design.timing.model.expected
        totals = [expected[panel.items_on(r)].sum() for panel in panels for r in panel.routes]
        found["seconds"] = [float(min(totals)), float(max(totals))]
    return found


def _module_curves(request: Request, panels: Sequence[Panel]) -> pd.DataFrame:
    abilities, information = (own[::2] for own in request.population.curves)
    curves = {
        (number, stage, module): pd.DataFrame(
            {"ability": abilities, "information": information[:, items].sum(1)}
        )
        for number, panel in enumerate(panels, 1)
        for stage, modules in enumerate(panel.modules, 1)
        for module, items in enumerate(modules, 1)
    }
    return _stacked(curves, ["panel", "stage", "module"])


def _route_rules(design: Design, panels: Sequence[Panel]) -> pd.DataFrame:
    """What the routes attain on each rule, by the audit and with every route counted once."""
    attainment = Attainment(auditor := HistoryAuditor(design.blueprint, {}))
    for panel in panels:
        attainment.add(*auditor.judge(list(map(panel.items_on, panel.routes)), []))
    return attainment.table()


def _scores(design: Design, panels: Sequence[Panel]) -> pd.DataFrame:
    """For each route and summed score, the estimate and what is reported of it."""
    estimator, opening, tables = SummedScoreEap(design.bank.items), design.estimation.opening(), {}
    for number, panel in enumerate(panels, 1):
        for route in panel.routes:
            items = panel.items_on(route)
            sums = range(design.bank.items.top_score(items) + 1)
            finals = [
                estimator(Responses(items, np.array([own])), opening.prior, opening.prior.mean)
                for own in sums
            ]
            tables[number, route_name(route)] = pd.DataFrame(
                {"score": sums, **design.reporter.of_estimates(finals)}
            )
    return _stacked(tables, ["panel", "route"])


def _stacked(tables: Mapping[Any, pd.DataFrame], names: list[str]) -> pd.DataFrame:
    """One below another, with their keys as the first columns."""
    stacked: pd.DataFrame = pd.concat(tables, names=names).reset_index(names)
    return stacked.reset_index(drop=True)
