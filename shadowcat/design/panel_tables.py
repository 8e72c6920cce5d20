"""Panels as two tables, panels.csv and routing.csv, and back."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shadowcat.bank.bank import Bank
from shadowcat.errors import InputError, listing
from shadowcat.formats.frames import frame_table
from shadowcat.formats.tables import Table, read_table
from shadowcat.scoring.estimation import OFF_SCALE
from shadowcat.sequence.panel import BY_ESTIMATE, BY_SCORE, NO_CHOICE, Cuts, Panel
from shadowcat.sequence.stages import MOST_ROUTES, MOST_ROUTES_IN_ALL, Route, extended, route_name
from shadowcat_solvers.compiled import Ints

_PLACE = "panel", "stage", "module", "position"
_MOVE = "panel", "stage", "module", "via", "next_module"
_ITEMS, _CUTS = (*_PLACE, "item"), ("panel", "stage", "module", "next_module", "by", "low")
_THEN = ">"  # Between the modules under `via`, since a spreadsheet would take 1-2 for a date.

_Modules = list[list[Ints]]
_From = tuple[int, int, Route]  # A stage, its module, and the earlier modules or () for any.


class _Move(NamedTuple):
    """A row of routing.csv. A blank bound is NaN."""

    module: int
    row: int
    low: float
    high: float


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

    def panels(self, bank: Bank, reach: tuple[float, float]) -> list[Panel]:
        """``reach`` is the range beyond which a cut on the estimate is on some other scale."""
        modules = _modules(self.items, bank)
        each = enumerate(zip(modules, _moves(self.cuts, modules), strict=True), 1)
        found, routes = [], 0
        for number, own in each:
            found.append(self._panel(number, *own, bank, reach))
            if (routes := routes + len(found[-1].routes)) > MOST_ROUTES_IN_ALL:
                raise InputError(
                    f"{self.cuts.source}: there are over {MOST_ROUTES_IN_ALL:,} routes"
                )
        return found

    def _panel(
        self,
        number: int,
        modules: _Modules,
        stated: dict[_From, list[_Move]],
        bank: Bank,
        reach: tuple[float, float],
    ) -> Panel:
        found: dict[Route, Cuts] = {}
        panel, routes, place = (
            Panel(modules, found),
            [Route()],
            f"{self.cuts.source}: panel {number}",
        )
        for stage, own in enumerate(modules):
            for route in routes:
                last = route[-1] if route else 0
                if moves := stated.get((stage, last, route[:-1])) or stated.get((stage, last, ())):
                    found[route] = cuts = _cuts(self.cuts, moves, is_start=not route)
                    sums = 0, bank.items.top_score(panel.items_on(route))
                    _require_range(
                        self.cuts, moves, cuts.by, sums if cuts.by == BY_SCORE else reach
                    )
                elif len(own) == 1:
                    found[route] = NO_CHOICE
                else:
                    start = f"the route {route_name(route)}" if route else "the start, at stage 0"
                    raise InputError(f"{place} has no row for what follows {start}")
            if len(routes := extended(routes, panel.following)) > MOST_ROUTES:
                raise InputError(f"{place} has over {MOST_ROUTES:,} routes")
        return panel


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
                top = bank.items.top_score(panel.items_on(route))
                ends = np.array([[0, *lows], [*(low - 1 for low in lows), top]])
            place = number, len(route), route[-1] + 1 if route else 0, via
            rows += [(*place, m + 1, by, *own) for m, own in zip(modules, ends.T, strict=True)]
    table = pd.DataFrame(rows, columns=[*_MOVE, "by", "low", "high"]).drop_duplicates()
    return table.sort_values(list(_MOVE), ignore_index=True)


def _whole(table: Table, name: str, least: int) -> list[int]:
    values, faults = table.need(name).quantities(np.ones(len(table), bool)), table.faults()
    for row in np.flatnonzero((values % 1 != 0) | (values < least)).tolist():
        faults.add(table.place(row), f"{name} is {values[row]:g}, not a whole number from {least}")
    faults.raise_any()
    return [int(value) for value in values]


def _modules(table: Table, bank: Bank) -> list[_Modules]:
    places = zip(*(_whole(table, name, 1) for name in _PLACE), strict=True)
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

    panels: list[_Modules] = listed(nested or {0: {}}, _PLACE, "")
    lengths = []
    for number, stages in enumerate(panels, 1):
        for stage, modules in enumerate(stages, 1):
            if len(sizes := [len(own) for own in modules]) != sizes.count(sizes[0]):
                cause = (
                    f"the modules of stage {stage} must be of one length, but have {sizes} items"
                )
                raise InputError(f"{table.source}: in panel {number}, {cause}")
        lengths.append(sum(len(modules[0]) for modules in stages))
    if len(set(lengths)) > 1:
        cause = (
            f"the panels must be of one length, but in turn have {listing(list(map(str, lengths)))}"
        )
        raise InputError(f"{table.source}: {cause} items")
    return panels


def _moves(table: Table, panels: list[_Modules]) -> list[dict[_From, list[_Move]]]:
    """For each panel, the moves that lead on from each module, from the easiest up."""
    least = {"panel": 1, "stage": 0, "module": 0, "next_module": 1}
    places = zip(*(_whole(table, name, own) for name, own in least.items()), strict=True)
    faults, columns = table.faults(), table.keyed()
    vias = columns["VIA"].text if "VIA" in columns else [""] * len(table)
    lows = table.need("low").quantities()
    highs = columns["HIGH"].quantities() if "HIGH" in columns else np.full(len(table), np.nan)
    found = [defaultdict[_From, list[_Move]](list) for _ in panels]
    for row, ((panel, stage, module, following), via) in enumerate(zip(places, vias, strict=True)):
        counts = [1, *map(len, panels[panel - 1])] if panel <= len(panels) else []
        earlier = [part.strip().removesuffix(".0") for part in via.split(_THEN) if via]
        if stage + 1 >= len(counts) or module > counts[stage] or following > counts[stage + 1]:
            faults.add(table.place(row), "the panels have no such module, or none that follows it")
        elif earlier and not (len(earlier) == stage - 1 and all(map(str.isdecimal, earlier))):
            faults.add(table.place(row), f"via is {via!r}, not the earlier modules, as 1{_THEN}2")
        else:
            key = stage, (module - 1) * (stage > 0), tuple(int(part) - 1 for part in earlier)
            found[panel - 1][key].append(_Move(following - 1, row, lows.item(row), highs.item(row)))
    faults.raise_any()
    return [{key: sorted(moves) for key, moves in own.items()} for own in found]


def _cuts(table: Table, moves: list[_Move], *, is_start: bool) -> Cuts:
    kinds = {table.need("by").text[move.row].lower() for move in moves}
    if kinds not in ({BY_ESTIMATE}, {BY_SCORE}) or (is_start and BY_SCORE in kinds):
        choices = BY_ESTIMATE if is_start else f"{BY_ESTIMATE} or {BY_SCORE}, alike for one module"
        raise InputError(f"{table.place(moves[0].row)}: by must be {choices}")
    by = kinds.pop()
    for move, later in pairwise(moves):
        if move.module == later.module:
            raise InputError(f"{table.place(later.row)}: it repeats row {table.rows[move.row]}")
        if not later.low > np.fmax(move.low, -np.inf):
            raise InputError(f"{table.place(later.row)}: low must be above the easier module's")
        if abs(move.high + (by == BY_SCORE) - later.low) > 1e-9:
            raise InputError(
                f"{table.place(move.row)}: high is {move.high:g}, but the next module begins at "
                f"{later.low:g}; change both, or leave high blank"
            )
    return Cuts(by, tuple(move.module for move in moves), tuple(move.low for move in moves[1:]))


def _require_range(table: Table, moves: list[_Move], by: str, reach: tuple[float, float]) -> None:
    """Every value within reach must lead somewhere, and every move must be within reach."""
    lowest, highest = reach
    for move, name, is_short in (
        (moves[0], "low", moves[0].low > lowest),
        (moves[-1], "high", moves[-1].high < highest),
    ):
        if is_short:
            cause = f"no module follows for some values of the {by}; leave its {name} blank"
            raise InputError(f"{table.place(move.row)}: {cause}")
    for move in moves[1:]:
        if not lowest < move.low <= highest:
            cause = (
                OFF_SCALE if by == BY_ESTIMATE else f"is not from 1 to the top score, {highest:g}"
            )
            raise InputError(f"{table.place(move.row)}: the cut {move.low:g} {cause}")
