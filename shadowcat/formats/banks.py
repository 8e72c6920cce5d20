"""Joins tables of parameters, attributes and passages into a bank."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from shadowcat.attributes import MISSING, Attributes, Column
from shadowcat.bank import Bank
from shadowcat.delivery.parts import named
from shadowcat.errors import Faults, InputError, listing
from shadowcat.formats.layouts import LAYOUTS, Layout
from shadowcat.formats.tables import Table, frame_table, read_table
from shadowcat.irt.items import DICHOTOMOUS, Item, Items
from shadowcat_solvers.compiled import Ints

if TYPE_CHECKING:
    import pandas as pd

MOST_ITEMS = 500_000


def bank_from_files(
    items: Path,
    attributes: Path | None,
    passages: Path | None,
    layout: str | Layout | None,
    D: float | None,
) -> Bank:
    return _bank(
        read_table(items, ["ID"], ["A1"], ["A", "B"]),
        None if attributes is None else read_table(attributes, ["ID"]),
        None if passages is None else read_table(passages, ["STID"]),
        layout,
        D,
    )


def bank_from_frames(
    items: pd.DataFrame,
    attributes: pd.DataFrame | None,
    passages: pd.DataFrame | None,
    layout: str | Layout | None,
    D: float | None,
) -> Bank:
    return _bank(
        frame_table(items, "items", "ID"),
        None if attributes is None else frame_table(attributes, "attributes", "ID"),
        None if passages is None else frame_table(passages, "passages", "STID"),
        layout,
        D,
    )


def _bank(
    table: Table,
    attributes: Table | None,
    passages: Table | None,
    layout: str | Layout | None,
    D: float | None,
) -> Bank:
    if len(table) > MOST_ITEMS:
        raise InputError(f"{table.source}: a bank can have at most {MOST_ITEMS:,} items")
    if D is not None and not 0 < D < np.inf:
        raise InputError("D must be above 0")
    columns = table.keyed()
    row_names = "ID" not in columns and not table.columns[0].name  # As R writes them.
    ids = replace(table.columns[0], name="ID") if row_names else table.need("ID")
    columns["ID"] = ids = table.identifiers(ids, "item id")
    reader = _layout(table, columns, layout)
    try:
        keys = reader.parameters(columns)
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None

    items, faults = [], Faults()
    cells = [zip(columns[key].text, columns[key].numbers.tolist(), strict=True) for key in keys]
    for index, row in enumerate(zip(*cells, strict=True)):
        with faults.at(f"{table.place(index)} (item {ids.text[index]})"):
            blank = all(
                text in MISSING for key, (text, _) in zip(keys, row, strict=True) if key != "MODEL"
            )
            items.append(
                None if blank else reader.item(dict(zip(keys, row, strict=True)), D or 1.0)
            )
    faults.raise_any()
    calibrated = np.array([item is not None for item in items])
    if not calibrated.any():
        raise InputError(f"{table.source}: no item has parameters")
    size = next(len(item.slopes) for item in items if item is not None)
    parameters = Items.of([item or Item(DICHOTOMOUS, [1.0] * size, [0.0]) for item in items])

    if attributes is not None:
        for key, column in _joined(attributes, ids).items():
            if key in columns and key not in keys:
                _require_same(columns[key], column)
            columns[key] = column
    if "STID" in columns:
        text = ["" if cell in MISSING else cell for cell in columns["STID"].text]
        columns["STID"] = replace(columns["STID"], text=text, identifies=True)
    described = Attributes(ids.text, columns)
    return Bank(parameters, described, *_passages(described, passages), calibrated)


def _layout(table: Table, columns: dict[str, Column], stated: str | Layout | None) -> Layout:
    if stated is not None and not isinstance(stated, str):
        return stated() if isinstance(stated, type) else stated  # type: ignore[no-any-return,unused-ignore]
    installed = {
        name: named("layout", name, LAYOUTS)() for name in ([stated.lower()] if stated else LAYOUTS)
    }
    fitting: list[Layout] = [
        layout for layout in installed.values() if stated or layout.fits(columns)
    ]
    if len(fitting) != 1:
        raise InputError(
            f"{table.source}: cannot tell what the columns "
            f"{listing([column.name for column in columns.values()])} mean. Use either ID, MODEL, "
            "PAR1.. (TestDesign) or id, a1.. with d or d1.. (mirt); or if the columns after "
            'MODEL are packed as TestDesign\'s, set bank.layout = "testdesign"'
        )
    return fitting[0]


def _joined(table: Table, ids: Column) -> dict[str, Column]:
    """The table's columns in the order of the items, each of which must have exactly one row."""
    own, faults = table.identifiers(table.need("ID"), "item id"), Faults()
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
        passages, faults = Attributes(ids.text, table.keyed() | {"STID": ids}), Faults()
        for id_, members in stated.groups().items():
            if id_ not in passages.index:
                faults.add(stated.place(members[0]), f"passage {id_!r} is not in {table.source}")
        faults.raise_any()
    return passages, np.array([passages.index.get(id_, -1) for id_ in stated.text], np.int64)
