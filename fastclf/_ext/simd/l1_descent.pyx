"""Coordinate descent on a quadratic model with an L1 penalty (Friedman et al., 2010).

Both forms minimise over `x`, in place, a convex quadratic plus sum_j lasso[j] * |x[j]|. A sweep's
progress is the sum of curvature * move**2.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport copysign, fabs
from libc.stdint cimport int32_t, uint64_t

from ..arrays cimport new_matrix
from ..draws cimport draw_below
from ..pool cimport poll
from .rows cimport Rows
from .vectors cimport add_scaled

cnp.import_array()


cdef inline double best_value(
    double x, double slope, double curvature, double lasso
) noexcept nogil:
    cdef double pull = curvature * x - slope
    return copysign(max(fabs(pull) - lasso, 0), pull) / curvature


cdef double sweep(
    const double[:, ::1] H, double[::1] slope, double[::1] x, const double[::1] lasso,
    double enough, int sweeps,
) except? -1 nogil:
    """Sweep until one's progress is under `enough`, keeping `slope` current. Return the last."""
    cdef Py_ssize_t j, size = x.shape[0]
    cdef double move, progress = 0
    while sweeps:
        sweeps, progress = sweeps - 1, 0
        for j in range(size):
            move = best_value(x[j], slope[j], H[j, j], lasso[j]) - x[j]
            if move:
                x[j] += move
                add_scaled(&slope[0], move, &H[j, 0], size)
                progress += H[j, j] * move * move
        if progress <= enough:
            break
        poll()
    return progress


cpdef bint stop_at_sign_change(
    const double[::1] x, double[::1] move, const double[::1] lasso, const Py_ssize_t[::1] used
) noexcept:
    """Shorten a move of x[used] to end where a penalised one first reaches 0. Say if it did."""
    cdef Py_ssize_t i, j, first = -1
    cdef double length = 1
    for i in range(move.shape[0]):
        j = used[i]
        if lasso[j] > 0 and x[j] * (x[j] + length * move[i]) < 0:
            length, first = -x[j] / move[i], i
    for i in range(move.shape[0] if first >= 0 else 0):
        move[i] = -x[used[i]] if i == first else length * move[i]
    return first >= 0


def descend_on_hessian(
    double[:, ::1] H, double[::1] slope, double[::1] x, const double[::1] lasso,
    const double[::1] ridge, double ratio, factorise,
):
    """Descend until progress is under `ratio` times the first sweep's. `ridge` is added to H.

    Coordinate descent finds the signs, but crawls along correlated columns. With the signs known,
    the minimum is a linear solve away, so each round goes towards it until a sign would change.
    """
    cdef Py_ssize_t i, j, count, size = x.shape[0]
    cdef Py_ssize_t[::1] used = np.empty(size, np.intp)
    cdef cnp.ndarray block, pull
    cdef double[::1] move
    cdef bint settled, cut_short
    for j in range(size):
        H[j, j] += ridge[j] + 1e-15 * H[j, j]
        H[j, j] = 1e-12 if H[j, j] < 1e-100 else H[j, j]
    cdef double enough = ratio * sweep(H, slope, x, lasso, 0, 1)
    for _ in range(30):
        with nogil:
            settled, count = sweep(H, slope, x, lasso, enough, 20) <= enough, 0
        for j in range(size):
            used[count] = j
            count += x[j] != 0 or lasso[j] == 0
        if not count:
            break
        block, pull = new_matrix(count, count, False), np.empty(count)
        for i in range(count):
            (<double*>pull.data)[i] = -slope[used[i]] - copysign(lasso[used[i]], x[used[i]])
            for j in range(count):
                (<double*>block.data)[i * count + j] = H[used[i], used[j]]
        move = factorise(block, np.zeros(count)).solve(pull)
        cut_short = stop_at_sign_change(x, move, lasso, used)
        for i in range(count):
            x[used[i]] += move[i]
            add_scaled(&slope[0], move[i], &H[used[i], 0], size)
        if settled and not cut_short:
            break


def descend_on_columns(
    matrix, const double[::1] curvature, const double[:, ::1] shares,
    const double[:, ::1] gradient, double[:, ::1] x, const double[::1] lasso,
    const double[::1] ridge, const double[:, ::1] diagonal, double ratio, int sweeps,
):
    """Sweep without forming the Hessian, until progress is under `ratio` times the first sweep's.

    `matrix` has a row for each column of the design. Coordinates whose `diagonal` is 0 stay put.
    """
    cdef Rows columns = Rows(matrix)
    cdef Py_ssize_t n = columns.d, classes = x.shape[1], at, first, count, i, j, k, pick, other
    cdef int32_t[::1] order = np.flatnonzero(diagonal).astype(np.int32)
    cdef int32_t[::1] every_row = np.arange(n, dtype=np.int32)
    cdef double[:, ::1] start = np.array(x), change = np.zeros((classes, n))
    cdef double[::1] mean_change = np.zeros(n)  # of a row's scores, weighted by its shares
    cdef const int32_t* rows = &every_row[0]
    cdef const double* values
    cdef double slope, move, progress, enough = -1
    cdef uint64_t stream = 0
    with nogil:
        while sweeps:
            sweeps, progress = sweeps - 1, 0
            for pick in range(order.shape[0]):
                other = pick + draw_below(&stream, order.shape[0] - pick)
                order[pick], order[other] = order[other], order[pick]
                j, k = order[pick] // classes, order[pick] % classes
                if columns.sparse:
                    first = columns.indptr[j]
                    count = columns.indptr[j + 1] - first
                    rows, values = columns.indices + first, columns.values + first
                else:
                    count, values = n, <const double*>columns.data + j * n
                slope = gradient[j, k] + ridge[j] * (x[j, k] - start[j, k])
                for at in range(count):
                    i = rows[at]
                    slope += values[at] * curvature[i] * (
                        change[0, i] if classes == 1
                        else shares[k, i] * (change[k, i] - mean_change[i])
                    )
                move = best_value(x[j, k], slope, diagonal[j, k], lasso[j]) - x[j, k]
                if move:
                    x[j, k] += move
                    progress += diagonal[j, k] * move * move
                    for at in range(count):
                        change[k, rows[at]] += move * values[at]
                    for at in range(count if classes > 1 else 0):
                        mean_change[rows[at]] += move * values[at] * shares[k, rows[at]]
                if pick % 256 == 0:
                    poll()
            if enough < 0:
                enough = ratio * progress
            if progress <= enough:
                break
