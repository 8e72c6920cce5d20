"""Unscored items that are tried out during a test: outside its length, quotas and order."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Total
from shadowcat.blueprint.rules import Exclude
from shadowcat.delivery.settings import FieldTestSettings
from shadowcat.errors import InputError
from shadowcat_solvers.compiled import Bools, Ints

SET_APART = "field_test"  # The id of the rule that keeps these items out of the scored test.


class Enmity:
    """Who is whose enemy, by the hard rules on items."""

    def __init__(self, blueprint: Blueprint) -> None:
        sets = [
            c.members
            for c in blueprint.constraints
            if isinstance(c, Total)
            and c.allows_only == 1
            and c.rule.of == "items"
            and not c.rule.soft
        ]
        members = np.concatenate([np.empty(0, np.int64), *sets])
        entries = np.ones(len(members)), members, np.cumsum([0, *map(len, sets)])
        self._sets = sparse.csr_array(entries, shape=(len(sets), len(blueprint.bank)))

    def of(self, items: Ints | list[int]) -> Bools:
        """The enemies of any of these items."""
        chosen = np.bincount(np.asarray(items, np.int64), minlength=self._sets.shape[1]) > 0
        return np.asarray(((self._sets @ chosen) @ self._sets > 0) & ~chosen)


class Trials(NamedTuple):
    """One examinee's share of the field test."""

    positions: tuple[int, ...]  # Still to be filled, among all the items presented.
    turn: int  # Where this examinee's items begin in the rotation.


class FieldTest:
    def __init__(self, blueprint: Blueprint, stated: FieldTestSettings) -> None:
        self._passage, self._count = blueprint.bank.passage, stated.count
        usable = ~blueprint.bank.attributes.scored
        for c in blueprint.constraints:
            if isinstance(c.rule, Exclude) and c.rule.id != SET_APART:
                members = self._passage if c.rule.of == "passages" else np.arange(len(usable))
                usable &= ~np.isin(members, c.members)
        if (count := int(usable.sum())) < stated.count:
            raise InputError(f"count is {stated.count}, but where matches {count} item(s)")
        # Shuffled once, so that neighbours in the file are not always tried together.
        items = np.random.default_rng(0).permutation(np.flatnonzero(usable))
        self._inside, self._alone = (
            items[self._passage[items] >= 0],
            items[self._passage[items] < 0],
        )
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
        """The stand-alone items whose turn it is."""
        return np.asarray(np.roll(self._alone, -trials.turn)[: self._count])

    def pick(self, trials: Trials, open_: Bools, before: int, after: int) -> int | None:
        """The first open item that fits between items of these two passages; -1 means none."""
        # A passage's own items come first, since they have so few chances.
        items = np.append(np.roll(self._inside, -trials.turn), np.roll(self._alone, -trials.turn))
        own = self._passage[items]
        fits = open_[items] & np.where(own >= 0, own == before, before < 0 or before != after)
        return int(items[fits.argmax()]) if fits.any() else None
