"""Seeded data in every form that the benchmarks cover, and real data from a folder."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.preprocessing import StandardScaler


@dataclass(frozen=True)
class Spec:
    """`form` is one of FORMS. `counts` makes the values small and non-negative."""

    n: int
    d: int = 24
    classes: int = 3
    form: str = "plain"
    counts: bool = False
    path: str | None = None


@dataclass
class Data:
    X: Any
    y: Any
    queries: Any
    weights: Any = None


CONTAINERS = {
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: np.rint(X * (1 if X.min() >= 0 else 2)).astype(np.int64),
    "fortran": np.asfortranarray,
    "frame": lambda X: pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])]),
}
FORMS = (*CONTAINERS, "text labels", "sparse", "weights", "unbalanced", "ties")


def _real(spec, rng):
    with np.load(spec.path) as arrays:
        X, y = arrays["X"].astype(np.float64), arrays["y"]
    rows = rng.permutation(len(y))[: spec.n * 5 // 4]
    return StandardScaler().fit_transform(X[rows]), y[rows]


def _words(n, classes, rng):
    """Return documents of about 60 words, with Zipf's frequencies and topical words."""
    y, vocabulary = rng.integers(classes, size=n), 30_000
    words = (vocabulary ** rng.random((n, 60))).astype(int)
    words += (rng.random((n, 60)) < 0.15) * 37 * y[:, None]
    rows = np.repeat(np.arange(n), 60)
    return sparse.csr_matrix((rng.random(n * 60) / 4, (rows, words.ravel() % vocabulary))), y


def _synthetic(spec, rng):
    n = spec.n * 5 // 4
    if spec.form == "sparse":
        return _words(n, spec.classes, rng)
    informative = min(spec.d, max(spec.d // 2, 9), 40)
    shares = [0.97, *[0.03 / (spec.classes - 1)] * (spec.classes - 1)]
    X, y = make_classification(
        n,
        spec.d,
        n_informative=informative,
        n_redundant=(spec.d - informative) // 4,
        n_classes=spec.classes,
        n_clusters_per_class=1 if spec.d < 4 else 2,
        weights=shares if spec.form == "unbalanced" else None,
        flip_y=0.02,
        random_state=int(rng.integers(2**31)),
    )
    X = StandardScaler().fit_transform(X)
    if spec.form == "ties":
        X = np.sign(np.rint(X))
    elif spec.form == "duplicates":
        X[rng.random(n) < 0.5] = X[0]
    elif spec.form == "outlier":
        X[0] = 1e12
    elif spec.form == "timestamp":
        X[:, 0] = 1.7e9 + 3e7 * rng.random(n)
    elif spec.form == "sorted":
        X[: spec.n] *= np.linspace(30, 1, spec.n)[:, None]
    elif spec.form == "bits":
        X = X > 1
    return X, y


@lru_cache(1)
def make(spec, seed):
    """Return `spec.n` training rows, and a quarter as many queries."""
    rng = np.random.default_rng(seed)
    X, y = _real(spec, rng) if spec.path else _synthetic(spec, rng)
    if spec.counts and not sparse.issparse(X):
        X = np.clip(np.rint(2 * X + 2), 0, 6)
    if spec.form == "text labels":
        y = np.array([f"class {k}" for k in range(spec.classes)], dtype=object)[y]
    n = len(y) * 4 // 5
    convert = CONTAINERS.get(spec.form, lambda rows: rows)
    weights = rng.random(n) + 0.1 if spec.form == "weights" else None
    return Data(convert(X[:n]), y[:n], convert(X[n:]), weights)
