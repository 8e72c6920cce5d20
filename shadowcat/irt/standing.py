"""What is known of one examinee between two items."""

from typing import NamedTuple

from shadowcat.irt.estimators import Estimate
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.prior import Prior


class Standing(NamedTuple):
    responses: Responses
    prior: Prior
    path: tuple[Estimate, ...]  # The start, then the estimate after each response.

    @property
    def estimate(self) -> Estimate:
        return self.path[-1]
