"""The control: the best item every time, whatever the rules say besides the length."""

import numpy as np

from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice, Setting
from shadowcat_solvers.compiled import Bools


class Unconstrained:
    def __init__(self, setting: Setting) -> None:
        self._criterion, self._shortest = setting.criterion, setting.blueprint.lengths.start

    def select(self, standing: Standing, pool: Bools | None, last: Choice | None) -> Choice | None:
        gains = self._criterion.gains(standing)
        gains = gains.copy() if pool is None else np.where(pool, gains, -np.inf)
        gains[standing.responses.items] = -np.inf
        item = int(gains.argmax())
        return Choice(item) if gains[item] > -np.inf else None

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        return len(standing.responses.items) >= self._shortest
