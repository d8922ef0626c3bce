"""Unit conversions."""

import math

BITS_PER_NAT = 1 / math.log(2)


def watts(dbm: float) -> float:
    """Convert dBm to watts.

    >>> watts(30)
    1.0
    """
    return 10 ** (dbm / 10 - 3)
