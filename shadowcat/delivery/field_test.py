"""Unscored items that are tried out during a test: outside its length, quotas and order."""

import math
from typing import NamedTuple

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Exclude
from shadowcat.errors import InputError
from shadowcat.exposure.offer import Steering
from shadowcat.irt.standing import Standing
from shadowcat.sequence.sequence import Sequence
from shadowcat.settings import FieldTestSettings
from shadowcat_solvers.compiled import Bools, Floats

SET_APART = "field_test"  # The id of the rule that keeps these items out of the scored test.
# Of every 5 turns of an embedded item, 2 steer the examinee to its passage. That is enough to try
# each at over a third of the mean rate, and leaves most tests as they would have been.
_TURNS, _STEERED = 5, 2


class FieldTestSlots(NamedTuple):
    """One examinee's places for field-test items."""

    positions: tuple[int, ...]  # Still to be filled, among all the items presented.
    turn: int  # Where this examinee's items begin in the rotation.


class FieldTest:
    """Deals field-test items to examinees in rotation, and says when each is due.

    An item is *embedded* if its passage has scored items too, since it can come only with those.
    """

    def __init__(self, blueprint: Blueprint, stated: FieldTestSettings) -> None:
        bank = blueprint.bank
        self._passage, self._count = passage, _ = bank.passage, stated.count
        usable = ~bank.attributes.scored
        for c in blueprint.constraints:
            if isinstance(c.rule, Exclude) and c.rule.id != SET_APART:
                members = passage if c.rule.of == "passages" else np.arange(len(usable))
                usable &= ~np.isin(members, c.members)
        if (count := int(usable.sum())) < stated.count:
            raise InputError(f"count is {stated.count}, but where matches {count} item(s)")
        self._embedded = (passage >= 0) & np.isin(passage, passage[bank.attributes.scored])
        self._passages = set(passage[usable].tolist()) - {-1}
        # Shuffled once, so that neighbours in the file are not always tried together; but a
        # passage that is new as a whole stays in one piece.
        lots = np.random.default_rng(0).random(len(bank) + bank.passage_count)
        lots = np.where(
            self._embedded | (passage < 0), lots[: len(bank)], lots[len(bank) + passage]
        )
        items = np.argsort(lots, kind="stable")
        self._rotation = items[usable[items]]
        end = blueprint.lengths[-1] + stated.count
        self._first, last = stated.positions or (1, blueprint.lengths.start + stated.count)
        if not self._first + stated.count - 1 <= last <= end:
            raise InputError(
                f"positions must span {stated.count} or more of the positions 1 to {end}"
            )
        self._stretches = np.array_split(np.arange(self._first, last + 1), stated.count)

    def deal(self, number: int, rng: np.random.Generator) -> FieldTestSlots:
        """The slots of the examinee with this number, each at a random place in its stretch."""
        positions = tuple(int(rng.choice(stretch)) for stretch in self._stretches)
        # Each round of turns is shuffled, or regular no-shows would take the same ones.
        turns = len(self._rotation) // math.gcd(len(self._rotation), self._count)
        round_, place = divmod(number, turns)
        turn = round_ * turns + int(np.random.default_rng(round_).permutation(turns)[place])
        return FieldTestSlots(positions, turn * self._count)

    def own_items(self, slots: FieldTestSlots) -> list[int]:
        """The items that these slots are kept for. Any other slot takes what comes its way."""
        laps, places = np.divmod(slots.turn + np.arange(self._count), len(self._rotation))
        items = self._rotation[places]
        return list(map(int, items[~self._embedded[items] | ((laps + places) % _TURNS < _STEERED)]))

    def steered(self, steering: Steering, slots: FieldTestSlots, sequence: Sequence) -> Steering:
        """With the passages of the examinee's own embedded items preferred, until they are seen."""
        if not (slots.positions and self._passages):
            return steering
        shown = sequence.presented()
        wanted = {self._passage[item] for item in self.own_items(slots) if self._embedded[item]}
        wanted.difference_update(self._passage[shown])
        if not wanted or len(shown) + 2 < self._first:
            return steering
        return _Preferring(steering, np.isin(self._passage, list(wanted)))

    def may_be_due(self, slots: FieldTestSlots, sequence: Sequence) -> bool:
        """Whether a slot's position or a field-test item's passage has been reached."""
        shown = len(sequence.given) + len(sequence.unscored)
        return bool(slots.positions) and (
            slots.positions[0] <= shown + 1 or sequence.passage in self._passages
        )

    def next_item(
        self, slots: FieldTestSlots, sequence: Sequence, open_: Bools, coming: list[int]
    ) -> int | None:
        """One of the ``open_`` items, if it is due before the scored items that are ``coming``."""
        passage, position = self._passage, len(sequence.given) + len(sequence.unscored) + 1
        fits = open_ & sequence.interposable(coming[0] if coming else None)
        fits &= (passage == sequence.passage) | ~self._embedded
        own = [item for item in self.own_items(slots) if open_[item]]
        # An embedded item keeps its slot only while its passage can still come.
        own = [
            item
            for item, left in zip(own, sequence.has_left(passage[own]), strict=True)
            if sequence.stays_for(item) or not self._embedded[item] or (coming and not left)
        ]
        candidates = own
        if len(own) < len(slots.positions):
            others = np.roll(self._rotation, -slots.turn)
            candidates = own + others[np.argsort(~self._embedded[others], kind="stable")].tolist()
        if (item := next((item for item in candidates if fits[item]), None)) is None:
            return None
        leaving = not coming or passage[coming[0]] != passage[item]
        last_chance = item in own and leaving and position >= self._first
        goes_on = sequence.stays_for(item) and (last_chance or not self._embedded[item])
        return item if goes_on or slots.positions[0] <= position else None


class _Preferring(Steering):
    """Another steering, under which some items gain more than any other."""

    def __init__(self, steering: Steering, items: Bools) -> None:
        self._steering, self._items, self.breadth = steering, items, steering.breadth

    def adjust(self, gains: Floats, standing: Standing) -> Floats:
        gains = self._steering.adjust(gains, standing)
        return np.asarray(gains + gains.max() * self._items)

    def pick(self, count: int, standing: Standing) -> int:
        return self._steering.pick(count, standing)
