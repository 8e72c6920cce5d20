"""From the section [panels] to the multistage panels that a design delivers."""

from pathlib import Path

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import InputError, warn
from shadowcat.exposure.limits import limits_of
from shadowcat.irt.prior import composite_of
from shadowcat.selection.panels.panel import PanelSet
from shadowcat.selection.panels.tables import PanelTables
from shadowcat.settings import PanelsSettings, Settings


def panels_of(
    blueprint: Blueprint, settings: Settings, folder: Path, tables: PanelTables | None
) -> PanelSet | None:
    """Those in the files that the section names; or else those in these tables, if any."""
    bank, stated = blueprint.bank, settings.panels or PanelsSettings()
    if (stated.items is None) != (stated.cuts is None):
        raise InputError("items and cuts go together: they name panels.csv and routing.csv")
    if stated.items is not None and stated.cuts is not None:
        tables = PanelTables.read(folder / stated.items, folder / stated.cuts, bank.origin.encoding)
    if tables is not None:
        return PanelSet(tables.panels(bank), composite_of(stated.composite, bank.dimensions))
    if settings.selection.method == "panels":
        raise InputError(
            "the method panels needs items and cuts. `shadowcat panels` assembles them, and writes "
            "a design that names them"
        )
    return None


def warn_of_limits(blueprint: Blueprint, panels: PanelSet) -> None:
    """Panels are dealt in turn, so everyone with a panel sees what is on all of its routes."""
    bank, rates = blueprint.bank, np.zeros(len(limits := limits_of(blueprint)))
    for panel in panels.panels:
        columns = [np.unique(bank.columns_of(panel.items_on(route))) for route in panel.routes]
        on_routes = np.bincount(np.concatenate(columns), minlength=len(rates))
        rates += (on_routes == len(columns)) / len(panels.panels)
    if rates[worst := int((rates - limits).argmax())] > limits[worst] + 1e-9:
        warn(
            f"these panels give {[*bank.ids, *bank.passages.ids][worst]} to {rates[worst]:.0%} of "
            f"examinees, over its limit of {limits[worst]:g}; that limit takes "
            f"{np.ceil(1 / limits[worst] - 1e-9):g} panels that share nothing"
        )
