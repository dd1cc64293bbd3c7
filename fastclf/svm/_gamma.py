"""The kernel widths that have names."""

import numpy as np

from .._ext.simd.class_totals import moments
from .._pairwise.function import stays_sparse, to_dense
from .._typing import Matrix
from .._validation import stored_values, without_repeats


def resolve_gamma(gamma: float | str, X: Matrix) -> float | str:
    if gamma == "auto":
        return 1 / X.shape[1]
    if gamma != "scale":
        return gamma
    with np.errstate(over="ignore", invalid="ignore"):
        variance = _variance(X)
    if not variance < np.inf:
        raise ValueError("The variance of X is not finite: it overflows. Rescale the columns.")
    return 1 / (X.shape[1] * variance) if variance > 1e-300 else 1.0


def _variance(X: Matrix) -> float:
    """Return the variance of all X's cells together, without a temporary of X's size."""
    cells = X.shape[0] * X.shape[1]
    if stays_sparse(X):
        values = stored_values(without_repeats(X))
        mean = values.sum() / cells
        return float((((values - mean) ** 2).sum() + (cells - len(values)) * mean**2) / cells)
    X = X if isinstance(X, np.ndarray) else to_dense(X)  # as the kernel will, for the same digits
    rows, means, squares = moments(X, np.zeros(len(X), np.int32), None, 1)
    rows, means = rows[:, :, None], means - means.flat[0]
    mean = (rows * means).sum() / cells
    return float((squares + rows * (means - mean) ** 2).sum() / cells)
