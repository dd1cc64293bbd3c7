"""The factorisation of a Hessian, and solving with it."""

import numpy as np

cimport numpy as cnp
from cython cimport floating
from libc.math cimport sqrt
from libc.stdlib cimport free
from scipy.linalg.cython_lapack cimport dpotrf

from ..arrays cimport doubles, new_matrix
from ..memory cimport pieces, round_up, zeros
from .products cimport PANEL, Strided, add_weighted_columns
from .vectors cimport (
    DOUBLES, TILE_ROWS, add_scaled, lane_sum, load, load_floats, multiply_add, splat, vdouble,
)

cnp.import_array()

cdef enum:
    BLOCK = 2 * TILE_ROWS


cdef class Cholesky:
    """Solves with a positive semi-definite `matrix` plus ridge[j] on each of column j's entries.

    Scaling to a unit diagonal makes the columns' units irrelevant. A little is then added to the
    diagonal, so that collinear columns still give a direction of descent. Where a matrix has
    several classes for each column and `gauge` is set, adding the same to every class is taken
    to change nothing, and solutions have no part in that direction.
    """

    cdef cnp.ndarray storage, scales
    cdef double* factor
    cdef const float* rough  # in place of `factor`
    cdef double* scale
    cdef int size

    def __init__(self, cnp.ndarray matrix, cnp.ndarray ridge, bint gauge=False):
        cdef int size = matrix.shape[0], info = 1
        cdef Py_ssize_t classes = size // ridge.shape[0], a, b, first
        cdef const double* H = doubles(matrix, <Py_ssize_t>size * size)
        cdef const double* extra = doubles(ridge, size // classes)
        cdef double jitter = 1e-15 * size, diagonal
        self.size, self.storage = size, new_matrix(size, size, False)
        self.scales = new_matrix(1, size, False)
        self.factor, self.scale = <double*>self.storage.data, <double*>self.scales.data
        gauge = gauge and classes > 1
        with nogil:
            for a in range(size):
                diagonal = H[a * size + a]
                if gauge:  # one scale for a column's classes keeps the gauge direction simple
                    diagonal, first = 0, a - a % classes
                    for b in range(first, first + classes):
                        diagonal += H[b * size + b] / classes
                diagonal += extra[a // classes]
                self.scale[a] = 1 / sqrt(diagonal) if diagonal > 1e-290 else 1
            while info and jitter < 1e3:
                for a in range(size):
                    for b in range(a + 1):
                        self.factor[a * size + b] = H[a * size + b] * self.scale[a] * self.scale[b]
                    self.factor[a * size + a] += (
                        extra[a // classes] * self.scale[a] * self.scale[a] + jitter
                    )
                    for b in range(a - a % classes, a + 1 if gauge else 0):
                        self.factor[a * size + b] += 1.0 / classes
                dpotrf(b"U", &size, self.factor, &size, &info)
                jitter *= 100
        if info:
            raise FloatingPointError("The Hessian is not finite.")

    def drop(self, Py_ssize_t place):
        """Take a variable out of the system, so that solutions hold it at 0."""
        if self.rough:
            raise ValueError("A rounded factor cannot be changed.")
        # What its column gave the later rows goes back to them by Givens rotations.
        cdef Py_ssize_t size = self.size, a, b
        cdef cnp.ndarray rotations = new_matrix(2, size, False)
        cdef double* cosine = <double*>rotations.data
        cdef double* sine = cosine + size
        cdef double* line = self.factor + place * size
        cdef double spare, length
        for b in range(place):
            line[b] = 0
        line[place], self.scale[place] = 1, 0
        with nogil:
            for a in range(place + 1, size):
                line = self.factor + a * size
                spare, line[place] = line[place], 0
                for b in range(place + 1, a):
                    line[b], spare = (
                        cosine[b] * line[b] + sine[b] * spare, cosine[b] * spare - sine[b] * line[b]
                    )
                length = sqrt(line[a] * line[a] + spare * spare)
                cosine[a], sine[a], line[a] = line[a] / length, spare / length, length

    def rounded(self):
        """Return self with the factor in float32, which is half as much for `solve` to read."""
        cdef Py_ssize_t size = self.size, a, b
        cdef cnp.ndarray triangle = np.empty(size * (size + 1) // 2, np.float32)
        cdef float* out = <float*>triangle.data
        with nogil:
            for a in range(size):
                for b in range(a + 1):
                    out[a * (a + 1) // 2 + b] = <float>self.factor[a * size + b]
        self.storage, self.factor, self.rough = triangle, NULL, out
        return self

    def solve(self, cnp.ndarray right):
        """Return the solution, for one right-hand side or for a column of each of several."""
        cdef Py_ssize_t size = self.size, sides = cnp.PyArray_SIZE(right) // size, a, side
        cdef const double* b = doubles(right, size * sides)
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(right.ndim, right.shape, cnp.NPY_DOUBLE, 0)
        cdef bint together = 4 * sides > PANEL and not self.rough
        cdef Py_ssize_t width = round_up(sides, PANEL) if together else sides
        cdef Py_ssize_t row_step = width if together else 1, side_step = 1 if together else size
        cdef double* x = zeros(size * width)
        with nogil:
            for a in range(size):
                for side in range(sides):
                    x[a * row_step + side * side_step] = b[a * sides + side] * self.scale[a]
            if together:
                substitute_panel(self.factor, size, width, x)
            elif self.rough:
                substitute(self.rough, size, sides, x)
            else:
                substitute(<const double*>self.factor, size, sides, x)
            for a in range(size):
                for side in range(sides):
                    (<double*>result.data)[a * sides + side] = (
                        x[a * row_step + side * side_step] * self.scale[a]
                    )
        free(x)
        return result


cdef void substitute(
    const floating* factor, Py_ssize_t size, Py_ssize_t sides, double* solutions
) noexcept nogil:
    # Forwards and then backwards. A float32 factor has only its triangle.
    cdef const floating* line
    cdef double* x
    cdef double known
    cdef Py_ssize_t a, b, side
    for a in range(size):
        line = factor + (a * size if floating is double else a * (a + 1) // 2)
        for side in range(sides):
            x = solutions + side * size
            x[a] = (x[a] - line_dot(x, line, a)) / line[a]
    for a in range(size - 1, -1, -1):
        line = factor + (a * size if floating is double else a * (a + 1) // 2)
        for side in range(sides):
            x = solutions + side * size
            x[a] = known = x[a] / line[a]
            for b in range(a):
                x[b] -= known * line[b]


cdef inline double line_dot(const double* x, const floating* line, Py_ssize_t n) noexcept nogil:
    cdef vdouble total[4]
    cdef Py_ssize_t i, j, at
    cdef double rest = 0
    for j in range(4):
        total[j] = splat(0)
    for i in range(n // (4 * DOUBLES)):
        for j in range(4):
            at = (4 * i + j) * DOUBLES
            if floating is double:
                total[j] = multiply_add(load(x + at), load(line + at), total[j])
            else:
                total[j] = multiply_add(load(x + at), load_floats(line + at), total[j])
    for j in range(n - n % (4 * DOUBLES), n):
        rest += x[j] * line[j]
    return lane_sum((total[0] + total[1]) + (total[2] + total[3])) + rest


cdef void substitute_panel(
    const double* factor, Py_ssize_t size, Py_ssize_t width, double* x
) noexcept nogil:
    # The same for `width` sides, which lie across each variable's row of x. Tiles can only add, so
    # each direction leaves minus its solution, and the two signs cancel.
    cdef Py_ssize_t block, first, stop, a, b
    for block in range(pieces(size, BLOCK)):
        first, stop = block * BLOCK, min((block + 1) * BLOCK, size)
        add_weighted_columns(Strided(factor + first * size, size, 1), stop - first, x, first, width,
                             x + first * width, False, NULL)
        for a in range(first, stop):
            divide(x + a * width, -factor[a * size + a], width)
            for b in range(a + 1, stop):
                add_scaled(x + b * width, factor[b * size + a], x + a * width, width)
    for block in range(pieces(size, BLOCK) - 1, -1, -1):
        first, stop = block * BLOCK, min((block + 1) * BLOCK, size)
        for a in range(stop - 1, first - 1, -1):
            divide(x + a * width, -factor[a * size + a], width)
            for b in range(first, a):
                add_scaled(x + b * width, factor[a * size + b], x + a * width, width)
        add_weighted_columns(Strided(factor + first * size, 1, size), first, x + first * width,
                             stop - first, width, x, False, NULL)


cdef inline void divide(double* values, double divisor, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        values[j] /= divisor
