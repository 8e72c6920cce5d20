"""The one reader of a table of responses, such as the responses.csv of a simulation or an export.

The text is read in parts and is not kept. What is kept is 10 bytes for each row, and at most 8 for
each further column, so rows may come in any order and all are checked before any is used.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shadowcat.attributes import MISSING, Column, column_key
from shadowcat.bank.bank import Bank
from shadowcat.blueprint.dates import year_first
from shadowcat.errors import Faults, InputError, warn
from shadowcat.formats.long_tables import file_parts, frame_parts
from shadowcat.formats.tables import Table
from shadowcat.irt.likelihood import Responses
from shadowcat.simulation.people import Tabular, scores_in
from shadowcat_solvers.compiled import Bools, Floats, Ints

_NEEDED = ("examinee", "item", "score")
_HIGHEST_SCORE = np.iinfo(np.int8).max
_UNIX_TIMES = 1e8, 1e10  # From 1973 to 2286. Any other number is more likely a duration.


@dataclass(frozen=True, eq=False)
class Recorded:
    """The responses of whole examinees. Each array but ``lengths`` has an entry for each row.

    An examinee's rows are together: in the order of ``position`` if that column was asked for and
    found, and otherwise in the table's.

    Attributes
    ----------
    source
        The table's name, for messages.
    labels, lengths
        The examinees, in the order of their first rows, and the number of rows of each.
    ids, items
        The ids of the bank's items, or with no bank those in the table; each row's place there.
    scores
        From 0, or -1 where there is none: the item was skipped, or is a field-test item.
    scored
        Whether the row counts towards the estimate: it has a score, and is no field-test item.
    rows
        Each row's number, as a spreadsheet shows it.
    columns
        Those that were asked for and found, as numbers with NaN for a blank. ``time`` is in
        seconds since 1970, in UTC unless it names a zone. ``segment`` is text, or None.
    """

    source: str
    labels: Sequence[str]
    lengths: Ints
    ids: Sequence[str]
    items: NDArray[np.int32]
    scores: NDArray[np.int8]
    scored: Bools
    rows: NDArray[np.int32]
    columns: Mapping[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def starts(self) -> Ints:
        """Where each examinee's rows begin, and last where they all end."""
        return np.append(0, self.lengths.cumsum())

    @property
    def people(self) -> Ints:
        """Each row's examinee, as a place in ``labels``."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def unreached(self) -> Bools:
        """The rows that a time limit scored 0 unseen: a test's last, if they have no ``seconds``.

        The column ``seconds`` must have been asked for. A test with a right answer but no times
        at all was merely not timed.
        """
        if "seconds" not in self.columns:
            return np.zeros(len(self.items), bool)
        blank, (starts, ends) = (
            np.isnan(self.columns["seconds"]),
            (self.starts[:-1], self.starts[1:]),
        )
        unseen = blank & self.scored & (self.scores == 0)
        seen, timed = (
            np.append(np.int32(0), own.cumsum(dtype=np.int32)) for own in (~unseen, ~blank)
        )
        has_limit = (timed[ends] > timed[starts]) | (seen[ends] == seen[starts])
        last = np.repeat(np.where(has_limit, seen[ends], -1), self.lengths)
        return np.asarray(unseen & (seen[1:] == last))

    def chunks(self, size: int = 2000) -> Iterator["Recorded"]:
        """So many examinees at a time. The arrays are views, so it can be repeated at no cost."""
        return (self.part(first, first + size) for first in range(0, len(self), size))

    def part(self, first: int, stop: int) -> "Recorded":
        """The examinees from ``first`` to just before ``stop``."""
        start, lengths = self.lengths[:first].sum(), self.lengths[first:stop]
        own = self._rows(slice(start, start + lengths.sum()))
        return replace(own, labels=self.labels[first:stop], lengths=lengths)

    def where(self, kept: Bools) -> "Recorded":
        """The same examinees with only these rows, which may leave some with none."""
        lengths = np.diff(np.append(0, kept.cumsum())[self.starts])
        return self if kept.all() else replace(self._rows(kept), lengths=lengths)

    def tests(self) -> list[Responses]:
        """Each examinee's scored responses, in the order of the bank whatever that of the rows."""
        own = self.where(self.scored)
        order, ends = np.lexsort((own.items, own.people)), own.starts[1:-1]
        items, scores = (np.split(a[order].astype(np.int64), ends) for a in (own.items, own.scores))
        return list(map(Responses, items, scores))

    def place(self, index: int) -> str:
        return f"{self.source}, row {self.rows[index]}"

    def _rows(self, at: slice | NDArray[Any]) -> "Recorded":
        arrays = {name: getattr(self, name)[at] for name in ("items", "scores", "scored", "rows")}
        return replace(self, **arrays, columns={k: own[at] for k, own in self.columns.items()})


def read_recorded(
    source: Tabular, bank: Bank | None, *, columns: Collection[str] = (), blank: str | None = None
) -> Recorded:
    """Read and check a table with a row for each response, in any order.

    Parameters
    ----------
    source
        A file or DataFrame with the columns ``examinee``, ``item`` and ``score``.
    bank
        It says which items exist, their scores, and which are field-test items. With None, any id
        and whole score will do, and the table's column ``scored`` marks field-test items.
    columns
        Further columns to read if the table has them, such as ``position``, ``seconds``, ``time``,
        ``segment`` or ``estimate_1``.
    blank
        What a scored item's blank score means: ``"wrong"`` or ``"skipped"``. None refuses it.
    """
    if blank not in (None, "wrong", "skipped"):
        raise InputError(f"blank cannot be {blank!r}; it is wrong or skipped")
    also = [*columns, *(["scored"] if bank is None else [])]
    if isinstance(source, str | Path):
        encoding = None if bank is None else bank.origin.encoding
        parts = file_parts(Path(source), _NEEDED, also, encoding)
    else:
        parts = frame_parts(source, "responses", _NEEDED, also)
    reading = _Reading(bank, columns, blank)
    for part in parts:
        reading.add(part)
    return reading.finished()


class _Reading:
    """The parts of a table that have been read so far, as arrays."""

    def __init__(self, bank: Bank | None, wanted: Collection[str], blank: str | None) -> None:
        self._bank, self._wanted, self._blank = bank, wanted, blank
        self._source, self._faults = "", Faults()
        self._labels: dict[str, int] = {}
        self._ids: dict[str, int] = {}
        self._arrays: dict[str, list[NDArray[Any]]] = {}
        self._columns: dict[str, list[NDArray[Any]]] = {}
        self._local_times: list[Column] = []

    def add(self, table: Table) -> None:
        bank, faults, self._source = self._bank, self._faults, table.source
        for place, cause in table.broken:
            faults.add(place, cause)
        if bank and len(table.columns) > 3 and table.columns[1].name in bank.attributes.index:
            cause = "it needs a row for each response, not for each examinee"
            raise InputError(f"{table.source}: {cause}")
        labels, named, column = map(table.need, _NEEDED)
        people, items = _numbered(labels, self._labels), _numbered(named, self._ids)
        keys = {column_key(own.name) for own in table.columns}
        if bank is not None:
            distinct, codes = np.unique(items, return_inverse=True)
            ids, index = list(self._ids), bank.attributes.index
            items = np.array([index.get(ids[k], -1) for k in distinct], np.int32)[codes]
        for row in np.flatnonzero(items < 0).tolist():
            faults.add(table.place(row), f"the bank has no item {named.text[row]!r}")
        for row in np.flatnonzero(people == self._labels.get("", -1)).tolist():
            faults.add(table.place(row), "the examinee is blank")
        values = column.numbers
        scores = np.where(values == values.clip(0, _HIGHEST_SCORE).round(), values, -1).astype(
            np.int8
        )
        if bank is None:
            scored = table.need("scored").truths() != 0 if "SCORED" in keys else items >= 0
            for row in np.flatnonzero(scored & (scores < 0)).tolist():
                if not (self._blank and column.missing[row]):
                    faults.add(table.place(row), f"the score is {column.text[row]!r}")
        else:
            scored = bank.attributes.scored[items]
            scores_in(column, np.where(scored, items, -1), bank, faults, blank=bool(self._blank))
        if self._blank == "wrong":
            scores[scored & (scores < 0)] = 0
        found: dict[str, NDArray[Any]] = {"people": people, "items": items, "scores": scores}
        found |= {"scored": scored & (scores >= 0), "rows": pd.Index(table.rows).to_numpy("i4")}
        for name, array in found.items():
            self._arrays.setdefault(name, []).append(array)
        for name in self._wanted:
            if column_key(name) in keys:
                self._columns.setdefault(name, []).append(self._values(name, table.need(name)))

    def _values(self, name: str, column: Column) -> NDArray[Any]:
        if name == "segment":
            codes, names = pd.factorize(np.array(column.text, object))
            return np.array([None if own in MISSING else own for own in names], object)[codes]
        if name == "time":
            return self._times(column)
        if not np.isfinite(column.numbers).all():
            with self._faults.at():
                column.quantities()
        return column.numbers

    def _times(self, column: Column) -> Floats:
        """Other spellings than ISO 8601 wait for the whole column, which shows where the day is."""
        text = np.where(np.isnan(column.numbers), np.array(column.text, object), "")
        is_unix = (column.numbers >= _UNIX_TIMES[0]) & (column.numbers < _UNIX_TIMES[1])
        seconds = np.where(is_unix, column.numbers, _since_1970(text))
        if np.isnan(seconds).any():
            others = np.flatnonzero(np.isnan(seconds) & ~column.missing)
            self._local_times.append(column.take(others.tolist()))
        return seconds

    def finished(self) -> Recorded:
        self._faults.raise_any()
        labels, ids = list(self._labels), self._bank.ids if self._bank else list(self._ids)
        if len({label.casefold() for label in labels}) < len(labels):
            cause = "some examinees' labels differ only in case, and count as two people"
            warn(f"{self._source}: {cause}")
        arrays, columns = (
            {name: np.concatenate(parts.pop(name)) for name in list(parts)}
            for parts in (self._arrays, self._columns)
        )
        if rows := [row for own in self._local_times for row in own.rows]:
            cells = [cell for own in self._local_times for cell in own.text]
            dates = year_first(replace(self._local_times[0], text=cells, rows=rows))
            columns["time"][np.searchsorted(arrays["rows"], rows)] = _since_1970(dates)
        people = arrays.pop("people")
        found = Recorded(self._source, labels, np.bincount(people), ids, **arrays, columns=columns)
        steps = np.diff(people)
        position = [columns["position"]] if "position" in columns else []
        if (steps < 0).any() or any((np.diff(own) < 0)[steps == 0].any() for own in position):
            found = found._rows(np.lexsort((*position, people)))
        for chunk in found.chunks():
            self._find_repeats(chunk)
        self._faults.raise_any()
        return found

    def _find_repeats(self, chunk: Recorded) -> None:
        people = chunk.people
        repeated = pd.Index(people * len(chunk.ids) + chunk.items).duplicated()
        for row in np.flatnonzero(repeated).tolist():
            label, id_ = chunk.labels[people[row]], chunk.ids[chunk.items[row]]
            self._faults.add(chunk.place(row), f"examinee {label!r} has answered {id_!r} already")


def _numbered(column: Column, numbers: dict[str, int]) -> NDArray[np.int32]:
    """Each cell's number, where a text that is new gets the next."""
    codes, texts = pd.factorize(np.array(column.text, object))
    return np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int32)[codes]


def _since_1970(texts: NDArray[Any]) -> Floats:
    times = pd.to_datetime(pd.Series(texts), format="ISO8601", utc=True, errors="coerce")
    return np.array((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), float)


def stamps(times: Floats) -> NDArray[np.object_]:
    """Values of the column ``time`` in ISO 8601, to the second; blank for NaN."""
    texts = ["" if np.isnan(t) else datetime.fromtimestamp(t // 1, UTC).isoformat() for t in times]
    return np.array(texts, object)
