"""Checks of X. Everything below the estimators trusts what these functions return.

scikit-learn's `validate_data` costs over 100 µs, so arrays, CSR matrices and frames of plain
numbers take a short path. Whatever fails that path goes to `validate_data`, which converts it or
words the error.
"""

from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from ._ext.simd.inspection import column_medians, extremes, has_repeats, sparse_structure
from ._ext.simd.rows import DTYPES, dense_copy
from ._parallel import parallel_map, thread_count
from ._typing import Floats, Matrix, MatrixLike

#: "later" is for kernels that notice NaN and infinity as they go, and then call `check_finite`.
Finite = Literal["now", "later", "allow-nan"]

MOST_ROWS = 2**31 - 1024  # kernels hold row and column numbers in 32 bits
_CONVERTIBLE = sorted(DTYPES, key=lambda dtype: dtype != np.float64)


def check_X(estimator: Any, X: MatrixLike, finite: Finite = "now") -> Matrix:
    """Return X in a form that kernels read, having checked it against the fitted estimator."""
    fitted = estimator.__dict__
    if "n_features_in_" not in fitted:
        check_is_fitted(estimator)
    if not (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in DTYPES
        and X.shape[1] == fitted.get("n_features_in_")
        and 0 < len(X) <= MOST_ROWS
        and "feature_names_in_" not in fitted
        and X.flags.aligned
    ):
        X = _convert(estimator, X, False, finite)
    if finite != "later":
        check_finite(estimator, X, allow_nan=finite == "allow-nan")
    return X


def check_training_X(estimator: Any, X: MatrixLike, finite: Finite = "now") -> Matrix:
    """Return X in a form that kernels read, and record its columns on the estimator."""
    X = _convert(estimator, X, True, finite)
    if finite != "later":
        check_finite(estimator, X, allow_nan=finite == "allow-nan")
    return X


def check_matrix(X: MatrixLike, finite: Finite = "now") -> Matrix:
    """Return X in a form that kernels read, for functions that have no estimator."""
    matrix, _ = _short_path(X)
    if matrix is None:
        matrix = _readable(check_array(X, "csr", dtype=_CONVERTIBLE, ensure_all_finite=False))
    if finite != "later":
        check_finite(None, matrix, allow_nan=finite == "allow-nan")
    return matrix


def check_finite(estimator: Any, X: Matrix, allow_nan: bool = False) -> None:
    values = stored_values(X)
    if values.dtype.kind == "f":
        low, high, has_nan = extremes(values)
        if low == -np.inf or high == np.inf or (has_nan and not allow_nan):
            name = None if estimator is None else type(estimator).__name__
            # The message must come even where scikit-learn is configured to assume finite data.
            assert_all_finite(values, allow_nan=allow_nan, estimator_name=name, input_name="X")
            raise ValueError("Input X contains NaN or infinity.")


def overflow_error(estimator: Any) -> ValueError:
    return ValueError(
        f"X holds values too large for {type(estimator).__name__}: the arithmetic overflows "
        "float64 and results are not finite. Rescale the columns."
    )


def stored_values(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.data[: X.indptr[-1]]


def without_repeats(X: Matrix) -> Matrix:
    """Return X with repeated sparse entries added up, as anything non-linear in X needs."""
    if isinstance(X, np.ndarray) or _check_compressed(X) or not has_repeats(X):
        return X
    return canonical(X)


def canonical(X: Matrix) -> Matrix:
    """Return X with sorted, distinct sparse indices."""
    if isinstance(X, np.ndarray) or _check_compressed(X):
        return X
    if X.format == "csc":
        return canonical(X.T).T
    n_parts = min(X.nnz // max(X.shape[1], 100_000), 2 * thread_count())
    if n_parts < 2:
        return _sorted_copy(X)
    edges = np.linspace(0, X.shape[0], n_parts + 1).astype(int)
    parts = parallel_map(lambda at: _sorted_copy(X[edges[at] : edges[at + 1]]), range(n_parts))
    return sparse.vstack(parts, "csr")


def _sorted_copy(X: Matrix) -> Matrix:
    # Converting there and back sorts in linear time.
    X = X.tocsc().tocsr() if max(X.shape) <= 4 * X.nnz else X.copy()
    X.has_canonical_format = X.has_sorted_indices = False
    X.sum_duplicates()
    return X


def as_float64(X: Matrix) -> Floats:
    """Return X as a dense C-ordered float64 array, which may be X itself."""
    if isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.c_contiguous:
        return X
    return dense_copy(X)


def typical_row(X: Matrix) -> Floats:
    """Return a point among the rows. Measured from it, a timestamp is an ordinary column."""
    sample = X[:: max(1, X.shape[0] // 15)][:15]
    if isinstance(sample, np.ndarray):
        return column_medians(sample)
    centre = np.zeros(X.shape[1])
    filled = np.flatnonzero(np.bincount(sample.indices) == sample.shape[0])
    centre[filled] = typical_row(sample[:, filled].toarray())
    return centre


def aligned(value: Any) -> Any:
    """Return a value with every array in it aligned. Arrays that came over a network may not be."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if type(value) in (list, tuple):
        return type(value)(map(aligned, value))
    if type(value) is dict:
        return {name: aligned(item) for name, item in value.items()}
    if sparse.issparse(value) and value.format in ("csr", "csc"):
        parts = value.data, value.indices, value.indptr
        if not all(part.flags.aligned for part in parts):
            return type(value)(aligned(parts), shape=value.shape)
    return value


def is_frame(X: MatrixLike) -> bool:
    return hasattr(type(X), "columns") and hasattr(X, "to_numpy")


def _convert(estimator: Any, X: MatrixLike, reset: bool, finite: Finite) -> Matrix:
    matrix, names = _short_path(X)
    if matrix is not None and not isinstance(matrix, np.ndarray) and not estimator._takes_sparse:
        matrix = None
    if matrix is not None:
        known = getattr(estimator, "feature_names_in_", None)
        if reset:
            estimator.n_features_in_ = matrix.shape[1]
            if names is not None:
                estimator.feature_names_in_ = np.array(names, dtype=object)
            elif known is not None:
                del estimator.feature_names_in_
            return matrix
        same_names = names == (None if known is None else known.tolist())
        if same_names and matrix.shape[1] == getattr(estimator, "n_features_in_", None):
            return matrix
    return _readable(
        validate_data(
            estimator,
            X,
            reset=reset,
            accept_sparse="csr" if estimator._takes_sparse else False,
            dtype=_CONVERTIBLE,
            ensure_all_finite=finite == "now",
        )
    )


def _short_path(X: MatrixLike) -> tuple[Matrix | None, list[str] | None]:
    """Return X's values and column names, or None for values that need the full treatment."""
    names = None
    if type(X) is not np.ndarray:
        if sparse.issparse(X):
            if X.ndim != 2 or 0 in X.shape:
                return None, None
            if X.format in ("csr", "csc"):
                _check_compressed(X)  # before SciPy converts it, and reads out of bounds
            return (_readable(X.tocsr()) if X.dtype.kind in "fiub" else None), None
        if not is_frame(X):
            return None, None
        columns = X.columns
        names = columns.tolist() if hasattr(columns, "tolist") else list(columns)
        if set(map(type, names)) != {str} or len(set(names)) < len(names):
            return None, None
        if len(X) > 100 and not all(map(_is_plain_number, set(X.dtypes))):
            return None, None  # `to_numpy` would make a Python object of every value
        X = X.to_numpy()
    if X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return _readable(X), names
    return None, None


def _is_plain_number(column_type: Any) -> bool:
    if hasattr(column_type, "is_numeric"):  # polars
        return bool(column_type.is_numeric())
    return isinstance(column_type, np.dtype) and column_type.kind in "fiu"


def _readable(X: Matrix) -> Matrix:
    if max(X.shape) > MOST_ROWS:
        raise ValueError(f"X has shape {X.shape}; the limit is {MOST_ROWS:,} rows or columns.")
    X = aligned(X)
    if not isinstance(X, np.ndarray):
        if X.dtype == np.float64:
            return X
        return type(X)((X.data.astype(np.float64), X.indices, X.indptr), shape=X.shape)
    if X.dtype not in DTYPES:
        return X.astype(np.int32 if np.can_cast(X.dtype, np.int32) else np.float64)
    return X


def _check_compressed(X: Any) -> bool:
    """Raise if a CSR or CSC matrix points outside itself; return whether it is canonical."""
    runs, width = X.shape if X.format == "csr" else X.shape[::-1]
    dtype = np.int32 if X.indptr.dtype == X.indices.dtype == np.int32 else np.int64
    indptr, indices = (np.require(a, dtype, ("C", "A")) for a in (X.indptr, X.indices))
    in_range, rising = sparse_structure(indptr, indices, width)
    if not in_range or len(indptr) != runs + 1 or len(X.data) < indptr[-1]:
        raise ValueError(f"The sparse matrix is malformed: its indices do not fit {X.shape}.")
    return rising
