"""exp and log as plain arithmetic, good to about 1e-14.

A loop that calls the C library's cannot use the processor's vector instructions. With these it
runs several times as fast.
"""

import math

import numpy as np

from shadowcat_solvers.compiled import inlined

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2**52  # Adding it leaves the nearest whole number in a float's lowest bits.
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inlined
def exp(x: float) -> float:
    """The exponential function, for x within 700 of 0."""
    power = np.int32(np.float64(x * (1 / _LN2) + _ROUNDER).view(np.int64))
    r = x - power * _LN2
    r2 = r * r
    # Taylor's series, in groups that the processor can work on side by side.
    low = 1 + r + r2 * (1 / 2 + r * (1 / 6))
    middle = 1 / 24 + r * (1 / 120) + r2 * (1 / 720 + r * (1 / 5040))
    high = 1 / 40320 + r * (1 / 362880) + r2 * (1 / 3628800 + r * (1 / 39916800))
    series = low + r2 * r2 * (middle + r2 * r2 * high)
    return float(series * np.int64((np.int64(power) + 1023) << 52).view(np.float64))


@inlined
def log(x: float) -> float:
    """The natural logarithm, for x above 1e-307."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _ROOT_HALF) >> 52
    near_one = np.int64(bits - (power << 52)).view(np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    # The series is written out, since a loop here would keep the caller's from vectorising.
    r2 = ratio * ratio
    high = 1 / 9 + r2 * (1 / 11 + r2 * (1 / 13 + r2 * (1 / 15 + r2 * (1 / 17))))
    series = 1 + r2 * (1 / 3 + r2 * (1 / 5 + r2 * (1 / 7 + r2 * high)))
    return float(2 * ratio * series + np.int32(power) * _LN2)
