"""Lazy predictions, a block at a time."""

import copy
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._blocks import whole_rows


def predict(model: Any, X: Any) -> da.Array:
    """Return `model.predict(X)` as a Dask array. Nothing is computed yet.

    Parameters
    ----------
    model : fitted classifier or pipeline
    X : dask.array.Array of shape (n_samples, n_features)

    Returns
    -------
    dask.array.Array of shape (n_samples,) or (n_samples, n_outputs)
    """
    check_is_fitted(model)
    classes = model.classes_
    if isinstance(classes, list):
        return _lazily(
            model, X, "predict", None, np.empty((0, len(classes)), np.result_type(*classes))
        )
    return _lazily(model, X, "predict", None, classes[:0])


def predict_proba(model: Any, X: Any) -> da.Array | list[da.Array]:
    """Return `model.predict_proba(X)` as a Dask array. Nothing is computed yet.

    Parameters
    ----------
    model : fitted classifier or pipeline that has `predict_proba`
    X : dask.array.Array of shape (n_samples, n_features)

    Returns
    -------
    dask.array.Array of shape (n_samples, n_classes), or a list of them for several outputs
    """
    check_is_fitted(model)
    model.predict_proba  # noqa: B018  (a model without one must raise now, not on the workers)
    if isinstance(model.classes_, list):
        return [
            _lazily(model, X, "predict_proba", output, np.empty((0, len(classes))))
            for output, classes in enumerate(model.classes_)
        ]
    return _lazily(model, X, "predict_proba", None, np.empty((0, len(model.classes_))))


def _lazily(model: Any, X: Any, method: str, output: int | None, empty: np.ndarray) -> da.Array:
    X = whole_rows(X)
    if X.shape[1] != getattr(model, "n_features_in_", X.shape[1]):
        raise ValueError(f"X has {X.shape[1]} features, but the model has {model.n_features_in_}.")
    # One task holds the model, so it travels to each worker once. Later refits cannot reach it.
    frozen = dask.delayed(copy.deepcopy(model), traverse=False)
    return X.map_blocks(
        partial(_on_block, method, output, empty),
        frozen,
        meta=empty,
        chunks=(X.chunks[0], *((size,) for size in empty.shape[1:])),
        drop_axis=[1] * (empty.ndim == 1),
    )


def _on_block(method: str, output: int | None, empty: np.ndarray, X: Any, model: Any) -> Any:
    if not X.shape[0]:
        return empty
    result = getattr(model, method)(X)
    return result if output is None else result[output]
