"""What a layout is, and what the layouts share."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shadowcat.attributes import BLANK, Column, column_key, not_a_number, plain_text
from shadowcat.errors import InputError, listing, suggestion
from shadowcat.formats.layouts import unread
from shadowcat.formats.sources import Source
from shadowcat.formats.tables import Table, row_names_at, table_of
from shadowcat.irt.items import DICHOTOMOUS, GRADED, MOST_DIMENSIONS, PARTIAL_CREDIT, Item
from shadowcat_solvers.registry import Registry

MOST_ITEMS = 500_000
Row = Mapping[str, tuple[str, float]]  # The text and number of each parameter cell.
_SYNONYMS = {
    **dict.fromkeys(["grm", "gr", "grsm", "grsmirt"], "graded"),
    **dict.fromkeys(["gpc", "gpcmirt"], "gpcm"),
    "pc": "pcm",
    "nrm": "nominal",
}


@dataclass(frozen=True)
class Options:
    """What the user says of a source, where the source does not say it itself."""

    D: float | None = None
    model: str | Mapping[str, str] | None = None  # For all polytomous items, or by id.
    group: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.model, Mapping):
            by_id = {plain_text(str(id_)): model for id_, model in self.model.items()}
            object.__setattr__(self, "model", by_id)

    def model_of(self, id_: str, known: Collection[str]) -> str:
        models = self.model if isinstance(self.model, Mapping) else {"*": self.model}
        if not (stated := models.get(id_) or models.get("*")):
            raise InputError(
                f"its parameters fit several models; say which of {listing(list(known))} it is, "
                "with bank.model or --model"
            )
        if (name := _SYNONYMS.get(stated.lower(), stated.lower())) not in known:
            raise InputError(f"the model cannot be {stated!r}{suggestion(stated, known)}")
        return name

    def group_among(self, source: str, groups: Collection[str]) -> str:
        if self.group is None and len(groups) == 1:
            return next(iter(groups))
        if self.group not in groups:
            raise InputError(
                f"{source}: it has parameters for {listing(list(groups))}; choose one of these "
                "with bank.group or --group"
            )
        return str(self.group)


@dataclass(frozen=True)
class Reading:
    """``table`` has a column ID, and a row for each of ``items``; None means no parameters."""

    table: Table
    items: list[Item | None]
    parameters: Sequence[str] = ()  # The keys of the columns that are not mere attributes.
    subtests: Sequence[str] | None = None  # Each item's, where each subtest is a dimension.
    population: tuple[list[float], list[list[float]]] | None = None  # The calibration's.

    rules: list[list[str]] = field(default_factory=list)  # Rows of a rules table.


class Layout(ABC):
    D: float | None = None  # The metric, if the layout fixes it; otherwise the user must say.
    takes: Collection[str] = ()  # Which of model and group it has a use for.

    @abstractmethod
    def read(self, source: Source, options: Options) -> Reading:
        """Parameters in the source's own metric. D is applied afterwards."""

    def metric(self, name: str, stated: float | None) -> float:
        if stated is None and self.D is None:
            raise InputError(
                f"{name} does not record its metric. Give bank.D or --D: 1 if it is logistic, or "
                "1.7 (or 1.702) if it is normal"
            )
        if None not in (stated, self.D) and not math.isclose(
            stated or 0, self.D or 0, rel_tol=0.002
        ):
            raise InputError(
                f"{name} is always on the metric D = {self.D:g}, so D cannot be {stated:g}"
            )
        return stated or self.D or 1.0


class TableLayout(Layout):
    """One with a row for each item."""

    headers: Sequence[Collection[str]] = (["ID"],)  # A header has all the names of one of these.
    id_column = "ID"
    first_number: int | None = None  # Where there may be no header and no ids: the first's id.
    negative_slopes = True  # False where one is more likely to be a column out of place.
    table: Table  # The one being read, with its ids.

    def fits(self, columns: Mapping[str, Column]) -> bool:
        """Whether the header can mean nothing else, so that the layout need not be named."""
        return False

    @abstractmethod
    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        """The keys of the columns that hold parameters; the others are attributes."""

    @abstractmethod
    def item(self, id_: str, row: Row, options: Options) -> Item | None: ...

    def read(self, source: Source, options: Options) -> Reading:
        table = source.table(*self.headers, bare=self.first_number is not None, patient=True)
        return self.from_table(table, options)

    def from_table(self, table: Table, options: Options) -> Reading:
        if len(table) > MOST_ITEMS:
            raise InputError(f"{table.source}: a bank can have at most {MOST_ITEMS:,} items")
        unread.refuse_unnamed(table)
        self.table = table = self._with_ids(table)
        unread.refuse_stacked_errors(table)
        columns = table.keyed()
        items: list[Item | None] = []
        faults = table.faults()
        try:
            keys = self.parameters(columns)
            unread.refuse_other_metric(columns, keys, options.D or self.D or 1.0)
        except InputError as error:
            raise InputError(f"{table.source}: {error}") from None
        ids = table.identifiers(columns["ID"], "item id", faults).text
        cells = [zip(columns[key].text, columns[key].numbers.tolist(), strict=True) for key in keys]
        named, sizes = unread.model_columns(columns), unread.size_columns(columns)
        overruled = options.model if isinstance(options.model, Mapping) else {}
        for index, values in enumerate(zip(*cells, strict=True)):
            with faults.at(f"{table.place(index)} (item {ids[index]})"):
                row = dict(zip(keys, values, strict=True))
                if not (given := filled(row) - {"MODEL"}):
                    items.append(None)
                    continue
                items.append(item := self.item(ids[index], row, options))
                if item is None:
                    continue
                if not self.negative_slopes:
                    _require_positive(item)
                for column in sizes:
                    unread.require_size(column, index, item)
                for column in () if ids[index] in overruled else named:
                    unread.require_model(column, index, item, len(given - {"U"}))
        faults.raise_any()
        return Reading(table, items, keys)

    def _with_ids(self, table: Table) -> Table:
        columns, (first, *rest) = table.keyed(), table.columns
        if "ID" in columns:
            return table
        if (own := columns.get(column_key(self.id_column))) is not None:
            return replace(table, columns=[replace(own, name="ID"), *table.columns])
        place = 0 if self._numbers_rows(first, len(rest)) else row_names_at(table.columns)
        if place is not None:
            ids_first = [replace(table.columns[place], name="ID"), *table.columns[place + 1 :]]
            return replace(table, columns=ids_first, row_names=True)
        if self.first_number is None:
            raise InputError(
                f"{table.source}: there is no column ID; to use another, name it in bank.columns "
                "or --column"
            )
        ids = [str(self.first_number + k) for k in range(len(table))]
        numbered = table_of(table.source, {"ID": ids}, table.rows)
        return replace(table, columns=[*numbered.columns, *table.columns])

    def _numbers_rows(self, first: Column, others: int) -> bool:
        """Whether a matrix with no names for its columns begins with row numbers."""
        unnamed = self.first_number is not None and first.name in ("V1", "X1", "0")
        if not unnamed or not others or len(first.text) < 2:
            return False
        if not all(map(str.isdecimal, first.text)) or len(first.by_number) < len(first.text):
            return False
        counts = first.numbers[0] <= 1 and (np.diff(first.numbers) == 1).all()
        if counts and len(first.text) == 2:
            raise InputError(
                f"{first.source}: does the first column number the rows? If so, delete it; if it "
                "is a parameter, write it with decimals, as 1.0"
            )
        return bool(counts or first.numbers.max() > 6)


LAYOUTS: Registry[type[Layout]] = Registry("shadowcat.layouts")


def dichotomous(a: float, b: float, lower: float = 0.0, upper: float = 1.0) -> Item:
    return Item(DICHOTOMOUS, [a], [-a * b], lower, upper)


def polytomous(model: str, a: float, steps: Sequence[float]) -> Item:
    """From thresholds if it is graded, or else from a partial-credit item's steps."""
    if not steps:
        raise InputError("a polytomous item needs at least one step")
    if model == "graded":
        return Item(GRADED, [a], [-a * b for b in steps])
    return Item(PARTIAL_CREDIT, [a], [-a * b for b in itertools.accumulate(steps)])


def _require_positive(item: Item) -> None:
    if item.slopes[0] < 0:
        raise InputError(
            f"the slope is {item.slopes[0]:g}, and must be above 0 in this layout; are its columns "
            "in order? The layout mirt takes negative slopes"
        )


def numbered(columns: Collection[str], prefix: str) -> dict[str, int]:
    found = (
        (key, key.removeprefix(prefix).removeprefix("."))
        for key in columns
        if key.startswith(prefix)
    )
    return dict(
        sorted(((key, int(n)) for key, n in found if n.isdecimal()), key=lambda pair: pair[1])
    )


def series(columns: Collection[str], prefix: str, first: int) -> list[str]:
    found = numbered(columns, prefix)
    if list(found.values()) != list(range(first, first + len(found))):
        raise InputError(
            f"the columns {listing(list(found))} must be numbered from {first} without a gap"
        )
    return list(found)


def filled(row: Row) -> set[str]:
    """The keys of the cells that are not blank. #N/A is no blank: it is a lookup that failed."""
    return {key for key, (text, _) in row.items() if text not in BLANK}


def number(row: Row, key: str, default: float | None = None) -> float:
    text, value = row.get(key, ("", math.nan))
    if text in BLANK:
        if default is None:
            raise InputError(f"{key} has no value")
        return default
    if not math.isfinite(value):
        raise InputError(f"{key} is {not_a_number(text)}")
    return value


def packed(row: Row, keys: Collection[str]) -> list[float]:
    """The values of these cells, which may end early but have no gap."""
    used = [key for key in keys if row[key][0] not in BLANK]
    if used != list(keys)[: len(used)]:
        gap = next(key for key in keys if key not in used)
        raise InputError(f"{gap} is blank, but {used[-1]} after it is not")
    return [number(row, key) for key in used]


def refuse_padding(steps: list[Column], polytomous_rows: Sequence[bool] | None = None) -> None:
    """A polytomous item that ends in 0, where nothing shows that the 0 is a step."""
    if len(steps) < 2:
        return
    values = np.array([column.numbers for column in steps]).T
    stepped = ~np.isnan(values[:, 1]) if polytomous_rows is None else np.array(polytomous_rows)
    last = values[stepped, -1]
    # A 0 in the last column may be padding, unless blanks pad other rows or there are none.
    shown = last if len(last) > 1 else values[:, -1]
    padded = len(shown) > 1 and not np.isnan(shown).any()
    for index in np.flatnonzero(stepped & (values == 0).any(1)).tolist():
        own = values[index][~np.isnan(values[index])]
        if len(own) > 1 and own[-1] == 0 and (own[-2] == 0 or padded):
            raise InputError(
                f"the last step in row {steps[0].rows[index]} is 0. If that is padding, leave it "
                "blank, or it would add a score category; if it is a step, write 1e-9"
            )


class Population(NamedTuple):
    mean: list[float]
    covariance: list[list[float]]

    @classmethod
    def of(cls, mean: Sequence[float], lower_by_row: Sequence[float]) -> "Population":
        if (
            not 0 < len(mean) <= MOST_DIMENSIONS
            or len(lower_by_row) != len(mean) * (len(mean) + 1) // 2
        ):
            raise InputError("the group's means and covariances are incomplete")
        matrix = np.zeros((len(mean), len(mean)))
        matrix[np.tril_indices(len(mean))] = lower_by_row
        return cls(list(mean), (matrix + np.tril(matrix, -1).T).tolist())
