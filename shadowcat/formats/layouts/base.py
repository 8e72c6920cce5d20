"""What a layout is, and what the layouts share."""

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shadowcat.attributes import BLANK, Column, column_key, not_a_number, plain_text
from shadowcat.errors import InputError, listing, prefixed, suggestion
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
    """What the user says of a source, where the source does not say it itself.

    Attributes
    ----------
    D
        The scaling constant of the parameters: 1 if logistic, 1.7 or 1.702 if normal. It is needed
        where the layout does not fix it.
    model
        The model of the polytomous items where the columns do not show it: one name, or names by id
        with ``"*"`` for the rest.
    group
        The group to read from a calibration of several.
    columns
        Maps each name that the layout expects to the name in the table.
    dimensions
        The order of the subtests, where each is a dimension.
    encoding
        The encoding of text files that are not UTF-8.
    """

    D: float | None = None
    model: str | Mapping[str, str] | None = None
    group: str | None = None
    columns: Mapping[str, str] | None = None
    dimensions: list[str] | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.D is not None and not 0 < self.D < np.inf:
            raise InputError("D must be above 0")
        if isinstance(self.model, Mapping):
            by_id = {plain_text(str(id_)): model for id_, model in self.model.items()}
            object.__setattr__(self, "model", by_id)

    def model_of(self, id_: str, known: Collection[str]) -> str:
        """The model stated for an item, which must be among those ``known``."""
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
        """The group stated, which must be among ``groups``; or the only one there is."""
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
    """What a layout found in a source.

    Attributes
    ----------
    table
        A column ID and any attributes, with a row for each item.
    items
        Each item's parameters in the source's own metric, or None if it has none.
    parameters
        The keys of the table's columns that hold parameters.
    subtests
        Each item's subtest, where each subtest is a dimension.
    population
        The mean and covariance of the calibration sample's abilities.
    rules
        Rows of a rules table, if the source states any.
    """

    table: Table
    items: list[Item | None]
    parameters: Sequence[str] = ()
    subtests: Sequence[str] | None = None
    population: tuple[list[float], list[list[float]]] | None = None

    rules: list[list[str]] = field(default_factory=list)


class Layout(ABC):
    """The way that one program writes item parameters. Extend it for a new kind of file.

    Attributes
    ----------
    D
        The scaling constant, if the layout fixes it; otherwise the user must state it.
    takes
        Which of the options ``"model"`` and ``"group"`` the layout uses.
    """

    D: float | None = None
    takes: Collection[str] = ()

    @abstractmethod
    def read(self, source: Source, options: Options) -> Reading:
        """Read the items.

        Parameters
        ----------
        source
            The file or table.
        options
            What the user says of it.

        Returns
        -------
        Reading
            The parameters in the source's own metric. D is applied afterwards.

        Raises
        ------
        InputError
            If the source is wrong, or its meaning is in doubt.
        """

    def metric(self, name: str, stated: float | None) -> float:
        """The scaling constant of a source.

        Parameters
        ----------
        name
            The source's name, for messages.
        stated
            The constant that the user gave, if any.

        Returns
        -------
        float
            The D by which slopes and intercepts are multiplied.

        Raises
        ------
        InputError
            If neither the user nor the layout gives it, or they disagree.
        """
        if (D := stated or self.D) is None:
            raise InputError(
                f"{name} does not record its metric. Give bank.D or --D: 1 if it is logistic, or "
                "1.7 (or 1.702) if it is normal"
            )
        if self.D is not None and not math.isclose(D, self.D, rel_tol=0.002):
            raise InputError(f"{name} is always on the metric D = {self.D:g}, so D cannot be {D:g}")
        return D


class TableLayout(Layout):
    """A layout with a row for each item. Extend it by writing `parameters` and `item`.

    Attributes
    ----------
    headers
        Sets of column names. The header row has all the names of one set.
    id_column
        The column of ids, if there is none called ID.
    first_number
        If the table may lack a header and ids, the number that is its first item's id.
    negative_slopes
        Whether a slope may be negative. If not, one is taken for a column out of place.
    table
        The table being read, with its ids.
    """

    headers: Sequence[Collection[str]] = (["ID"],)
    id_column = "ID"
    first_number: int | None = None
    negative_slopes = True
    table: Table

    def fits(self, columns: Mapping[str, Column]) -> bool:
        """Recognise a header that can mean nothing else, so that the layout need not be named.

        Parameters
        ----------
        columns
            The table's columns, by key: the name in upper case, with points for punctuation.

        Returns
        -------
        bool
            Whether the table has this layout; by default, never.
        """
        return False

    @abstractmethod
    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        """Say which columns hold parameters. The others become attributes.

        Parameters
        ----------
        columns
            The table's columns, by key: the name in upper case, with points for punctuation.

        Returns
        -------
        list of str
            The keys of the parameters.

        Raises
        ------
        InputError
            If a column is missing, or looks like a parameter that the layout lacks.
        """

    @abstractmethod
    def item(self, id_: str, row: Row, options: Options) -> Item | None:
        """Read one item from a row that has some parameter.

        Parameters
        ----------
        id_
            The item's id.
        row
            The text and the number of each parameter's cell, by key.
        options
            What the user says of the source.

        Returns
        -------
        Item or None
            The item in the source's own metric, or None if it is not calibrated.

        Raises
        ------
        InputError
            If the cells make no supported item. The file and row are added to the message.
        """

    def read(self, source: Source, options: Options) -> Reading:
        table = source.table(*self.headers, headless=self.first_number is not None, lenient=True)
        return self.from_table(table, options)

    def from_table(self, table: Table, options: Options) -> Reading:
        """Read every row of a table, and raise the faults of all rows together."""
        if len(table) > MOST_ITEMS:
            raise InputError(f"{table.source}: a bank can have at most {MOST_ITEMS:,} items")
        unread.refuse_unnamed(table)
        self.table = table = self._with_ids(table)
        unread.refuse_stacked_errors(table)
        columns = table.keyed()
        items: list[Item | None] = []
        faults = table.faults()
        with prefixed(f"{table.source}: "):
            keys = self.parameters(columns)
            unread.refuse_other_metric(columns, keys, options.D or self.D or 1.0)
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
    """An item from its slope, difficulty, and lower and upper asymptotes."""
    return Item(DICHOTOMOUS, [a], [-a * b], lower, upper)


def polytomous(model: str, a: float, steps: Sequence[float]) -> Item:
    """A graded item from its slope and thresholds, or a partial-credit item from its steps."""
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
    """The keys that are a prefix and a number, as A1 and A2, with their numbers, in order."""
    matches = (re.fullmatch(rf"{re.escape(prefix)}\.?(\d+)", key) for key in columns)
    found = {match[0]: int(match[1]) for match in matches if match}
    return dict(sorted(found.items(), key=lambda pair: pair[1]))


def series(columns: Collection[str], prefix: str, first: int) -> list[str]:
    """The `numbered` keys, which must count from ``first`` without a gap."""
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
    """A cell's number. A blank gives ``default``, or an error if there is none."""
    text, value = row.get(key, ("", math.nan))
    if text in BLANK:
        if default is None:
            raise InputError(f"{key} has no value")
        return default
    if not math.isfinite(value):
        raise InputError(f"{key} is {not_a_number(text)}")
    return value


def leading_numbers(row: Row, keys: Collection[str]) -> list[float]:
    """The values of these cells, which may end early but have no gap."""
    used = [key for key in keys if row[key][0] not in BLANK]
    if used != list(keys)[: len(used)]:
        gap = next(key for key in keys if key not in used)
        raise InputError(f"{gap} is blank, but {used[-1]} after it is not")
    return [number(row, key) for key in used]


def refuse_padding(steps: list[Column], polytomous_rows: Sequence[bool] | None = None) -> None:
    """Refuse a polytomous item whose last step is 0, if that could be padding."""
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
    """The mean and covariance of the abilities in a calibration sample."""

    mean: list[float]
    covariance: list[list[float]]

    @classmethod
    def of(cls, mean: list[float], triangle: list[float], *, by_row: bool = True) -> "Population":
        """From the means, and the covariances' lower triangle, listed by row or by column."""
        size = len(mean)
        if not 0 < size <= MOST_DIMENSIONS or len(triangle) != size * (size + 1) // 2:
            raise InputError("the group's means and covariances are incomplete")
        rows, columns = (np.tril_indices if by_row else np.triu_indices)(size)
        matrix = np.zeros((size, size))
        matrix[rows, columns] = matrix[columns, rows] = triangle
        return cls(list(mean), matrix.tolist())
