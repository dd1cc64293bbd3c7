"""Choosing and building the structure that answers queries. All choices give the same answer."""

from typing import Protocol

import numpy as np

from .._ext.labels import number_items
from .._ext.simd.kd_tree import KDTree
from .._ext.simd.nearest import Measure, Ruler
from .._ext.simd.panels import Panels, Term
from .._ext.simd.row_panels import KnownPanels
from .._ext.simd.screen import Screen
from .._ext.simd.tile_search import search_tiles
from .._pairwise.distances import Distance, Norm
from .._pairwise.function import PairFunction
from .._pairwise.order import scattered
from .._typing import Array, Codes, Floats, Matrix

Neighbours = tuple[Floats, Array]


class Index(Protocol):
    def query(self, X: Matrix, k: int) -> Neighbours:
        """Return the distances to each row's k nearest neighbours, and their row numbers."""


def build_index(distance: Distance, X: Matrix, algorithm: str, leaf_size: int) -> Index:
    if distance.norm is None:
        return ValueIndex(distance.function, X)
    return NormIndex(distance.norm, X, algorithm, leaf_size)


def _room(n_queries: int, k: int) -> Neighbours:
    return np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)


def _take_values(panels: Panels, rows: Matrix, k: int) -> Neighbours:
    result = _room(rows.shape[0], k)
    search_tiles(panels, Ruler(rows, Measure.GIVEN), rows, rows, *result)
    return result


class ValueIndex:
    """Brute force, for a distance whose tiles give its values outright."""

    def __init__(self, function: PairFunction, X: Matrix) -> None:
        self._function, self._panels = function, function.panels(function.prepare(X)).hold()

    def query(self, X: Matrix, k: int) -> Neighbours:
        return _take_values(self._panels, self._function.prepare(X), k)


class PrecomputedIndex:
    """Each query is its distances to the training rows. If sparse, only those stored count."""

    def __init__(self, n_rows: int) -> None:
        self._panels = KnownPanels(n_rows).hold()

    def query(self, X: Matrix, k: int) -> Neighbours:
        if isinstance(X, np.ndarray):
            return _take_values(self._panels, X, k)
        counts = np.diff(X.indptr)
        if counts.min() < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only "
                f"{counts.min()}. Lower n_neighbors, or store more distances."
            )
        order = np.lexsort((X.indices, X.data, np.repeat(np.arange(len(counts)), counts)))
        nearest = order[X.indptr[:-1, None] + np.arange(k)]
        return X.data[nearest], X.indices[nearest].astype(np.int64)


class NormIndex:
    """A k-d tree, an integer screen or float64 tiles, each finding candidates for one ruler."""

    def __init__(self, norm: Norm, X: Matrix, algorithm: str, leaf_size: int) -> None:
        self._bound = norm.bound
        self._rows = rows = norm.bound.convert(X)
        members, next_copy = _distinct_rows(rows)
        self._ruler = Ruler(rows, norm.measure, norm.power, norm.weights, next_copy)
        placed = self._place(rows)
        n, d = len(members), placed.shape[1]
        self._search: KDTree | Screen | None = None
        dense = isinstance(placed, np.ndarray)
        if dense and algorithm != "brute" and _tree_pays(n, d, norm.power, algorithm):
            self._search = KDTree(placed, members, _term_below(norm.power), leaf_size)
            return
        self._members = scattered(members)
        if dense and norm.power == 2 and (ball := _ball_around(placed)):
            self._search = Screen(placed, self._members, *ball, norm.measure == Measure.COSINE)
        else:
            self._panels = norm.bound.panels(placed).hold(self._members)

    def _place(self, rows: Matrix) -> Matrix:
        return rows if self._bound.place is None else self._bound.place(rows)

    def query(self, X: Matrix, k: int) -> Neighbours:
        rows = self._bound.convert(X)
        result = _room(rows.shape[0], k)
        job = self._ruler, rows, self._place(rows), *result
        if self._search is None:
            search_tiles(self._panels, *job)
        elif abandoned := self._search.search(*job):
            # Half the rows at a time, so that these tiles and the screen stay within one copy.
            panels = self._bound.panels(self._place(self._rows))
            for half, members in enumerate(np.array_split(self._members, 2)):
                search_tiles(panels.hold(members), *job, np.array(abandoned, np.int32), half > 0)
        return result


def _tree_pays(n: int, d: int, power: float, algorithm: str) -> bool:
    if algorithm != "auto":
        return d <= 20
    # Cycles for one query. A tree's cost grows by this factor with each column of noise-like data.
    tree = 700 * 1.75 ** min(d - 3, 40)
    per_row = (d + 6) / 64 if power == 2 else d / 8 if power in (1, np.inf) else d / 2
    return tree < 600 + n * per_row


def _term_below(power: float) -> Term:
    """Return the tightest of the tree's norms that never exceeds the p-norm."""
    if power <= 1:
        return Term.ABSOLUTE_GAP
    return Term.SQUARED_GAP if power <= 2 else Term.LARGEST_GAP


def _ball_around(rows: Floats) -> tuple[Floats, float] | None:
    """Return a centre and radius that hold the rows, apart from any wild outliers."""
    sample = rows[:: max(1, len(rows) // 128)]
    centre = np.sort(sample[::4], axis=0)[len(sample) // 8]
    with np.errstate(over="ignore"):
        offsets = sample - centre
        lengths = np.sort(np.einsum("ij,ij->i", offsets, offsets))
    radius = min(2 * lengths[-1] ** 0.5, 5 * lengths[len(lengths) * 9 // 10] ** 0.5)
    return (centre, radius) if 1e-140 < radius < 1e140 else None


def _distinct_rows(rows: Matrix) -> tuple[Codes, Codes | None]:
    """Return the rows to index and, if many repeat, the link from each to its next copy."""
    n = rows.shape[0]
    everything = np.arange(n, dtype=np.int32), None
    if n < 1000:
        return everything
    if not isinstance(rows, np.ndarray):
        empty = np.diff(rows.indptr) == 0  # the repeats that sparse data has many of
        rows = np.where(empty, -1, np.arange(n))
    sample = rows[np.linspace(0, n - 1, min(n // 8, 512)).astype(np.intp)]
    if len(number_items(sample)[1]) > 0.98 * len(sample):
        return everything
    numbers, firsts = number_items(rows)
    order = np.argsort(numbers, kind="stable").astype(np.int32)
    next_copy = np.full(n, -1, np.int32)
    same = numbers[order[1:]] == numbers[order[:-1]]
    next_copy[order[:-1][same]] = order[1:][same]
    return firsts, next_copy
