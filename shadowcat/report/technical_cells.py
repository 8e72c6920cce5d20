"""How the tables of a technical report are headed, and written on its page."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from shadowcat.report import figures
from shadowcat.report.pages import Missed, Table

MOST_ROWS = 400  # Of one table on the page.
BY_GROUP = "_by_group"
# None is named items or rules, since those are the usual names of a design's own files.
CONTENTS = {
    "scores": "Each score's distribution, standard error, marginal reliability and bias",
    "subscores": "The same for each subscore",
    "deciles": "The conditional standard error and the bias, by decile",
    "cuts": "The conditional standard error and the bias, at each cut",
    "classification": "Accuracy, consistency and kappa, at each cut and for the levels as a whole",
    "levels": "The share of examinees at each level, and the accuracy among them",
    "segments": "The tests that meet every rule, and their lengths, by segment and level",
    "attainment": "The tests that meet each rule, and what they attain, by level",
    "conditions": "For whom each conditional rule holds, and when it lapses",
    "pool": "Pool use, the highest exposure rate, and overlap",
    "exposure": "The items in each bin of exposure",
    "targeting": "The difficulty of the tests beside that of the pool",
    "length": "The distribution of length and of time",
    "stop_reasons": "Why tests ended",
    "item_exposure": "Each item's exposure",
    "subgroups": "The main figures of each subgroup",
}
_SHARES = {
    "coverage_95": "Within 95% interval",
    "coverage_99": "Within 99% interval",
    "share": "Share",
    "true_share": "Expected true share",
    "observed_true_share": "True share",
    "met": "Tests that meet it",
    "holds": "Holds for",
    "lapsed": "Lapses for",
    **{name: figures.HEADINGS[name] for name in ("pool_use", "top_exposure", "overlap")},
}
_ON_SCALE = {
    "mean": "Mean",
    "sd": "SD",
    "lowest": "Lowest",
    "highest": "Highest",
    "rms_se": "Average SE",
    "csem": "Conditional SE",
    "bias": "Bias",
    "rmse": "RMSE",
    "at": "On the scale",
    "within": "Scores within",
    "pool_difficulty": "Difficulty of the pool",
    "test_difficulty": "Difficulty of the tests",
    "mean_score": "Mean score",
    "median": "Median",
    "percentile_5": "5th percentile",
    "percentile_95": "95th percentile",
}
HEADINGS = {
    **_SHARES,
    **_ON_SCALE,
    "count": "N",
    "size": "Number",
    "reliability": "Marginal reliability",
    "true_reliability": "Squared correlation with truth",
    "observed_accuracy": "Accuracy against truth",
    "lapsed_after": "After items",
    "correlation": "Correlation of the last two",
    "stop_reason": "Reason",
}
_DIGITS = {"items": 1, "lapsed_after": 1}
_TITLES = {"scale_score": "Scale score", "subscore": "Subscore", "estimate": "Ability"}


def title_of(column: str) -> str:
    """A score's or classification's column of examinees.csv, in words."""
    for start, words in (_TITLES | {"level": "Level", "decision": "Decision"}).items():
        if column.startswith(start):
            return f"{words} {column[len(start) + 1 :]}".strip()
    return column.capitalize()


def scale_digits(sd: float) -> int:
    """The decimals that give a scale's SD three digits or four."""
    return min(max(3 - math.floor(math.log10(2 * sd)), 0), 6) if sd > 0 else 3


def cell(row: Mapping[Any, Any], key: str, digits: int) -> str:
    """A value with its error. ``digits`` are the decimals of whatever is on a scale."""
    value, error = row.get(key, math.nan), row.get(f"{key}_error", math.nan)
    if isinstance(value, str):
        return title_of(value) if key in ("score", "classification") else value
    if pd.isna(value):
        return ""
    if key in _SHARES:
        text, margin = figures.percentage(value), _margin(100 * error, 1)
    elif isinstance(value, int) and key not in _ON_SCALE:
        text, margin = f"{value:,}", _margin(error, 0)
    else:
        places = digits if key in _ON_SCALE else _DIGITS.get(key, 3)
        text, margin = f"{value:{'+' * (key == 'bias')}z.{places}f}", _margin(error, places)
        if key in ("lowest", "highest") and value % 1 == 0:
            text = f"{value:z.0f}"
    text += f" ±\u00a0{margin}" if float(margin) > 0 else ""
    return Missed(text) if key == "met" and value < 1 else text


def _margin(error: float, places: int) -> str:
    """With up to two more decimals than its figure, so that it does not read as none."""
    places += sum(error < 0.5 * 10.0 ** -(places + more) for more in (0, 1))
    return f"{error:.{places}f}"


class Shown:
    """Makes a page's tables from a report's: those for everyone, or those by subgroup."""

    def __init__(self, tables: Mapping[str, pd.DataFrame], by: str | None, digits: int) -> None:
        self._tables, self._by, self._digits = tables, by, digits

    def rows(self, name: str, query: str = "") -> pd.DataFrame:
        table = self._tables.get(self._file(name), pd.DataFrame())
        return table.query(query) if query and len(table) else table

    def listed(
        self, caption: str, name: str, labels: str, keys: str, query: str = "", digits: int = -1
    ) -> list[Table]:
        """The rows of the table ``name`` that match a pandas ``query``; no table if none does.

        ``labels`` and ``keys`` are names of columns, set apart by spaces: those that say what a
        row is about, and its figures. A figure with no value is left out. ``digits`` replace the
        decimals of the reporting scale.
        """
        table = self.rows(name, query)
        shown = [key for key in keys.split() if key in table and table[key].notna().any()]
        digits = self._digits if digits < 0 else digits
        texts = self._labels(table, labels)
        rows = [[cell(row, k, digits) for k in texts + shown] for row in table.to_dict("records")]
        return self._table(
            caption, name, texts, list(map(self._heading, shown)), rows * bool(shown)
        )

    def crossed(
        self,
        caption: str,
        name: str,
        labels: str,
        across: str,
        key: str,
        query: str = "",
        digits: int = -1,
    ) -> list[Table]:
        """As `listed`, but of the one figure ``key``, in a column for each value of ``across``."""
        if key not in (table := self.rows(name, query)):
            return []
        texts, values = self._labels(table, labels), table[across].unique().tolist()
        values = sorted(values) if across == "decile" else values
        cells: dict[tuple[str, ...], dict[object, str]] = {}
        for row in table.to_dict("records"):
            own = cells.setdefault(tuple(cell(row, k, 0) for k in texts), {})
            own[row[across]] = cell(row, key, self._digits if digits < 0 else digits)
        rows = [[*start, *(own.get(v, "") for v in values)] for start, own in cells.items()]
        return self._table(caption, name, texts, list(map(str, values)), rows)

    def _file(self, name: str) -> str:
        return name if self._by is None else f"{name}{BY_GROUP}"

    def _labels(self, table: pd.DataFrame, labels: str) -> list[str]:
        """The columns that head each row; those in brackets only if they tell rows apart."""
        return ["group"] * (self._by is not None) + [
            key
            for word in labels.split()
            if (key := word.strip("[]")) in table and (key == word or table[key].nunique() > 1)
        ]

    def _heading(self, key: str) -> str:
        return (
            str(self._by)
            if key == "group"
            else HEADINGS.get(key, key.replace("_", " ").capitalize())
        )

    def _table(
        self, caption: str, name: str, texts: list[str], headings: list[str], rows: list[list[str]]
    ) -> list[Table]:
        caption += f" ({self._file(name)}.csv"
        caption += (
            f", the first {MOST_ROWS} of {len(rows):,} rows)" if len(rows) > MOST_ROWS else ")"
        )
        headings = [*map(self._heading, texts), *headings]
        return [Table(headings, rows[:MOST_ROWS], len(texts), caption=caption)] if rows else []
