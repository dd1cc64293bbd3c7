"""Between our stored trees and scikit-learn's `Tree`."""

from typing import Any

import numpy as np
from sklearn.tree._tree import NODE_DTYPE, Tree

from .._ext.tree_nodes import preorder
from ..tree import _storage
from .errors import InexpressibleError


def to_sklearn_tree(model: Any) -> Tree:
    nodes, counts = model._nodes, model._class_counts()
    if model.categories_ is not None:
        raise InexpressibleError(
            "Tools that read scikit-learn's Tree would misread this tree's categorical splits. "
            "Draw it with fastclf.tree.export_text or export_graphviz, or fit it on encoded "
            "columns without categorical_features."
        )
    if not nodes.survives_cast or model._integer_levels:
        raise InexpressibleError(
            "This tree splits between values that float32 cannot tell apart, and tools that read "
            "scikit-learn's Tree cast X to float32. Subtract an offset from columns such as "
            "timestamps before fitting, or draw it with fastclf.tree.export_text."
        )
    table = np.zeros(len(nodes.right), NODE_DTYPE)
    table["left_child"], table["right_child"] = nodes.left, nodes.right
    table["feature"], table["threshold"] = nodes.feature, nodes.threshold
    table["impurity"], table["missing_go_to_left"] = nodes.impurity, nodes.missing_left
    table["n_node_samples"], table["weighted_n_node_samples"] = nodes.n_rows, nodes.weight
    values = np.zeros((len(table), len(counts), max(counts)))
    values[:, np.arange(max(counts)) < np.array(counts)[:, None]] = nodes.shares
    shape = [model.n_features_in_, np.array(counts, np.intp), len(counts)]
    if "split_kind" in NODE_DTYPE.names:  # from 1.10, where -1 marks a leaf and a numeric feature
        table["split_kind"] = np.where(nodes.feature < 0, -1, 0)
        shape.append(np.full(model.n_features_in_, -1, np.intp))
    tree = Tree(*shape)
    state = {"max_depth": int(nodes.depth.max()), "node_count": len(table)}
    tree.__setstate__(state | {"nodes": table, "values": values})
    return tree


def float32_below(thresholds: Any) -> Any:
    """Return the float32 at or under each threshold, which is the same cut for float32 values."""
    with np.errstate(over="ignore"):
        narrow = thresholds.astype(np.float32)
    return np.where(narrow > thresholds, np.nextafter(narrow, np.float32(-np.inf)), narrow)


def from_sklearn_tree(tree: Tree) -> _storage.Tree:
    order = preorder(tree.children_left, tree.children_right)
    number = np.full(tree.node_count + 1, -1)
    number[order] = np.arange(len(order))
    real_classes = np.arange(tree.max_n_classes) < tree.n_classes[:, None]
    return _storage.Nodes(
        right=number[tree.children_right[order]],
        depth=np.empty(0),
        feature=tree.feature[order],
        kind=np.full(len(order), _storage.NARROW),
        threshold=float32_below(tree.threshold[order]).astype(np.float64),
        missing_left=tree.missing_go_to_left[order].astype(bool),
        subsets={},
        n_rows=tree.n_node_samples[order],
        weight=tree.weighted_n_node_samples[order],
        impurity=tree.impurity[order],
        shares=tree.value[order][:, real_classes],
        survives_cast=True,
    ).stored()
