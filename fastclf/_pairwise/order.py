"""The order in which rows are visited."""

import numpy as np

from .._typing import Codes


def scattered(members: Codes) -> Codes:
    """Return the rows in an order unrelated to their own, so that sorted data is not special."""
    n = len(members)
    if n < 2:
        return members
    stride = int(n * 0.6180339887) | 1
    while np.gcd(stride, n) > 1:
        stride += 2
    return members[np.arange(0, n * stride, stride) % n]
