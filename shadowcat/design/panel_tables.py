"""Panels as two tables, panels.csv and routing.csv, and back."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shadowcat.bank.bank import Bank
from shadowcat.errors import InputError
from shadowcat.formats.frames import frame_table
from shadowcat.formats.tables import Table, read_table
from shadowcat.sequence.panel import BY_ESTIMATE, BY_SCORE, Cuts, Panel
from shadowcat.sequence.stages import MOST_ROUTES, Route, route_name
from shadowcat_solvers.compiled import Ints

_PLACE = "panel", "stage", "module"
_ITEMS, _CUTS = (*_PLACE, "position", "item"), (*_PLACE, "next_module", "by", "low")
_THEN = ">"  # Between the modules under `via`, since a spreadsheet would take 1-2 for a date.

_Modules = list[list[Ints]]


class PanelTables(NamedTuple):
    """The two tables as they were read, from files or from a pack."""

    items: Table
    cuts: Table

    @classmethod
    def read(cls, items: Path, cuts: Path, encoding: str | None) -> "PanelTables":
        return cls(
            read_table(items, _ITEMS, encoding=encoding), read_table(cuts, _CUTS, encoding=encoding)
        )

    @classmethod
    def of(cls, panels: Sequence[Panel], bank: Bank) -> "PanelTables":
        items, cuts = items_table(panels, bank), cuts_table(panels, bank)
        return cls(frame_table(items, "panels", "panel"), frame_table(cuts, "routing", "panel"))

    def panels(self, bank: Bank) -> list[Panel]:
        modules = _modules(self.items, bank)
        stated = _stated_cuts(self.cuts, modules)
        return [
            Panel(
                own, _cuts_by_route(own, stated[number], f"{self.cuts.source}: panel {number + 1}")
            )
            for number, own in enumerate(modules)
        ]


def items_table(panels: Sequence[Panel], bank: Bank) -> pd.DataFrame:
    rows = [
        (number, stage, module, position, bank.ids[item])
        for number, panel in enumerate(panels, 1)
        for stage, modules in enumerate(panel.modules, 1)
        for module, items in enumerate(modules, 1)
        for position, item in enumerate(items.tolist(), 1)
    ]
    return pd.DataFrame(rows, columns=_ITEMS)


def cuts_table(panels: Sequence[Panel], bank: Bank) -> pd.DataFrame:
    """A row for each move. The start is stage 0, and only cuts on scores depend on ``via``."""
    rows: list[tuple[Any, ...]] = []
    for number, panel in enumerate(panels, 1):
        for route, (by, modules, lows) in panel.cuts.items():
            via, ends = "", np.array([[np.nan, *lows], [*lows, np.nan]])
            if by == BY_SCORE:
                via = _THEN.join(str(module + 1) for module in route[:-1])
                top = (bank.items.categories[panel.items_on(route)] - 1).sum()
                ends = np.array([[0, *lows], [*(low - 1 for low in lows), top]])
            place = number, len(route), route[-1] + 1 if route else 0, via
            rows += [(*place, m + 1, by, *own) for m, own in zip(modules, ends.T, strict=True)]
    columns = [*_PLACE, "via", *_CUTS[3:], "high"]
    table = pd.DataFrame(rows, columns=columns).drop_duplicates()
    return table.sort_values(columns[:5], ignore_index=True)


def _whole(table: Table, name: str, least: int) -> list[int]:
    values, faults = table.need(name).quantities(np.ones(len(table), bool)), table.faults()
    for row in np.flatnonzero((values % 1 != 0) | (values < least)).tolist():
        faults.add(table.place(row), f"{name} is {values[row]:g}, not a whole number from {least}")
    faults.raise_any()
    return [int(value) for value in values]


def _modules(table: Table, bank: Bank) -> list[_Modules]:
    places = zip(*(_whole(table, name, 1) for name in _ITEMS[:4]), strict=True)
    nested: dict[int, Any] = {}
    faults = table.faults()
    for row, ((panel, stage, module, position), id_) in enumerate(
        zip(places, table.need("item").text, strict=True)
    ):
        own = nested.setdefault(panel, {}).setdefault(stage, {}).setdefault(module, {})
        if (item := bank.attributes.index.get(id_)) is None:
            faults.add(table.place(row), f"the bank has no item {id_!r}")
        elif not bank.attributes.scored[item]:
            faults.add(table.place(row), f"{id_} is a field-test item, which no module may hold")
        elif position in own:
            faults.add(table.place(row), f"this module has two items at position {position}")
        own[position] = item
    faults.raise_any()

    def listed(parts: dict[int, Any], names: Sequence[str], place: str) -> Any:
        if absent := set(range(1, len(parts) + 1)) - parts.keys():
            raise InputError(f"{table.source}: {place}there is no {names[0]} {min(absent)}")
        if len(names) == 1:
            return np.array([parts[k] for k in sorted(parts)], np.int64)
        return [listed(parts[k], names[1:], f"{place}in {names[0]} {k}, ") for k in sorted(parts)]

    panels: list[_Modules] = listed(nested or {0: {}}, _ITEMS[:4], "")
    length = sum(len(stage[0]) for stage in panels[0])
    for number, stages in enumerate(panels, 1):
        if {sum(map(len, (f(stage, key=len) for stage in stages))) for f in (min, max)} != {length}:
            raise InputError(
                f"{table.source}: panel {number} has a route that is not of {length} items; the "
                "modules of a stage must be of one length, and so must all the panels"
            )
    return panels


def _stated_cuts(table: Table, panels: list[_Modules]) -> list[dict[Any, Cuts]]:
    """For each panel, the cuts by stage, module and earlier modules; with () for any of those."""
    least = zip(_CUTS, (1, 0, 0, 1), strict=False)
    places = zip(*(_whole(table, name, own) for name, own in least), strict=True)
    faults, columns, rows = table.faults(), table.keyed(), defaultdict[Any, list[Any]](list)
    vias = columns["VIA"].text if "VIA" in columns else [""] * len(table)
    for row, ((panel, stage, module, following), via) in enumerate(zip(places, vias, strict=True)):
        counts = [1, *map(len, panels[panel - 1])] if panel <= len(panels) else []
        earlier = [part.strip().removesuffix(".0") for part in via.split(_THEN) if via]
        if stage + 1 >= len(counts) or module > counts[stage] or following > counts[stage + 1]:
            faults.add(table.place(row), "the panels have no such module, or none that follows it")
        elif earlier and not (len(earlier) == stage - 1 and all(map(str.isdecimal, earlier))):
            faults.add(table.place(row), f"via is {via!r}, not the earlier modules, as 1{_THEN}2")
        else:
            key = stage, (module - 1) * (stage > 0), tuple(int(part) - 1 for part in earlier)
            rows[panel - 1, key].append((following - 1, row))
    faults.raise_any()
    found: list[dict[Any, Cuts]] = [{} for _ in panels]
    for (panel, key), own in rows.items():
        with faults.at():
            found[panel][key] = _cuts(table, *zip(*sorted(own), strict=True), is_start=not key[0])
    faults.raise_any()
    return found


def _cuts(table: Table, modules: Sequence[int], rows: Sequence[int], *, is_start: bool) -> Cuts:
    """From the rows that lead on from one module."""
    kinds = {table.need("by").text[row].lower() for row in rows}
    if kinds not in ({BY_ESTIMATE}, {BY_SCORE}) or (is_start and BY_SCORE in kinds):
        choices = BY_ESTIMATE if is_start else f"{BY_ESTIMATE} or {BY_SCORE}, alike for one module"
        raise InputError(f"{table.place(rows[0])}: by must be {choices}")
    by, high = kinds.pop(), table.keyed().get("HIGH")
    lows = table.need("low").take(rows[1:]).quantities(np.ones(len(rows) - 1, bool))
    for (module, following), (row, later), (last, low) in zip(
        pairwise(modules), pairwise(rows), pairwise([-np.inf, *lows]), strict=True
    ):
        if module == following:
            raise InputError(f"{table.place(later)}: it repeats row {table.rows[row]}")
        if low <= last:
            raise InputError(f"{table.place(later)}: low must rise from each module to the next")
        if high is not None and abs(high.numbers[row] + (by == BY_SCORE) - low) > 1e-9:
            raise InputError(
                f"{table.place(row)}: high is {high.numbers[row]:g}, but the next module begins at "
                f"{low:g}; change both, or leave high blank"
            )
    return Cuts(by, tuple(modules), tuple(lows.tolist()))


def _cuts_by_route(modules: _Modules, stated: dict[Any, Cuts], place: str) -> dict[Route, Cuts]:
    found: dict[Route, Cuts] = {}
    routes: list[Route] = [()]
    for stage, own in enumerate(modules):
        for route in routes:
            last = route[-1] if route else 0
            cuts = stated.get((stage, last, route[:-1])) or stated.get((stage, last, ()))
            if cuts is None and len(own) > 1:
                start = f"the route {route_name(route)}" if route else "the start, at stage 0"
                raise InputError(f"{place} has no row for what follows {start}")
            found[route] = cuts or Cuts(BY_ESTIMATE, (0,), ())
        routes = [(*route, module) for route in routes for module in found[route].modules]
        if len(routes) > MOST_ROUTES:
            raise InputError(f"{place} has over {MOST_ROUTES:,} routes")
    return found
