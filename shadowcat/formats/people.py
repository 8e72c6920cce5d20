"""Tables about examinees: their abilities and priors, and their recorded answers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shadowcat.attributes import Column, column_key
from shadowcat.bank import Bank
from shadowcat.errors import Faults, InputError, listing
from shadowcat.formats.tables import Table, frame_table, read_table
from shadowcat_solvers.compiled import Floats, Ints

Source: TypeAlias = str | Path | pd.DataFrame


class People(NamedTuple):
    """A row for each. An answer is -1 where there is none, and a prior NaN where usual."""

    labels: Sequence[str]
    abilities: Floats | None = None
    prior_means: Floats | None = None
    answers: NDArray[np.int8] | None = None

    def take(self, rows: Ints) -> People:
        return People(
            [self.labels[row] for row in rows],
            None if self.abilities is None else self.abilities[rows],
            None if self.prior_means is None else self.prior_means[rows],
            None if self.answers is None else self.answers[rows],
        )


def table_of(source: Source, name: str) -> Table:
    if isinstance(source, str | Path):
        return read_table(Path(source), ["examinee"])
    return frame_table(source, name, "EXAMINEE")


def read_examinees(source: Source, dimensions: Sequence[str]) -> People:
    table = table_of(source, "examinees")
    labels, columns = table.identifiers(table.need("examinee"), "examinee").text, table.keyed()
    known = [f"{kind}_{name}" for kind in ("true", "prior") for name in dimensions]
    for key, column in columns.items():
        if re.match(r"(TRUE|PRIOR)\b|(POOL|AVOID)$", key) and key not in map(column_key, known):
            raise InputError(
                f"{table.source}: the column {column.name} is none of {listing(known)}"
            )

    def block(kind: str, *, complete: bool) -> Floats | None:
        names = [f"{kind}_{name}" for name in dimensions]
        if not any(column_key(name) in columns for name in names):
            return None
        needed = np.ones(len(table), bool) if complete else None
        return np.column_stack([table.need(name).quantities(needed) for name in names])

    return People(labels, block("true", complete=True), block("prior", complete=False))


def read_answers(source: Source, bank: Bank) -> People:
    table = table_of(source, "answers")
    examinee = table.need("examinee")
    labels = table.identifiers(examinee, "examinee").text
    answers, faults, seen = np.full((len(table), len(bank)), -1, np.int8), Faults(), set()
    folded = {id_.casefold(): item for item, id_ in enumerate(bank.ids)}
    for column in table.columns:
        if column is examinee or not column.name:
            continue
        item = bank.attributes.index.get(column.name, folded.get(column.name.casefold()))
        if item is None or item in seen:
            cause = "is not an item of the bank" if item is None else "appears twice"
            faults.add(table.source, f"the column {column.name!r} {cause}")
            continue
        seen.add(item)
        answers[:, item] = scores_in(column, np.full(len(table), item), bank, faults, blank=True)
    faults.raise_any()
    for index in np.flatnonzero((answers < 0).all(1)).tolist():
        faults.add(table.place(index), f"examinee {labels[index]!r} has no answers")
    faults.raise_any()
    return People(labels, answers=answers)


def scores_in(column: Column, items: Ints, bank: Bank, faults: Faults, *, blank: bool) -> Ints:
    """Whole scores within each row's item's range, and -1 for any other cell."""
    values, top = column.numbers, bank.items.categories[items] - 1
    valid = (values >= 0) & (values <= top) & (values == np.floor(values))
    for index in np.flatnonzero(~valid & ~(column.missing & blank)).tolist():
        cause = f"item {bank.ids[items[index]]} takes whole scores from 0 to {top[index]}"
        faults.add(column.place(index), f"the score is {column.text[index]!r}, but {cause}")
    return np.where(valid, values, -1).astype(np.int64)
