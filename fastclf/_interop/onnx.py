"""Export to ONNX, by way of the equivalent scikit-learn model."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._typing import MatrixLike
from .conversion import parts_of, to_sklearn
from .errors import InexpressibleError
from .trees import float32_below
from .twins import TWINS


def to_onnx(model: Any, X: MatrixLike, **options: Any) -> Any:
    """Return a fitted classifier or pipeline as an ONNX model. Needs the `onnx` extra.

    The graph's outputs are the labels, and the probabilities or scores as a matrix.

    Parameters
    ----------
    model : estimator
        A fitted fastclf classifier, or a pipeline that holds one.
    X : array-like of shape (n_samples, n_features)
        Some rows like those that the graph will be given. An array of numbers makes one float32
        input named "X", and a data frame an input for each column.
    **options
        Passed to `skl2onnx.to_onnx`, such as `target_opset`.

    Returns
    -------
    onnx.ModelProto

    Raises
    ------
    ValueError
        If scikit-learn or ONNX cannot express the model. The message says why.
    """
    import skl2onnx

    converted = final = to_sklearn(model)
    while isinstance(final, Pipeline):
        final = final[-1]
    if hasattr(X, "columns") and final is not converted:
        sample = X[:1]
    else:
        sample = np.asarray(X[:1].toarray() if hasattr(X, "toarray") else X[:1])
        sample = sample.astype(np.float32) if sample.dtype.kind in "fiub" else sample
    if "options" not in options and type(final) is not TWINS["LinearSVC"].theirs:
        options["options"] = {id(final): {"zipmap": False}}
    try:
        graph = skl2onnx.to_onnx(converted, sample, **options)
    except (NotImplementedError, RuntimeError, TypeError, ValueError) as error:
        raise InexpressibleError(f"skl2onnx cannot express this model: {error}") from error
    _route_missing_values(graph, converted)
    return graph


def _route_missing_values(graph: Any, model: Any) -> None:
    """skl2onnx sends NaN right at every split. Put back the way that each one learned."""
    trees = [
        part.tree_
        for part in parts_of(model, lambda part: "tree_" in getattr(part, "__dict__", ()))
    ]
    ways = {
        _signature(np.maximum(t.feature, 0), t.threshold * (t.feature >= 0)): t.missing_go_to_left
        for t in trees
    }
    for node in graph.graph.node:
        if node.op_type == "TreeEnsembleClassifier":
            fields = {attribute.name: attribute for attribute in node.attribute}
            starts = np.flatnonzero(np.diff(fields["nodes_treeids"].ints)) + 1
            features = np.split(fields["nodes_featureids"].ints, starts)
            thresholds = np.split(fields["nodes_values"].floats, starts)
            flags = [
                ways.get(_signature(*t), 0 * t[0]) for t in zip(features, thresholds, strict=True)
            ]
            fields["nodes_missing_value_tracks_true"].ints[:] = np.concatenate(flags).tolist()


def _signature(features: Any, thresholds: Any) -> bytes:
    # The graph does not say which tree is which. It holds the float32 at or under each threshold.
    return np.concatenate([features, float32_below(thresholds) + 0], dtype=np.float64).tobytes()
