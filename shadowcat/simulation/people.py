"""Tables about examinees: their abilities and priors, and their answers to replay."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shadowcat.attributes import Column, column_key
from shadowcat.bank.bank import Bank
from shadowcat.delivery.restrictions import items_where
from shadowcat.delivery.state import Examinee
from shadowcat.delivery.streams import drawn_scores
from shadowcat.design.design import Design
from shadowcat.errors import Faults, InputError, listing, prefixed
from shadowcat.formats.frames import frame_table
from shadowcat.formats.tables import Table, read_table, without_sheet
from shadowcat.irt.items import Items
from shadowcat.irt.prior import Prior
from shadowcat.scoring.estimation import OFF_SCALE
from shadowcat.scoring.personal import correlations, personal_names
from shadowcat.simulation.attributes import attributes_in
from shadowcat_solvers.compiled import Floats, Ints

Tabular: TypeAlias = str | Path | pd.DataFrame


class People(NamedTuple):
    """The examinees of a study, with a row of each array for each.

    An array is None if nothing of its kind is known. An answer is -1 where there is none, and a
    prior or a start is NaN where the design's applies.
    """

    labels: Sequence[str]
    abilities: Floats | None = None
    prior_means: Floats | None = None
    prior_sds: Floats | None = None
    answers: NDArray[np.int8] | None = None
    pools: NDArray[np.object_] | None = None  # Each a mask over the bank, or None.
    avoids: NDArray[np.object_] | None = None
    prior_correlations: Floats | None = None  # Of each pair of dimensions.
    starts: Floats | None = None
    items: Items | None = None  # What their simulated scores come from, under every variant.
    attributes: Sequence[Column] = ()
    source: str = "examinees"  # Where the attributes should have come from, for messages.

    def take(self, rows: Ints) -> People:
        arrays: list[Any] = [
            None if array is None else np.asarray(array)[rows] for array in self[1:-3]
        ]
        arrays += [self.items, [own.take(rows.tolist()) for own in self.attributes], self.source]
        return People([self.labels[row] for row in rows], *arrays)

    @property
    def personal(self) -> tuple[Floats | None, ...]:
        """The tables of personal priors, and last that of starts."""
        return self.prior_means, self.prior_sds, self.prior_correlations, self.starts

    def prior(self, row: int, usual: Prior) -> Prior | None:
        """This examinee's own prior, if any, with the usual one's values in its blanks."""
        if all(own is None or np.isnan(own[row]).all() for own in self.personal[:3]):
            return None
        mean = _filled(self.prior_means, row, usual.mean)
        sd = _filled(self.prior_sds, row, usual.sd)
        between = _filled(self.prior_correlations, row, correlations(usual))
        matrix = np.zeros_like(usual.covariance)
        matrix[np.triu_indices(len(mean), 1)] = between
        unit = Prior.of(len(mean), 0, matrix + matrix.T + np.eye(len(mean)))
        scale = np.outer(sd, sd)
        return Prior(mean, unit.covariance * scale, unit.precision / scale)

    def unmatched(self, design: Design) -> list[frozenset[str]]:
        """For each person, the ids of the design's rules that are for others."""
        return design.examinee_rules.unmatched(self.attributes, len(self.labels), self.source)

    def examinee(self, row: int, usual: Prior) -> Examinee:
        """How this person's test differs, rules aside, from that of a design with this prior."""
        prior, start = self.prior(row, usual), None
        if self.starts is not None and not np.isnan(self.starts[row]).all():
            start = _filled(self.starts, row, (prior or usual).mean)
        pool, avoid = (None if sets is None else sets[row] for sets in (self.pools, self.avoids))
        return Examinee(prior, start, pool, avoid)

    def examinees(self, design: Design) -> Iterator[Examinee]:
        """How each person's test differs from the design's, in turn."""
        unmatched = self.unmatched(design)
        if all(own is None for own in (*self.personal, self.pools, self.avoids)):
            return map(
                {own: Examinee(unmatched=own) for own in set(unmatched)}.__getitem__, unmatched
            )
        examinees = (self.examinee(row, design.prior) for row in range(len(self.labels)))
        return (
            each._replace(unmatched=own) for each, own in zip(examinees, unmatched, strict=True)
        )

    def scores(self, first: int, seed: int) -> Iterable[Ints]:
        """Each person's score on every item: recorded, or drawn for numbers from ``first`` on."""
        if self.answers is not None:
            return (np.array(row, np.int64) for row in self.answers)
        assert self.abilities is not None and self.items is not None
        return drawn_scores(self.items, self.abilities, seed, first)

    def digest(self) -> str:
        """A hash of all that is known of these people."""
        digest = hashlib.sha256(repr(list(self.labels)).encode())
        arrays: list[Any] = [self.abilities, *self.personal, self.answers]
        for several in (self.pools, self.avoids, self.items):
            arrays += [None] if several is None else list(several)
        for array in arrays:
            digest.update(b"none" if array is None else array.tobytes())
        for column in self.attributes:
            digest.update(repr((column.name, list(column.text))).encode())
        return digest.hexdigest()

    def in_order_of(self, labels: Sequence[str], source: Tabular | None) -> People:
        """The people with these labels. ``source`` is named in the error if one is absent."""
        rows = {label: row for row, label in enumerate(self.labels)}
        if absent := [label for label in labels if label not in rows]:
            raise InputError(
                f"{source_name(source)}: there is no row for the examinee {listing(absent, 5)}"
            )
        return self.take(np.array([rows[label] for label in labels]))


def _filled(table: Floats | None, row: int, default: Floats) -> Floats:
    return default if table is None else np.where(np.isnan(table[row]), default, table[row])


def source_name(examinees: Tabular | None) -> str:
    return str(examinees) if isinstance(examinees, str | Path) else "examinees"


def files_among(*sources: Tabular | None) -> list[Path]:
    return [without_sheet(Path(own))[0] for own in sources if isinstance(own, str | Path)]


def _table(source: Tabular, name: str, bank: Bank, *, lenient: bool = False) -> Table:
    if isinstance(source, str | Path):
        encoding = bank.origin.encoding
        return read_table(Path(source), ["examinee"], lenient=lenient, encoding=encoding)
    return frame_table(source, name, "EXAMINEE")


def read_examinees(source: Tabular, design: Design, *, priors_only: bool = False) -> People:
    """Read a table of examinees: true abilities, priors, starts, pools, items to avoid, attributes.

    For scoring, ``priors_only`` leaves out the abilities and the sets of items.
    """
    return people_in(examinees_table(source, design), design, priors_only=priors_only)


def examinees_table(source: Tabular, design: Design) -> Table:
    return _table(source, "examinees", design.bank)


def people_in(table: Table, design: Design, *, priors_only: bool) -> People:
    """The same, from a table that has been read."""
    dimensions = design.dimensions
    labels = table.identifiers(table.need("examinee"), "examinee").text
    columns = table.keyed()
    kinds = {"true": [f"true_{name}" for name in dimensions], **personal_names(dimensions)}
    known = [name for names in kinds.values() for name in names]
    for key, column in columns.items():
        # A column such as start_time is an ordinary one.
        suspect = re.match(r"(TRUE|PRIOR)(SD)?(\b|\d)|START\W?\d+$", key)
        if suspect and key not in map(column_key, known):
            raise InputError(
                f"{table.source}: the column {column.name} is none of {listing(known)}"
            )

    def item_sets(name: str) -> NDArray[np.object_] | None:
        if priors_only or name.upper() not in columns:
            return None
        column = table.need(name)
        sets = np.full(len(table), None, object)
        for text, rows in column.by_text.items():
            if not column.missing[rows[0]]:
                place = f"{table.place(int(rows[0]))}: {name}"
                items = items_where(place, text, design.bank, retired=name == "avoid")
                for row in rows:
                    sets[row] = items
        return sets

    def block(kind: str, *, complete: bool) -> Floats | None:
        names = kinds[kind]
        if not any(column_key(name) in columns for name in names):
            return None
        needed = np.ones(len(table), bool) if complete else None
        values = np.full((len(table), len(names)), np.nan)
        for k, name in enumerate(names):
            if complete or column_key(name) in columns:
                values[:, k] = table.need(name).quantities(needed)
        least = 1e-6 if kind == "prior_sd" else -1e6
        for row in np.flatnonzero(((values < least) | (values > 1e6)).any(1)).tolist():
            raise InputError(f"{table.place(row)}: {kind} must lie between {least:g} and 1e+06")
        return values

    means, sds, between, starts = (block(kind, complete=False) for kind in list(kinds)[1:])
    # A run's examinees.csv has no such column if nobody had a prior of their own.
    has_use = "STOP.REASON" in columns or design.examinee_rules.names
    if priors_only and means is None and sds is None and not has_use:
        raise InputError(f"{table.source}: there is no column {listing(known[len(dimensions) :])}")
    abilities = None if priors_only else block("true", complete=True)
    sets = item_sets("pool"), item_sets("avoid")
    people = People(labels, abilities, means, sds, None, *sets, between, starts)
    own = ["examinee", "pool", "avoid", *known]
    people = people._replace(attributes=attributes_in(columns, own), source=table.source)
    for row in range(0 if between is None else len(table)):
        with prefixed(f"{table.place(row)}: with these correlations, "):
            people.prior(row, design.prior)
    for name, values in (("prior", means), ("start", starts)):
        if values is not None and (far := design.estimation.off_scale(values)).any():
            raise InputError(f"{table.place(int(far.argmax()))}: {name} {OFF_SCALE}")
    return people


def read_answers(source: Tabular, bank: Bank) -> People:
    """Read recorded answers, from a row for each examinee and a column for each item."""
    table = _table(source, "answers", bank, lenient=True)
    examinee, faults = table.need("examinee"), table.faults()
    labels = table.identifiers(examinee, "examinee", faults).text
    answers = np.full((len(table), len(bank)), -1, np.int8)
    seen = set()
    folded = {id_.casefold(): item for item, id_ in enumerate(bank.ids)}
    for column in table.columns:
        if column is examinee or (column is table.columns[0] and not column.name):  # R's row names.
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
    wrong = ~valid & (items >= 0)
    if blank and wrong.any():
        wrong &= ~column.missing
    for index in np.flatnonzero(wrong).tolist():
        cause = f"item {bank.ids[items[index]]} takes whole scores from 0 to {top[index]}"
        faults.add(column.place(index), f"the score is {column.text[index]!r}, but {cause}")
    return np.where(valid, values, -1).astype(np.int64)
