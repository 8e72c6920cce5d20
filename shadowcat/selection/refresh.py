"""When the shadow test is solved again. In between, items come from the last one."""

from collections.abc import Sequence

import numpy as np

from shadowcat.errors import InputError
from shadowcat.irt.standing import Standing

_WORDS = ("always", "never", "change", "passages")


class Refresh:
    """A refresh policy: when the shadow test is solved again.

    Parameters
    ----------
    when
        ``"always"``, ``"never"``, ``"change"`` or ``"passages"``; every so many items; or a list of
        positions.
    change
        How far the estimate must have moved since the last solve, if that is a condition too.
    stages
        Whether the items between two solves are handed out together.
    """

    def __init__(self, when: str | int | Sequence[int], change: float | None, stages: bool) -> None:
        if isinstance(when, str) and when not in _WORDS:
            raise InputError(
                f"refresh cannot be {when!r}; it is {', '.join(_WORDS)}, a number of items, or a "
                "list of positions"
            )
        if stages and (isinstance(when, str) or change is not None):
            raise InputError("stages need refresh to be a number of items or a list of positions")
        self.when, self.stages = when, stages
        self._change = change

    def scheduled(self, given: int) -> bool:
        """Whether position alone calls for a solve after this many items."""
        if isinstance(self.when, str):
            return self.when != "never"
        return given % self.when == 0 if isinstance(self.when, int) else given + 1 in self.when

    def last_scheduled(self, given: int) -> int:
        """How many items had been given at the latest solve that position alone calls for."""
        return next(n for n in range(given, -1, -1) if n == 0 or self.scheduled(n))

    def due(self, standing: Standing, solved_at: int, in_passage: bool) -> bool:
        """Whether to solve now, where the last solve came after ``solved_at`` items."""
        if not self.scheduled(len(standing.responses.items)) or (
            in_passage and self.when == "passages"
        ):
            return False
        # Since the last solve and not the last item, or a slow drift would never count.
        moved = standing.estimate.theta - standing.path[solved_at].theta
        if self._change is None and self.when != "change":
            return True
        return bool(np.linalg.norm(moved) > (self._change or 0.1 * standing.prior.sd.mean()))
