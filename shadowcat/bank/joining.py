"""Joins tables of parameters, attributes and passages into a bank."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.attributes import MISSING, Attributes, Column, spelling_key
from shadowcat.errors import Faults, InputError, listing, prefixed
from shadowcat.formats.layouts.base import MOST_ITEMS, Options, Reading
from shadowcat.formats.tables import Table
from shadowcat.irt.items import DICHOTOMOUS, MOST_DIMENSIONS, Item, Items
from shadowcat_solvers.compiled import Bools, Ints


class Origin(NamedTuple):
    """What a bank's source said beyond its items.

    Attributes
    ----------
    D
        The scaling constant by which the slopes were multiplied.
    parameters
        The keys of the attributes that were the source's parameters.
    dimensions
        The subtests, where each is a dimension.
    ordered
        Whether the user chose the order of ``dimensions``.
    population
        The mean and covariance of the calibration sample's abilities.
    encoding
        The text encoding that the user stated, which holds for all tables of a design.
    """

    D: float = 1.0
    parameters: tuple[str, ...] = ()
    dimensions: list[str] | None = None
    ordered: bool = False
    population: tuple[list[float], list[list[float]]] | None = None
    encoding: str | None = None


# The fields of a `Bank`, in order.
BankFields = tuple[Items, Attributes, Attributes, Ints, Bools, Origin]


def join(
    reading: Reading,
    attributes: Table | None,
    passages: Table | None,
    metric: float,
    options: Options,
) -> BankFields:
    """Put the items on the logistic metric, and join their attributes and passages by id."""
    table, columns = reading.table, reading.table.keyed()
    table.faults().raise_any()  # In case a user's own layout has not.
    if not 0 < len(table) <= MOST_ITEMS:
        raise InputError(f"{table.source}: a bank can have 1 to {MOST_ITEMS:,} items")
    columns["ID"] = ids = table.identifiers(table.need("ID"), "item id")
    names = _dimensions(reading, options.dimensions)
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
    keys, ordered = tuple(reading.parameters), options.dimensions is not None
    origin = Origin(metric, keys, names, ordered, reading.population, options.encoding)
    return parameters, described, *_passages(described, passages), calibrated, origin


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
