"""The items or passages that a rule is about, with a guard against misspelt values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias, Union

import numpy as np
import pandas as pd

from shadowcat.attributes import Attributes, Column, split_ids
from shadowcat.blueprint.conditions import Match
from shadowcat.errors import Faults, InputError, listing, warn
from shadowcat_solvers.compiled import Bools, Ints

_MOST_SEARCHED = 30  # Of the absent values, each of which takes a pass over its column.
# A condition, a boolean Series indexed by id, or ids.
Where: TypeAlias = Union[str, "pd.Series[bool]", Iterable[str | int]]


def select(
    where: Where | None,
    table: Attributes,
    place: str,
    *,
    all_ids: bool = False,
    limited: bool = True,
) -> Bools:
    """Mark the rows that a condition, a boolean Series or a list of ids selects.

    Parameters
    ----------
    where, table
        The selection, with None for all, and the rows to select from.
    place
        The start of any warning.
    all_ids
        Whether an unknown id in a condition is an error instead of a warning.
    limited
        Whether to refuse a condition that takes too much work.
    """
    if where is None:
        return np.ones(len(table), bool)
    if not isinstance(where, str):
        return _listed(where, table)
    found = Match(where, table, limited=limited)
    for column, values in found.named.items():
        for value in values:
            if others := column.spellings[value.casefold()] - values:
                raise InputError(
                    f"{column.name} holds both {value!r} and {min(others)!r}; spell them alike, or "
                    "name both in the condition"
                )
    for count, missing in enumerate(absent := found.absent):
        cause = f"no {missing.column.name} is {missing.value!r}"
        if (nearest := missing.nearest(search=count < _MOST_SEARCHED)) is not None:
            raise InputError(f"{cause}; did you mean {nearest!r}?")
        if all_ids and missing.column.identifies:
            raise InputError(cause)
    if absent:
        shown = listing([repr(missing.value) for missing in absent])
        columns = " or ".join(dict.fromkeys(missing.column.name for missing in absent))
        warn(f"{place}: no {columns} is {shown}")
    return found.rows


def is_mask(where: pd.Series[bool] | Iterable[str | int]) -> bool:
    """Whether these are true and false, or a Series of ones and zeros, and not ids."""
    return pd.api.types.infer_dtype(where) == "boolean" or (
        isinstance(where, pd.Series) and len(where) > 2 and bool(where.dropna().isin([0, 1]).all())
    )


def _listed(where: pd.Series[bool] | Iterable[str | int], table: Attributes) -> Bools:
    rows = np.zeros(len(table), bool)
    if (flags := is_mask(where)) and not isinstance(where, pd.Series):
        raise InputError("true and false must come as a Series indexed by id")
    if isinstance(where, pd.Series) and flags:
        ids, values = list(map(str, where.index)), where.fillna(False).to_numpy(bool)
    else:
        values = np.ones(len(ids := list(map(str, where))), bool)
    if unknown := [id_ for id_ in ids if id_ not in table.index]:
        hint = "; a boolean Series must be indexed by id" if flags else ""
        raise InputError(f"the bank has no id {listing(unknown, 5)}{hint}")
    rows[np.array([table.index[id_] for id_ in ids], np.int64)[values]] = True
    return rows


def listed_pairs(table: Attributes, name: str) -> dict[str, Ints]:
    """The pairs that each row makes with the ids listed in its cell of this column."""
    column, index = table[name], dict(table.index)
    found: set[tuple[int, int]] = set()
    faults = Faults()
    for row, cell in enumerate(column.text):
        for id_ in split_ids(cell, index):
            if id_ in column.missing_texts:
                if id_ in index:
                    cause = f"{id_} is an id, but could mean none; rename that item"
                    faults.add(column.place(row), cause)
            elif id_ in index:
                found.add((min(row, index[id_]), max(row, index[id_])))
            else:
                cause = f"{column.name} lists {id_!r}, which is not in the bank"
                faults.add(column.place(row), cause)
    faults.raise_any()
    return {f"{table.ids[a]}+{table.ids[b]}": np.array([a, b]) for a, b in sorted(found) if a != b}


def groups(column: Column, among: Bools, place: str, *, from_file: bool) -> dict[str, Ints]:
    """The rows ``among`` that hold each of a column's values, refusing values spelt two ways."""
    found = column.groups()
    for spellings in () if column.identifies else column.spellings.values():
        if len(spellings) > 1:
            both = " and ".join(map(repr, sorted(spellings)))
            raise InputError(f"{column.name} holds {both}; spell them alike, or more differently")
    if column.numeric and not column.identifies:
        for members in found.values():
            if len(texts := {column.text[i] for i in members}) > 1:
                shown = listing(sorted(texts))
                warn(f"{place}: {column.name} holds {shown}, which count as one value")
    elif from_file and among[column.by_text.get("", [])].any() and not column.identifies:
        warn(f"{place}: a blank {column.name} belongs to no value (TestDesign counts it as one)")
    return {value: at[among[at]] for value, at in found.items() if among[at].any()}
