"""What is known of one examinee between two items."""

from typing import NamedTuple

from shadowcat.irt.estimators import Estimate
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.prior import Prior


class Standing(NamedTuple):
    """What is known of one examinee's ability between two items.

    Attributes
    ----------
    responses
        The scored items so far, in order, and their scores.
    prior
        The examinee's prior.
    path
        The starting estimate, then the estimate after each response.
    """

    responses: Responses
    prior: Prior
    path: tuple[Estimate, ...]

    @property
    def estimate(self) -> Estimate:
        """The current estimate, which is the last of the path."""
        return self.path[-1]
