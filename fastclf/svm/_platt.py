"""Platt's sigmoid from cross-validated decisions to probabilities (Platt, 1999)."""

from collections.abc import Callable

import numpy as np

from .._ext.simd.design import Design
from .._linear.data_term import logistic_term
from .._linear.newton import RidgeObjective, minimise
from .._typing import Floats
from ._dual import Machine

_FOLDS = 5


def fit_sigmoid(
    solve: Callable[[Floats, Machine], Machine],
    whole: Machine,
    signs: Floats,
    weights: Floats,
    seed: list[int],
) -> tuple[float, float]:
    """Return A and B such that the first class has probability 1 / (1 + exp(A * decision + B)).

    A fold is the same problem with some weights set to 0. So it reuses the kernel's cached rows,
    starts from the whole solution, and gets its held-out decisions from the slopes.
    """
    order = np.random.default_rng(seed).permutation(len(signs))
    order = order[np.argsort(signs[order], kind="stable")]  # so every fold has its share of each
    decisions = whole.decisions.copy()
    for fold in range(_FOLDS):
        held_out, kept = order[fold::_FOLDS], weights.copy()
        kept[held_out] = 0
        if whole.beta[held_out].any() and kept[signs > 0].any() and kept[signs < 0].any():
            decisions[held_out] = solve(kept, whole).decisions[held_out]

    # Soft targets keep the slope finite on separable data. Each row appears once for each label.
    n_positive = np.count_nonzero(signs > 0)
    n_negative = len(signs) - n_positive
    targets = np.where(signs > 0, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    design = Design(np.tile(decisions, 2)[:, None], np.zeros(1), 1.0)
    labels = np.repeat(np.array([0, 1], np.int32), len(signs))
    data = logistic_term(design, labels, np.concatenate([targets, 1 - targets]), 2)
    theta = minimise(RidgeObjective(data, np.array([1e-12, 0])), np.zeros((2, 1)), 1e-6, 100).theta
    return theta[0, 0], theta[1, 0]
