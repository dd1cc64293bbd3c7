"""A Dask data set as matching blocks of whole rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._targets import check_weights, encode_labels
from .._typing import Array, Floats

_FAN_IN = 8


def whole_rows(X: Any) -> da.Array:
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise TypeError(
            f"X must be a 2-D Dask array, not {type(X).__name__}. For a Dask data frame, use "
            "X.to_dask_array(lengths=True)."
        )
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def combine(parts: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Compute delayed parts and merge them on the workers, always in the same order."""
    while len(parts) > 1:
        groups = (parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN))
        parts = [dask.delayed(reduce)(merge, list(group)) for group in groups]
    return parts[0].compute()


@dataclass
class Blocks:
    """`parts` has a delayed (X, y, weights) for each block. `totals` is each class's weight."""

    parts: list[Any]
    shape: tuple[int, int]
    dtype: np.dtype
    classes: Array
    totals: Floats


def split(X: Any, y: Any, sample_weight: Any) -> Blocks:
    X = _sized(whole_rows(X))
    if 0 in X.shape:
        raise ValueError(f"X has shape {X.shape}, but at least one row and column are required.")
    sizes = X.chunks[0]
    columns = [_aligned(y, "y", sizes), [None] * len(sizes)]
    if sample_weight is not None:
        columns[1] = _aligned(sample_weight, "sample_weight", sizes)
    filled = [at for at, size in enumerate(sizes) if size]
    census = combine([dask.delayed(_census)(*(c[at] for c in columns)) for at in filled], _merge)
    if not census[1].any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    rows = X.to_delayed()[:, 0]
    parts = [dask.delayed(tuple)([rows[at], *(c[at] for c in columns)]) for at in filled]
    return Blocks(parts, X.shape, X.dtype, *census)


def _sized(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _aligned(values: Any, name: str, sizes: tuple[int, ...]) -> list[Any]:
    values = _sized(da.asarray(values))
    if values.shape != (sum(sizes),):
        raise ValueError(f"{name} must have shape {(sum(sizes),)}, as X does, not {values.shape}.")
    return list(values.rechunk((sizes,)).to_delayed())


def _census(y: Array, weights: Any) -> tuple[Array, Floats]:
    classes, labels = encode_labels(y)
    return classes, np.bincount(labels, check_weights(weights, len(y), True)).astype(np.float64)


def _merge(first: tuple[Array, Floats], second: tuple[Array, Floats]) -> tuple[Array, Floats]:
    classes, labels = encode_labels(np.concatenate([first[0], second[0]]))
    return classes, np.bincount(labels, np.concatenate([first[1], second[1]]))
