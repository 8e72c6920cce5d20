"""A design's [timing] section, built; and the time that one examinee has taken."""

from typing import NamedTuple

import numpy as np

from shadowcat.bank.bank import Bank
from shadowcat.delivery.field_test import Slots
from shadowcat.delivery.streams import TIMES, stream
from shadowcat.errors import InputError, warn
from shadowcat.irt.response_times import TimeLeft, TimeModel
from shadowcat.settings import TimingSettings
from shadowcat_solvers.compiled import Floats

OUT_OF_TIME = "time"  # The stop reason.


class TimeUsed(NamedTuple):
    """The time that one examinee has taken. It is a value.

    Attributes
    ----------
    seconds
        Each item whose response came in time, with the seconds that it took.
    total, residuals
        The sum of those seconds, and of their residuals under the model.
    pressed
        Whether the time left is a part of each choice, as it is once a choice has not fitted.
    unreached
        Once the time is over, how many items were scored 0 for that; until then, None.
    """

    seconds: tuple[tuple[int, float], ...] = ()
    total: float = 0.0
    residuals: float = 0.0
    pressed: bool = False
    unreached: int | None = None


class Timing:
    """The model of response times, the limit, and what is done about it.

    Attributes
    ----------
    model
        The items' expected times, and how they vary.
    limit
        In seconds; infinite if there is none.
    adapts, unreached
        Whether tests are planned to fit the limit, and what becomes of unreached items.
    by_segment
        The mean expected time of each segment's items.
    """

    def __init__(self, bank: Bank, stated: TimingSettings) -> None:
        column, scored = bank.attributes[stated.expected], bank.attributes.scored
        expected = column.quantities(scored | ~column.missing)
        for item in np.flatnonzero(expected <= 0).tolist():
            cause = f"is {column.text[item]}, but an expected time is above 0"
            raise InputError(f"{column.name} {cause} ({column.place(item)})")
        # A new item has not been timed yet.
        expected = np.where(np.isnan(expected), expected[scored].mean(), expected)
        quick = float(np.quantile(expected[scored], 0.25))
        self.model = TimeModel(expected, stated.speed_sd, stated.noise_sd, quick)
        self.limit = stated.limit or np.inf
        self.adapts = stated.adapt and stated.limit is not None
        self.unreached, segments = stated.unreached, bank.attributes.segments.values()
        self.by_segment = np.array([expected[inside & scored].mean() for inside in segments])
        self._of_field_test = 0.0 if scored.all() else float(expected[~scored].mean())

    def warn_if_too_short(self, length: int) -> None:
        """Of a limit that even the quickest items of so short a test would pass."""
        if (least := np.sort(self.model.expected)[:length].sum()) > self.limit:
            warn(
                f"timing.limit is {self.limit:g} seconds, but the {length} quickest items are "
                f"expected to take {least:g}"
            )

    def drawn(self, seed: int, number: int) -> Floats:
        """The time that the simulated examinee with this number would take over each item."""
        return self.model.drawn(stream(seed, TIMES, number))

    def after(self, clock: TimeUsed, item: int, seconds: float) -> TimeUsed:
        earlier, total, residuals, pressed, _ = clock
        residuals += self.model.residual(item, seconds)
        return TimeUsed((*earlier, (item, seconds)), total + seconds, residuals, pressed)

    def left(self, clock: TimeUsed, slots: Slots | None = None, ahead: int = 0) -> TimeLeft:
        """For an examinee who has these field-test slots, and at most so many items, ``ahead``."""
        seconds, reserved = self.limit - clock.total, 0.0
        if slots:
            reserved = self._of_field_test * sum(len(own.positions) for own in slots)
        return self.model.left(seconds, clock.residuals, len(clock.seconds), reserved, ahead)
