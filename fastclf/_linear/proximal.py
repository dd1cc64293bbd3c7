"""Proximal Newton for a convex loss with an L1 penalty (Yuan, Ho and Lin, 2012).

Each iteration minimises the loss's quadratic model plus the penalty over a working set: the
features in use, and the ones that most want to be.
"""

from collections.abc import Callable
from math import isfinite

import numpy as np
from scipy import sparse

from .._ext.simd.curvature import gram
from .._ext.simd.design import Design
from .._ext.simd.l1_descent import descend_on_columns, descend_on_hessian, stop_at_sign_change
from .._ext.simd.long_vectors import inner
from .._typing import Array, Floats, Matrix
from .data_term import DataTerm
from .directions import REFINED, conjugate_gradients, factorise
from .newton import ROUNDING, Solution

_FIRST_WORKING_SET = 100
_LARGEST_HESSIAN = 2000


def minimise_l1(
    data: DataTerm,
    ridge: Floats,
    lasso: Floats,
    theta: Floats,
    tol: float,
    max_iter: int,
    advance: Callable[[float], object] = lambda _: None,
) -> Solution:
    """Add sum_j lasso[j] * |theta[j]|_1 to what `newton.minimise` minimises, with the same test."""

    def penalty(point: Floats) -> float:
        return inner(lasso, np.abs(point).sum(axis=1))

    value, gradient = data.evaluate(theta, ridge)
    if not isfinite(value):
        raise FloatingPointError("The objective is not finite.")
    total, accuracy, creeping = value + penalty(theta), 1e-2, 0
    for n_iter in range(1, max_iter + 1):
        advance(1)
        features, complete = _working_set(theta, gradient, lasso)
        target = theta.copy()
        target[features] = _minimise_model(
            data, features, theta[features], gradient[features], ridge, lasso, accuracy
        )
        if creeping >= 2:
            target = _refined(data, theta, gradient, target, ridge, lasso)
        step = target - theta
        promise = penalty(theta) - penalty(target) - inner(gradient, step)
        if not isfinite(promise):
            raise FloatingPointError("The Newton step is not finite.")
        least = ROUNDING / 100 if creeping == 1 else max(tol * tol, ROUNDING / 100)
        if complete and promise <= least * total:
            return Solution(target, n_iter, "optimal")
        for halvings in range(60):
            length = 0.5**halvings
            moved = theta + length * step if halvings else target
            value, gradient = data.evaluate(moved, ridge)
            value += penalty(moved)
            if value <= total * (1 + ROUNDING) - 0.01 * length * promise:
                break
        else:
            return Solution(theta, n_iter, "stalled")
        # Steps that each leave most of their slope follow a direction too flat for the Hessian to
        # resolve. After two in a row, every step is refined.
        slope_left = -inner(gradient + lasso[:, None] * np.sign(moved), step) / promise
        creeping = creeping + 1 if slope_left > 0.5 else creeping * (creeping >= 2)
        theta, total = moved, value
        accuracy = min(1e-2, max(promise / total, 1e-4))
    return Solution(theta, max_iter, "out of iterations")


def _working_set(theta: Floats, gradient: Floats, lasso: Floats) -> tuple[Array, bool]:
    """Return the features to work on, the intercept last, and whether no other wants to move."""
    if len(theta) <= _FIRST_WORKING_SET:
        return np.arange(len(theta)), True
    chosen = np.asarray(theta.any(axis=1))
    chosen[-1] = True
    pull = np.abs(gradient).max(axis=1) - lasso
    waiting = np.flatnonzero((pull > 0) & ~chosen)
    room = max(_FIRST_WORKING_SET, 2 * int(chosen.sum()))
    complete = len(waiting) <= room
    if not complete:
        waiting = waiting[np.argpartition(-pull[waiting], room)[:room]]
    chosen[waiting] = True
    return np.flatnonzero(chosen), complete


def _minimise_model(
    data: DataTerm,
    features: Array,
    theta: Floats,
    gradient: Floats,
    ridge: Floats,
    lasso: Floats,
    accuracy: float,
) -> Floats:
    design, loss, columns = data.design, data.loss, features[:-1]
    ridge, lasso = ridge[features], lasso[features]
    dense = isinstance(design.matrix, np.ndarray)
    if theta.size <= (_LARGEST_HESSIAN if dense else _FIRST_WORKING_SET):
        x, penalties = theta.flatten(), (lasso.repeat(data.n_scores), ridge.repeat(data.n_scores))
        hessian = _hessian_of(data, features)
        descend_on_hessian(hessian, gradient.flatten(), x, *penalties, 1e-3 * accuracy, factorise)
        return x.reshape(theta.shape)

    constant = np.full((1, design.n), design.intercept)
    block: Matrix
    if dense:
        block = np.vstack([design.matrix.T[columns] - design.centre[columns, None], constant])
    else:
        block = design.matrix[:, columns].T.tocsr()
        shift = sparse.csr_array(design.centre[columns, None]) @ sparse.csr_array(constant)
        block = sparse.vstack([block - shift, sparse.csr_array(constant)], format="csr")
    curvature = loss.curvature[: design.n]
    shares = None if loss.shares is None else loss.shares[:, : design.n]
    spread = curvature[None] if shares is None else curvature * shares * (1 - shares)
    squares = block**2 if dense else block.power(2)
    diagonal = np.ascontiguousarray(squares @ spread.T) + ridge[:, None] + 1e-12 * lasso[:, None]
    diagonal[(theta == 0) & (np.abs(gradient) <= lasso[:, None]) & (lasso[:, None] > 0)] = 0
    target = theta.copy()
    descend_on_columns(
        block, loss.curvature, loss.shares, gradient, target, lasso, ridge, diagonal, accuracy, 300
    )
    return target


def _refined(
    data: DataTerm, theta: Floats, gradient: Floats, target: Floats, ridge: Floats, lasso: Floats
) -> Floats:
    """Minimise the model among points with the target's signs, by products through the data."""
    design, n_scores = data.design, data.n_scores
    features = np.append(np.flatnonzero(target[:-1].any(axis=1)), design.d)
    if len(features) * n_scores > _LARGEST_HESSIAN:
        return target
    hessian, cells = _hessian_of(data, features), _cells(features, n_scores)
    x, ridges, lasso = target.flatten(), np.repeat(ridge, n_scores), np.repeat(lasso, n_scores)

    def times(vector: Floats) -> Floats:
        whole = np.zeros(len(x))
        whole[used] = vector
        return data.hessian_times(whole.reshape(theta.shape), ridge).ravel()[used]

    for _ in range(10):
        kept = np.flatnonzero((x[cells] != 0) | (lasso[cells] == 0))
        if not len(used := cells[kept]):
            break
        slope = gradient + data.hessian_times(x.reshape(theta.shape) - theta, ridge)
        pull = slope.ravel()[used] + lasso[used] * np.sign(x[used])
        factor = factorise(hessian[np.ix_(kept, kept)], ridges[used])
        move = -conjugate_gradients(times, factor.solve, pull, REFINED)[0]
        cut_short = stop_at_sign_change(x, move, lasso, used)
        x[used] += move
        if not cut_short:
            break
    return x.reshape(theta.shape)


def _cells(features: Array, n_scores: int) -> Array:
    return (features[:, None] * n_scores + np.arange(n_scores)).ravel()


def _hessian_of(data: DataTerm, features: Array) -> Floats:
    design, columns = data.design, features[:-1]
    if isinstance(design.matrix, np.ndarray) and 2 * len(columns) > design.d:
        whole = data.hessian(design.n)[0]  # cheaper than a copy of most of X
        if len(columns) == design.d:
            return whole
        cells = _cells(features, data.n_scores)
        return whole[np.ix_(cells, cells)]
    part = Design(design.matrix[:, columns], design.centre[columns], design.intercept)
    return gram(part, data.loss.curvature, data.loss.shares)
