"""From the section [panels] to the multistage panels that a design delivers."""

from pathlib import Path

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.design.panel_tables import PanelTables
from shadowcat.errors import InfeasibleError, InputError
from shadowcat.exposure.chances import labels
from shadowcat.exposure.limits import limits_of, limits_with, with_limit_by_ability
from shadowcat.irt.prior import Prior, composite_of
from shadowcat.scoring.estimation import FURTHEST
from shadowcat.sequence.panel import PanelSet
from shadowcat.settings import ExposureSettings, PanelsSettings, Settings
from shadowcat_solvers.compiled import Floats


def panels_of(
    blueprint: Blueprint, settings: Settings, prior: Prior, folder: Path, tables: PanelTables | None
) -> PanelSet | None:
    """Those in the files that the section names; or else those in these tables, if any."""
    bank, stated = blueprint.bank, settings.panels or PanelsSettings()
    if (stated.items is None) != (stated.cuts is None):
        raise InputError("items and cuts go together: they name panels.csv and routing.csv")
    if stated.items is not None and stated.cuts is not None:
        tables = PanelTables.read(folder / stated.items, folder / stated.cuts, bank.origin.encoding)
    if tables is not None:
        composite = composite_of(stated.composite, bank.dimensions)
        mean, sd = composite @ prior.mean, np.sqrt(composite @ prior.covariance @ composite)
        panels = PanelSet(
            tables.panels(bank, (mean - FURTHEST * sd, mean + FURTHEST * sd)), composite
        )
        if settings.gives_panels and settings.stop.length not in (None, panels.length):
            raise InputError(
                f"they have {panels.length} items, but stop.length is {settings.stop.length}"
            )
        return panels
    if settings.gives_panels:
        raise InputError(
            "the method panels needs items and cuts. `shadowcat panels` assembles them, and writes "
            "a design that names them"
        )
    return None


def rates_allowed(blueprint: Blueprint, stated: ExposureSettings) -> Floats:
    """The largest share of the panels that may hold each item, and then each passage.

    Panels are dealt in turn, so that share bounds its rate at every ability, and the overlap.
    """
    lowest = min(stated.max_rate_by_ability or 1, stated.max_overlap or 1)
    return limits_of(with_limit_by_ability(blueprint, lowest))


def require_within_limits(blueprint: Blueprint, stated: ExposureSettings, panels: PanelSet) -> None:
    """Refuse panels that must pass a limit on rates, by what is on all the routes of some."""
    bank, (limits, _) = blueprint.bank, limits_with(blueprint, stated.max_rate_by_ability)
    rates = np.zeros(len(limits))
    for panel in panels.panels:
        columns = [np.unique(bank.columns_of(panel.items_on(route))) for route in panel.routes]
        on_routes = np.bincount(np.concatenate(columns), minlength=len(rates))
        rates += (on_routes == len(columns)) / len(panels.panels)
    if rates[worst := int((rates - limits).argmax())] > limits[worst] + 1e-9:
        kind, id_ = labels(bank)[worst]
        raise InfeasibleError(
            f"These panels give {kind} {id_} to {rates[worst]:.0%} of examinees, over its exposure "
            f"limit of {limits[worst]:g}. Lift the limit, or assemble more panels under it.",
            list(dict.fromkeys(limit.rule.id for limit in blueprint.exposure_limits)),
            conflict_items=[id_],
        )


def refuse_panels(settings: Settings, command: str) -> None:
    if settings.gives_panels:
        raise InputError(
            f"{command} is for tests that choose each item, and this design delivers panels; to "
            "use its bank and rules, set selection.method=shadow"
        )
