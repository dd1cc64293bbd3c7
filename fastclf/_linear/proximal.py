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
from .._ext.simd.l1_descent import descend_on_columns, descend_on_hessian
from .._ext.simd.long_vectors import inner
from .._typing import Array, Floats, Matrix
from .data_term import DataTerm
from .directions import factorise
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
    total, accuracy = value + penalty(theta), 1e-2
    for n_iter in range(1, max_iter + 1):
        advance(1)
        features, complete = _working_set(theta, gradient, lasso)
        target = theta.copy()
        target[features] = _minimise_model(
            data, features, theta[features], gradient[features], ridge, lasso, accuracy
        )
        step = target - theta
        promise = penalty(theta) - penalty(target) - inner(gradient, step)
        if not isfinite(promise):
            raise FloatingPointError("The Newton step is not finite.")
        if complete and promise <= max(tol * tol, ROUNDING / 100) * total:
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
        if dense and 2 * len(columns) > design.d:  # cheaper than a copy of most of X
            cells = (features[:, None] * data.n_scores + np.arange(data.n_scores)).ravel()
            hessian = data.hessian(design.n)[0][np.ix_(cells, cells)]
        else:
            part = Design(design.matrix[:, columns], design.centre[columns], design.intercept)
            hessian = gram(part, loss.curvature, loss.shares)
        return _on_hessian(hessian, theta, gradient, ridge, lasso, accuracy)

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


def _on_hessian(
    hessian: Floats, theta: Floats, gradient: Floats, ridge: Floats, lasso: Floats, accuracy: float
) -> Floats:
    n_scores = theta.shape[1]
    x, slope, lasso = theta.flatten(), gradient.flatten(), np.repeat(lasso, n_scores)
    diagonal = hessian.reshape(-1)[:: len(x) + 1]
    diagonal += np.repeat(ridge, n_scores) + 1e-12 * diagonal
    diagonal[diagonal < 1e-100] = 1e-12
    enough = 1e-3 * accuracy * descend_on_hessian(hessian, slope, x, lasso, 0, 1)
    for _ in range(30):
        settled = descend_on_hessian(hessian, slope, x, lasso, enough, 20) <= enough
        # Coordinate descent finds the signs, but crawls along correlated columns. With the signs
        # known, the minimum is a linear solve away; go towards it until a sign would change.
        used = np.flatnonzero((x != 0) | (lasso == 0))
        if not len(used):
            break
        rows = hessian[used]
        pull = slope[used] + lasso[used] * np.sign(x[used])
        move = -factorise(rows.take(used, axis=1), np.zeros(len(used))).solve(pull)
        crossing = np.flatnonzero((x[used] * (x[used] + move) < 0) & (lasso[used] > 0))
        if len(crossing):
            lengths = -x[used[crossing]] / move[crossing]
            first = crossing[lengths.argmin()]
            move *= lengths.min()
            move[first] = -x[used[first]]
        x[used] += move
        slope += np.einsum("i,ij->j", move, rows)
        if settled and not len(crossing):
            break
    return x.reshape(theta.shape)
