"""ID3: a tree with a branch for each value of a nominal column."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.utils import Tags

from .._base import Classifier, derived, fitting, require_indices, require_shape
from .._columns import Column, code_tables, columns_of
from .._ext import id3
from .._params import NONE, whole
from .._targets import check_labels, check_weights
from .._typing import Array, Codes, Floats, MatrixLike

_MOST_CELLS = 2**30


class ID3Classifier(Classifier):
    """A tree that splits on the column of highest information gain, one branch for each value.

    Every column is nominal, whatever its type. A missing value is a value like any other. A row
    whose value has no branch at some node gets that node's distribution. The earlier column wins
    a tie.

    Parameters
    ----------
    max_depth : int, optional
    min_samples_split : int, default=2
        The fewest rows that a node needs to split.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    categories_ : list of ndarray
        Each column's values.
    feature_ : ndarray of shape (n_nodes,)
        The column that each node splits on, or -1. Nodes are in breadth-first order.
    gain_ : ndarray of shape (n_nodes,)
        Each split's information gain, in bits.
    value_ : ndarray of shape (n_nodes, n_classes)
        Each node's weight of each class.
    feature_importances_ : ndarray of shape (n_features,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names
    """

    _rules = {"max_depth": NONE | whole(1), "min_samples_split": whole(2)}
    _takes_sparse = False

    def __init__(self, *, max_depth: int | None = None, min_samples_split: int = 2) -> None:
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    @fitting
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, as text, categories or numbers.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        columns = columns_of(self, X, reset=True)
        n_rows = len(columns[0].values)
        self.classes_, labels = check_labels(self, y, n_rows)
        if n_rows * len(self.classes_) > _MOST_CELLS:
            raise ValueError(f"Rows times classes is over ID3's limit of {_MOST_CELLS:,}.")
        weights = check_weights(sample_weight, n_rows)
        self.categories_ = [column.categories() for column in columns]
        grower = id3.Grower(
            self._codes(columns), labels, np.ones(n_rows) if weights is None else weights
        )
        self.feature_, self._first_child, self._code, self._n_rows, self.value_ = grower.grow(
            len(self.classes_),
            min(self.max_depth or n_rows, n_rows),
            min(self.min_samples_split, n_rows + 1),
        )
        return self

    def apply(self, X: MatrixLike) -> Array:
        """Return the node at which each row ends.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._require_fit()
        codes = self._codes(columns_of(self, X, reset=False))
        return id3.walk(codes, self.feature_, self._first_child, self._code)

    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return each class's share of the training weight at the node where each row ends.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._shares[self.apply(X)]

    def predict(self, X: MatrixLike) -> Array:
        """Return the leading class of the node where each row ends.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._leaders[self.apply(X)]

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        depth, node = 0, len(self._parent) - 1
        while node:
            depth, node = depth + 1, self._parent[node]
        return depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._require_fit()
        return int(np.count_nonzero(self.feature_ < 0))

    @derived
    def gain_(self) -> Floats:
        weight = self.value_.sum(axis=1)
        left_over = np.bincount(self._parent[1:], (weight * self._entropy)[1:], len(weight))
        return np.where(self.feature_ < 0, 0, np.maximum(self._entropy - left_over / weight, 0))

    @derived
    def feature_importances_(self) -> Floats:
        removed = self.gain_ * self.value_.sum(axis=1)
        totals = np.bincount(np.maximum(self.feature_, 0), removed, self.n_features_in_)
        return totals / (totals.sum() or 1)

    @derived
    def _shares(self) -> Floats:
        return self.value_ / self.value_.sum(axis=1, keepdims=True)

    @derived
    def _leaders(self) -> Array:
        return self.classes_[self.value_.argmax(axis=1)]

    @derived
    def _entropy(self) -> Floats:
        return special.entr(self._shares).sum(axis=1) / np.log(2)

    @derived
    def _parent(self) -> Array:
        return np.append(0, np.repeat(np.arange(len(self.feature_)), np.diff(self._first_child)))

    @derived
    def _code_tables(self) -> list[Any]:
        return code_tables(list(self.categories_))

    def _codes(self, columns: list[Column]) -> Codes:
        """Return a row of codes for each column. A missing value's is after all the others."""
        pairs = zip(columns, self._code_tables, strict=True)
        return np.stack([column.codes(table, missing=len(table)) for column, table in pairs])

    def _check_state(self) -> None:
        n_nodes, first = len(self.feature_), self._first_child
        require_indices("feature_", self.feature_ + 1, self.n_features_in_ + 1)
        require_shape("value_", self.value_, n_nodes, len(self.classes_))
        require_shape("the branches", self._code, n_nodes)
        require_shape("the links", first, n_nodes + 1)
        n_children = np.diff(first)
        if (
            (first[0], first[-1]) != (1, n_nodes)
            or (n_children < 0).any()
            or ((n_children > 0) != (self.feature_ >= 0)).any()
            or (first[:-1] <= np.arange(n_nodes)).any()
        ):
            raise ValueError("the links do not form a tree")
