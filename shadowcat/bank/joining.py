"""Joins tables of parameters, attributes and passages into a bank."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shadowcat.attributes import MISSING, Attributes, Column, column_key, spelling_key
from shadowcat.errors import Faults, InputError, listing, prefixed
from shadowcat.formats.frames import frame_table
from shadowcat.formats.layouts.base import (
    LAYOUTS,
    MOST_ITEMS,
    Layout,
    Options,
    Reading,
    TableLayout,
)
from shadowcat.formats.sources import Renaming, Source, renaming_hint
from shadowcat.formats.tables import Table
from shadowcat.irt.items import DICHOTOMOUS, MOST_DIMENSIONS, Item, Items
from shadowcat.parts import named
from shadowcat_solvers.compiled import Bools, Ints


class Origin(NamedTuple):
    """What the source said, beyond its items."""

    D: float = 1.0
    parameters: tuple[str, ...] = ()  # The keys of the attributes that were its parameters.
    dimensions: list[str] | None = None
    ordered: bool = False  # Whether the user chose the order of those.
    population: tuple[list[float], list[list[float]]] | None = None  # Mean and covariance.
    encoding: str | None = None  # As the user stated it, for all the tables of a design.


class Joined(NamedTuple):
    """The fields of a `Bank`."""

    items: Items
    attributes: Attributes
    passages: Attributes
    passage: Ints
    calibrated: Bools
    origin: Origin


def joined_frames(
    frames: tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None],
    layout: str | Layout | None,
    options: Options,
    columns: Mapping[str, str] | None,
    dimensions: list[str] | None,
) -> Joined:
    def table(frame: pd.DataFrame, name: str, id_name: str) -> Table:
        theirs = [own for ours, own in (columns or {}).items() if column_key(ours) == id_name]
        return frame_table(frame, name, [id_name, *theirs][-1])

    items, attributes, passages = frames
    return read_tables(
        table(items, "items", _id_column(items, layout)),
        None if attributes is None else table(attributes, "attributes", "ID"),
        None if passages is None else table(passages, "passages", "STID"),
        layout,
        options,
        columns,
        dimensions,
    )[0]


def _id_column(items: pd.DataFrame, layout: str | Layout | None) -> str:
    """The layout's own column of ids, if the DataFrame has that; otherwise ID."""
    name = layout.lower() if isinstance(layout, str) else None
    names = list(getattr(items, "columns", ()))
    if name == "winsteps" and "ENTRY" in names and list(items.index) == list(range(len(items))):
        return "ENTRY"
    return "NAEPid" if name == "naep" and "NAEPid" in names else "ID"


def read_tables(
    items: Path | Table,
    attributes: Path | Table | None,
    passages: Path | Table | None,
    layout: Any,
    options: Options,
    columns: Mapping[str, str] | None,
    dimensions: list[str] | None,
    encoding: str | None = None,
) -> tuple[Joined, Reading]:
    if options.D is not None and not 0 < options.D < np.inf:
        raise InputError("D must be above 0")
    source = Source(items, renaming := Renaming(columns), encoding)
    if layout is None:
        reader, table = _evident(source)
        reading = reader.from_table(table, options)
        chosen: Layout = reader
    else:
        chosen = (
            layout
            if isinstance(layout, Layout)
            else named("layout", layout.lower() if isinstance(layout, str) else layout, LAYOUTS)()
        )
        reading = chosen.read(source, options)
    for key in ("model", "group"):
        if getattr(options, key) is not None and key not in chosen.takes:
            raise InputError(f"{source.name}: this layout has no use for a {key}")
    if isinstance(options.model, Mapping) and (
        unknown := options.model.keys() - {"*", *reading.table.need("ID").text}
    ):
        raise InputError(
            f"{source.name}: a model is given for {listing(sorted(unknown))}, which it does not "
            "have"
        )
    metric = chosen.metric(source.name, options.D) if any(reading.items) else 1.0
    described = None if attributes is None else Source(attributes, renaming, encoding).table(["ID"])
    listed = None if passages is None else Source(passages, renaming, encoding).table(["STID"])
    renaming.require_used()
    bank = joined(reading, described, listed, metric, dimensions)
    return bank._replace(origin=bank.origin._replace(encoding=encoding)), reading


def _evident(source: Source) -> tuple[TableLayout, Table]:
    """The one layout that the header can mean."""
    hint = f"Name its layout with bank.layout or --layout: one of {listing(list(LAYOUTS))}"
    installed = [named("layout", name, LAYOUTS)() for name in LAYOUTS]
    tabular = [layout for layout in installed if isinstance(layout, TableLayout)]
    try:
        own = [layout for layout in tabular if type(layout).fits is not TableLayout.fits]
        table = source.table(*(header for layout in own for header in layout.headers), patient=True)
    except InputError as error:
        raise InputError(
            f"{error}. {hint}" if "no header row" in str(error) else str(error)
        ) from None
    if len(fitting := [layout for layout in tabular if layout.fits(table.keyed())]) != 1:
        if "ITEM.MODEL" in table.keyed():
            hint += f". {renaming_hint('item_model')}"
        raise InputError(
            f"{table.source}: cannot tell what the columns "
            f"{listing([column.name for column in table.keyed().values()])} mean, since programs "
            f"use the same letters for different things. {hint}"
        )
    return fitting[0], table


def joined(
    reading: Reading,
    attributes: Table | None,
    passages: Table | None,
    metric: float,
    dimensions: list[str] | None,
) -> Joined:
    table, columns = reading.table, reading.table.keyed()
    table.faults().raise_any()  # In case a user's own layout has not.
    if not 0 < len(table) <= MOST_ITEMS:
        raise InputError(f"{table.source}: a bank can have 1 to {MOST_ITEMS:,} items")
    columns["ID"] = ids = table.identifiers(table.need("ID"), "item id")
    names = _dimensions(reading, dimensions)
    items, faults = list(reading.items), Faults()
    size = len(names) if names else next((len(item.slopes) for item in items if item), 1)
    for index, item in enumerate(items):
        if item is not None and (metric != 1 or len(item.slopes) != size):
            with faults.at(f"{table.place(index)} (item {ids.text[index]})"):
                slopes = [metric * slope for slope in item.slopes]
                if names and reading.subtests:
                    slopes = [slopes[0] * (name == reading.subtests[index]) for name in names]
                if len(slopes) != size:
                    raise InputError(f"it has {len(slopes)} slope(s), and the first item {size}")
                items[index] = replace(
                    item, slopes=slopes, intercepts=[metric * d for d in item.intercepts]
                )
    faults.raise_any()
    parameters = Items.of([item or Item(DICHOTOMOUS, [1.0] * size, [0.0]) for item in items])

    if attributes is not None:
        for key, column in _in_order(attributes, ids).items():
            if key in columns and key not in reading.parameters:
                _require_same(columns[key], column)
            columns[key] = column
    if "STID" in columns:
        stated = columns["STID"].without_errors()
        text = np.where(stated.missing, "", np.array(stated.text, object)).tolist()
        columns["STID"] = replace(stated, text=text, identifies=True)
    described = Attributes(ids.text, columns)
    calibrated = np.array([item is not None for item in items])
    origin = Origin(
        metric, tuple(reading.parameters), names, dimensions is not None, reading.population
    )
    return Joined(parameters, described, *_passages(described, passages), calibrated, origin)


def _dimensions(reading: Reading, stated: list[str] | None) -> list[str] | None:
    """The subtests, if there are several: in the stated order, or else in the source's."""
    if len(found := list(dict.fromkeys(reading.subtests or ()))) < 2:
        return None
    with prefixed(f"{reading.table.source}: "):
        if len(found) > MOST_DIMENSIONS or MISSING & set(found):
            raise InputError(f"each item needs a subtest, of at most {MOST_DIMENSIONS} in all")
        if len(set(map(spelling_key, found))) < len(found):
            raise InputError(
                f"some of its subtests differ only in case or spelling: {listing(found)}"
            )
        if stated is not None and sorted(stated) != sorted(found):
            raise InputError(
                f"its subtests are its dimensions, so their names must be {listing(found)}"
            )
    return stated or found


def _in_order(table: Table, ids: Column) -> dict[str, Column]:
    """The table's columns in the order of the items, each of which must have exactly one row."""
    own = table.identifiers(table.need("ID"), "item id")
    faults = Faults()
    for theirs, ours in ((own, ids), (ids, own)):
        for index, id_ in enumerate(theirs.text):
            if id_ not in ours.by_text:
                faults.add(theirs.place(index), f"item {id_!r} is not in {ours.source}")
    faults.raise_any()
    order = [int(own.by_text[id_][0]) for id_ in ids.text]
    return {key: column.take(order) for key, column in table.keyed().items() if key != "ID"}


def _require_same(first: Column, second: Column) -> None:
    for index, (a, b) in enumerate(zip(first.text, second.text, strict=True)):
        if a != b and first.numbers[index] != second.numbers[index]:
            raise InputError(
                f"{second.place(index)}: {second.name} is {b!r}, but {a!r} in {first.place(index)}"
            )


def _passages(items: Attributes, table: Table | None) -> tuple[Attributes, Ints]:
    if "STID" not in items:
        if table is not None:
            raise InputError(f"{table.source}: no item names a passage, as there is no column STID")
        return Attributes([], {}), np.full(len(items), -1)
    stated = items["STID"]
    if table is None:
        ids = stated.take([int(members[0]) for members in stated.groups().values()])
        passages = Attributes(ids.text, {"STID": ids})
    else:
        ids = table.identifiers(table.need("STID"), "passage id")
        passages = Attributes(ids.text, table.keyed() | {"STID": ids})
        faults = Faults()
        for id_, members in stated.groups().items():
            if id_ not in passages.index:
                faults.add(stated.place(members[0]), f"passage {id_!r} is not in {table.source}")
        faults.raise_any()
    return passages, np.array([passages.index.get(id_, -1) for id_ in stated.text], np.int64)
