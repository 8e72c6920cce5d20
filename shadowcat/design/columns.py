"""Which attributes a design reads. An item writer must be told them, and results keep them."""

from typing import NamedTuple

from shadowcat.attributes import Attributes, column_key
from shadowcat.bank.bank import Bank
from shadowcat.blueprint.base import Level, Rule
from shadowcat.blueprint.grammar import parse
from shadowcat.blueprint.rules import AllOrNone, Count, Enemies, PerPassage
from shadowcat.errors import prefixed
from shadowcat.settings import Settings

IDS = ("ID", "STID")


class ReadColumns(NamedTuple):
    """The columns of one table that a design reads, by `column_key` and in the table's order.

    Attributes
    ----------
    keys
        All of them, but for ids and lists of enemies.
    quantities
        Those that are summed, averaged or sorted.
    sets
        Those whose values only name sets of enemies, or all-or-none sets.
    balanced
        Those by which the design balances content or reports subscores.
    by_id
        Whether the ids themselves are read.
    """

    keys: list[str]
    quantities: list[str]
    sets: list[str]
    balanced: list[str]
    by_id: bool


def named_in(where: object, table: Attributes) -> list[str]:
    """The keys of the table's columns that a condition names."""
    if not isinstance(where, str):
        return []
    names = (str(node.children[0]).strip("`") for node in parse(where).find_data("name"))
    return list(dict.fromkeys(column_key(name) for name in names if name in table))


def read_columns(bank: Bank, rules: tuple[Rule, ...], stated: Settings, of: Level) -> ReadColumns:
    table = bank.attributes if of == "items" else bank.passages
    plain: list[str] = []
    quantities: list[object] = [] if of == "items" else ["LB", "UB"]
    sets: list[str] = []
    balanced: list[object] = []
    for rule in (rule for rule in rules if rule.of == of):
        with prefixed(f"{rule.place}: "):
            plain += named_in(getattr(rule, "where", None), table)
        quantities.append(getattr(rule, "column", None))
        quantities += [rule.min, rule.max] if isinstance(rule, PerPassage) else []
        if by := getattr(rule, "by", None):
            (sets if _names_sets(rule) else plain).append(column_key(by))
    if of == "items":
        balanced = [stated.selection.attribute, stated.reporting and stated.reporting.subscores]
        quantities.append(stated.timing and stated.timing.expected)
        for where in (
            *(segment.where for segment in stated.segments or ()),
            stated.field_test and stated.field_test.where,
            stated.forms and stated.forms.anchors,
        ):
            plain += named_in(where, table)
    summed, shared = (
        {column_key(name) for name in names if isinstance(name, str)}
        for names in (quantities, balanced)
    )
    others = {*plain, *summed, *shared}
    keys = [key for key in table.columns if key in {*others, *sets} and key not in IDS]
    return ReadColumns(
        keys,
        [key for key in keys if key in summed],
        [key for key in keys if key not in others],
        [key for key in keys if key in shared],
        ("ID" if of == "items" else "STID") in others,
    )


def _names_sets(rule: Rule) -> bool:
    at_most_one = isinstance(rule, Count) and rule.max == 1 and not rule.min
    return at_most_one or isinstance(rule, Enemies | AllOrNone)
