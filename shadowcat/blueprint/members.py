"""The items or passages that a rule is about, with a guard against misspelt values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np

from shadowcat.attributes import Attributes, Column, split_ids
from shadowcat.blueprint.conditions import match
from shadowcat.errors import Faults, InputError, listing, warn
from shadowcat_solvers.compiled import Bools, Ints

if TYPE_CHECKING:
    import pandas as pd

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
    """``place`` starts any warning. With ``all_ids``, an unknown id is an error."""
    if where is None:
        return np.ones(len(table), bool)
    if not isinstance(where, str):
        return _listed(where, table)
    rows, absent, named = match(where, table, limited=limited)
    for column, values in named.items():
        for value in values:
            if others := column.spellings[value.casefold()] - values:
                raise InputError(
                    f"{column.name} holds both {value!r} and {min(others)!r}; spell them alike, or "
                    "name both in the condition"
                )
    for missing in absent:
        cause = f"no {missing.column.name} is {missing.value!r}"
        if (nearest := missing.nearest()) is not None:
            raise InputError(f"{cause}; did you mean {nearest!r}?")
        if all_ids and missing.column.identifies:
            raise InputError(cause)
    if absent:
        shown = listing([repr(missing.value) for missing in absent])
        columns = " or ".join(dict.fromkeys(missing.column.name for missing in absent))
        warn(f"{place}: no {columns} is {shown}")
    return rows


def is_mask(where: pd.Series[bool] | Iterable[str | int]) -> bool:
    """Whether these are true and false, or a Series of ones and zeros, and not ids."""
    import pandas as pd

    return pd.api.types.infer_dtype(where) == "boolean" or (
        isinstance(where, pd.Series) and len(where) > 2 and bool(where.dropna().isin([0, 1]).all())
    )


def _listed(where: pd.Series[bool] | Iterable[str | int], table: Attributes) -> Bools:
    import pandas as pd

    rows = np.zeros(len(table), bool)
    if (flags := is_mask(where)) and not isinstance(where, pd.Series):
        raise InputError("true and false must come as a Series indexed by id")
    if isinstance(where, pd.Series) and flags:
        ids = [str(id_) for id_ in where.index]
        values = where.fillna(False).to_numpy(bool)
    else:
        ids = [str(id_) for id_ in where]
        values = np.ones(len(ids), bool)
    if unknown := [id_ for id_ in ids if id_ not in table.index]:
        hint = "; a boolean Series must be indexed by id" if flags else ""
        raise InputError(f"the bank has no id {listing(unknown, 5)}{hint}")
    rows[np.array([table.index[id_] for id_ in ids], np.int64)[values]] = True
    return rows


def pairs(table: Attributes, name: str) -> dict[str, Ints]:
    """Each row with each of the ids that its cell lists."""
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
    """The chosen members of each of the column's values."""
    found = column.groups()
    if not column.identifies:
        for spellings in column.spellings.values():
            if len(spellings) > 1:
                both = " and ".join(map(repr, sorted(spellings)))
                raise InputError(
                    f"{column.name} holds {both}; spell them alike, or more differently"
                )
    if column.numeric and not column.identifies:
        for members in found.values():
            if len(texts := {column.text[i] for i in members}) > 1:
                shown = listing(sorted(texts))
                warn(f"{place}: {column.name} holds {shown}, which count as one value")
    elif from_file and among[column.by_text.get("", [])].any() and not column.identifies:
        warn(f"{place}: a blank {column.name} belongs to no value (TestDesign counts it as one)")
    return {value: at[among[at]] for value, at in found.items() if among[at].any()}
