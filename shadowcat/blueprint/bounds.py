"""A rule's lower and upper bounds, as stated and in words."""

import math
from fractions import Fraction

from shadowcat.errors import InputError

# A number, a share of the test's length such as "25%", or nothing.
Bound = float | str | None
Limit = float | Fraction


def limits(lower: Bound, upper: Bound, *, shares: bool = False) -> tuple[Limit, Limit]:
    """Check a pair of bounds, and return them as numbers or shares, infinite where absent."""
    if lower is None and upper is None:
        raise InputError("the rule has no bound; give a lower one, an upper one or both")
    low = _limit(lower, -math.inf, shares)
    high = _limit(upper, math.inf, shares)
    comparable = isinstance(low, Fraction) == isinstance(high, Fraction)
    if (comparable and low > high) or low == math.inf or high == -math.inf:
        raise InputError(f"the lower bound {_word(low)} is above the upper bound {_word(high)}")
    return low, high


def _limit(bound: Bound, absent: float, shares: bool) -> Limit:
    if bound is None:
        return absent
    if not isinstance(bound, str):
        if math.isnan(bound):
            raise InputError("a bound is NaN; leave it out for a one-sided rule")
        return float(bound)
    if not bound.endswith("%"):
        raise InputError(f"the bound {bound!r} is not a number")
    if not shares:
        raise InputError(f"the bound {bound} is a share, which only a count of items can have")
    try:
        percent = float(bound[:-1])
    except ValueError:
        percent = math.nan
    if not 0 <= percent <= 100:
        raise InputError(f"the bound {bound} is not between 0% and 100%")
    return Fraction(str(percent)) / 100


def phrase(lower: Limit, upper: Limit) -> str:
    """A pair of bounds in words, such as "at least 2" or "20% to 30%"."""
    if upper == math.inf:
        return f"at least {_word(lower)}"
    if lower == -math.inf:
        return f"at most {_word(upper)}"
    if _word(lower) == _word(upper):
        return _word(lower) if isinstance(lower, Fraction) else f"exactly {_word(lower)}"
    return f"{_word(lower)} to {_word(upper)}"


def _word(limit: Limit) -> str:
    return f"{float(limit * 100):g}%" if isinstance(limit, Fraction) else f"{limit:.13g}"
