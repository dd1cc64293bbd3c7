"""Parts large columns that nearly repeat one another, such as a start time and an end time.

Without centring, what tells them apart is lost to rounding in a Hessian. An L2 penalty is the same
along any orthogonal axes, so the problem can be solved along axes that keep it.
"""

import numpy as np
from scipy import sparse

from .._typing import Matrix
from .._validation import as_float64, check_matrix

_SAMPLE = 256
_LARGE = 1e4
_NEARLY_DEPENDENT = 1e-6


def parting_rotation(X: Matrix) -> sparse.csr_array | None:
    """Return an orthogonal R that makes X @ R well conditioned, or None if X needs none."""
    sample = X[:: max(1, X.shape[0] // _SAMPLE)]
    if isinstance(sample, np.ndarray):
        columns = np.flatnonzero((np.abs(sample) > _LARGE).any(axis=0))
    else:
        columns = np.unique(sample.indices[np.abs(sample.data) > _LARGE])
    if not 2 <= len(columns) <= min(sample.shape[0], _SAMPLE):
        return None
    block = as_float64(sample[:, columns])
    if not np.isfinite(block).all():
        return None
    spread = np.linalg.svd(block / np.abs(block).max(axis=0), compute_uv=False)
    if spread[-1] > _NEARLY_DEPENDENT * spread[0]:
        return None
    rotation = sparse.eye_array(X.shape[1], format="lil")
    rotation[np.ix_(columns, columns)] = np.linalg.svd(block, full_matrices=False).Vh.T
    return rotation.tocsr()


def rotated(X: Matrix, rotation: sparse.csr_array | None) -> Matrix:
    return X if rotation is None else check_matrix(X @ rotation, "later")
