"""Unscored items that are tried out during a test: outside its length, quotas and order."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Total
from shadowcat.blueprint.rules import Exclude
from shadowcat.delivery.settings import FieldTestSettings
from shadowcat.errors import InputError
from shadowcat.exposure.limits import columns_of
from shadowcat_solvers.compiled import Bools, Ints

SET_APART = "field_test"  # The id of the rule that keeps these items out of the scored test.


class Enmity:
    """Who is whose enemy, by the hard rules on items and on passages."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, bank = blueprint, blueprint.bank
        sets = [
            blueprint.columns(c)
            for c in blueprint.constraints
            if isinstance(c, Total) and c.allows_only == 1 and not c.rule.soft
        ]
        members = np.concatenate([np.empty(0, np.int64), *sets])
        entries = np.ones(len(members)), members, np.cumsum([0, *map(len, sets)])
        self._sets = sparse.csr_array(entries, shape=(len(sets), len(bank) + bank.passage_count))

    def of(self, items: Ints | list[int]) -> Bools:
        """The enemies of any of these items."""
        columns = columns_of(self._blueprint, np.asarray(items, np.int64))
        chosen = np.bincount(columns, minlength=self._sets.shape[1]) > 0
        hostile = ((self._sets @ chosen) @ self._sets > 0) & ~chosen
        return self._blueprint.bank.items_of(hostile)


class Trials(NamedTuple):
    """One examinee's share of the field test."""

    positions: tuple[int, ...]  # Still to be filled, among all the items presented.
    turn: int  # Where this examinee's items begin in the rotation.


class FieldTest:
    def __init__(self, blueprint: Blueprint, stated: FieldTestSettings) -> None:
        bank = blueprint.bank
        self._passage, self._count = bank.passage, stated.count
        usable = ~bank.attributes.scored
        self._new_passages = set(bank.passage[usable]) - {-1, *bank.passage[~usable]}
        for c in blueprint.constraints:
            if isinstance(c.rule, Exclude) and c.rule.id != SET_APART:
                members = self._passage if c.rule.of == "passages" else np.arange(len(usable))
                usable &= ~np.isin(members, c.members)
        if (count := int(usable.sum())) < stated.count:
            raise InputError(f"count is {stated.count}, but where matches {count} item(s)")
        # Items of a passage that has scored ones too can come only with those.
        passage = self._passage
        self._attached = (passage >= 0) & np.isin(passage, passage[bank.attributes.scored])
        # Shuffled once, so that neighbours in the file are not always tried together; but a
        # passage that is new as a whole stays in one piece.
        lots = np.random.default_rng(0).random(len(bank) + bank.passage_count)
        own_lot = self._attached | (passage < 0)
        lots = np.where(own_lot, lots[: len(bank)], lots[len(bank) + passage])
        items = np.argsort(lots, kind="stable")
        self._inside = items[(usable & self._attached)[items]]
        self._free = items[(usable & ~self._attached)[items]]
        end = blueprint.lengths[-1] + stated.count
        first, last = stated.positions or (1, blueprint.lengths.start + stated.count)
        if not first + stated.count - 1 <= last <= end:
            raise InputError(
                f"positions must span {stated.count} or more of the positions 1 to {end}"
            )
        self._stretches = np.array_split(np.arange(first, last + 1), stated.count)

    def deal(self, number: int, rng: np.random.Generator) -> Trials:
        """Examinees take the items in turn, each at a random place in its own stretch."""
        positions = tuple(int(rng.choice(stretch)) for stretch in self._stretches)
        return Trials(positions, number * self._count)

    def reserved(self, trials: Trials) -> Ints:
        """The items whose turn it is, of those that need no scored passage."""
        return np.asarray(np.roll(self._free, -trials.turn)[: self._count])

    def may_be_due(self, trials: Trials, seen: list[int]) -> bool:
        """By its position, or because a new passage has been begun."""
        return trials.positions[0] <= len(seen) + 1 or (
            bool(seen) and self._passage[seen[-1]] in self._new_passages
        )

    def pick(self, trials: Trials, open_: Bools, seen: list[int], after: int) -> int | None:
        """The first open item that can come before one of the passage ``after``; -1 means none."""
        # A scored passage's own items come first, since they have so few chances.
        items = np.append(np.roll(self._inside, -trials.turn), np.roll(self._free, -trials.turn))
        own = self._passage[items]
        before = self._passage[seen[-1]] if seen else -1
        between = before < 0 or before != after
        fresh = (own < 0) | ~(self._attached[items] | np.isin(own, self._passage[seen]))
        goes_on = (own == before) & (own >= 0)
        fits = open_[items] & (goes_on | (between & fresh))
        first = fits.argmax()
        due = trials.positions[0] <= len(seen) + 1 or goes_on[first]
        return int(items[first]) if fits[first] and due else None
