"""The one reader of a table of responses, such as the responses.csv of a simulation or an export.

The text is read in parts and is not kept. What is kept is 10 bytes for each row, and at most 8 for
each further column, so rows may come in any order and all are checked before any is used.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shadowcat.bank.bank import Bank
from shadowcat.errors import Faults, InputError
from shadowcat.formats.long_tables import file_parts, frame_parts
from shadowcat.irt.likelihood import Responses
from shadowcat.simulation.people import Tabular
from shadowcat.simulation.response_rows import NEEDED, ResponseRows
from shadowcat_solvers.compiled import Bools, Ints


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
        parts = file_parts(Path(source), NEEDED, also, encoding)
    else:
        parts = frame_parts(source, "responses", NEEDED, also)
    reading = ResponseRows(bank, columns, blank)
    for part in parts:
        reading.add(part)
    labels, ids, arrays, further = reading.finished()
    steps = np.diff(people := arrays.pop("people"))
    found = Recorded(reading.source, labels, np.bincount(people), ids, **arrays, columns=further)
    position = [further["position"]] if "position" in further else []
    if (steps < 0).any() or any((own[1:] < own[:-1])[steps == 0].any() for own in position):
        found = found._rows(np.lexsort((*position, people)))
    _refuse_repeats(found)
    return found


def _refuse_repeats(recorded: Recorded) -> None:
    faults = Faults()
    for chunk in recorded.chunks():
        people = chunk.people
        repeated = pd.Index(people * len(chunk.ids) + chunk.items).duplicated()
        for row in np.flatnonzero(repeated).tolist():
            label, id_ = chunk.labels[people[row]], chunk.ids[chunk.items[row]]
            faults.add(chunk.place(row), f"examinee {label!r} has answered {id_!r} already")
    faults.raise_any()
