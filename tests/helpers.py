"""Data and strategies that several test modules use."""

import numpy as np
import sklearn
from hypothesis import strategies as st

SKL2ONNX_WORKS = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 10)
seeds = st.integers(0, 2**31)


def around(*edges):
    """Sizes on either side of the vector and tile widths that kernels treat differently."""
    return st.sampled_from(sorted({max(edge + step, 1) for edge in edges for step in (-1, 0, 1)}))


def clusters(seed, n=200, d=5, classes=3, gap=1.5):
    """Return overlapping normal clusters and their labels."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    return rng.normal(size=(n, d)) + gap * rng.normal(size=(classes, d))[y] / np.sqrt(d), y


def sparse_counts(seed, n=200, d=400, classes=3, density=0.03):
    """Return a mostly zero array of counts in which each class prefers its own columns."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    chance = density * (0.5 + (np.arange(d) % classes == y[:, None]))
    return (rng.random((n, d)) < chance) * rng.integers(1, 5, (n, d)).astype(float), y


def start_and_end_times(gap):
    rng = np.random.default_rng(0)
    start, (signal, other, noise) = 1.7e9 + 3e7 * rng.random(2000), rng.normal(size=(3, 2000))
    return np.column_stack([start, start + gap * signal, other]), 2 * signal + other > noise
