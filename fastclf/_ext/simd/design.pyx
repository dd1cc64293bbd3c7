"""Passes over the design matrix of a linear model: [X - centre, intercept], never formed.

Parameters are (d + 1, n_scores) with the intercept last. Per-row results are (n_scores, n_padded).
A dense pass takes each block of rows through scores, loss and gradient while it is in cache.
"""

cimport numpy as cnp
from libc.stdlib cimport free
from libc.string cimport memset

from ..arrays cimport doubles, new_matrix
from ..memory cimport allocate, clamp, pieces, round_up, zeros
from ..pool cimport Job, poll
from .losses cimport LONGEST_BLOCK, RowMap
from .products cimport PANEL, STRIP, Strided, add_inner_products, add_weighted_columns
from .rows cimport Rows
from .sparse_products cimport weigh_sparse_row
from .vectors cimport (
    DOUBLES, add_scaled, lane_sum, load, multiply_add, prefetch, splat, store, vdouble,
)

cnp.import_array()

cdef enum:
    PART_WORK = 1 << 16
    MOST_PARTS = 32
    WIDE_FROM = 128


cdef class Design:
    """X with a `centre` taken from every row and a constant column of `intercept` after it."""

    def __init__(self, matrix, centre, double intercept):
        self.matrix, self.centre, self.intercept = matrix, centre, intercept
        self.X = Rows(matrix)
        self.n, self.d, self.n_padded = self.X.n, self.X.d, round_up(self.X.n, LONGEST_BLOCK)
        self.entries_per_row = self.X.entries_per_row()
        self.origin = doubles(centre, self.d)

    def columns(self):
        """Return sparse X by columns. Gathering along them needs no table for each thread."""
        if self.transposed is None:
            self.transposed = Rows(self.matrix.tocsc().T)
        return self.transposed

    def scores(self, theta):
        """Return the design matrix times theta."""
        cdef Pass job = self.start(theta)
        cdef cnp.ndarray planes = new_matrix(job.classes, self.n_padded, True)
        job.planes = <double*>planes.data
        with nogil:
            job.run(job.n_parts)
        return planes

    def gradient(self, RowMap loss, theta, ridge):
        """Return loss + sum_j ridge[j] * |theta[j]|**2 / 2, and its gradient in theta."""
        cdef Pass job = self.start(theta)
        if loss.n_scores != job.classes or loss.n_padded != self.n_padded:
            raise ValueError("The loss does not fit the design and its parameters.")
        cdef Py_ssize_t part, size = (self.d + 1) * job.classes
        cdef cnp.ndarray gradient = new_matrix(self.d + 1, job.classes, False)
        cdef cnp.ndarray work = (
            new_matrix(self.n, job.classes, False) if self.X.sparse
            else new_matrix(job.n_parts, size, True)
        )
        job.loss, job.work = loss, <double*>work.data
        cdef Finish finish = Finish.__new__(Finish)
        finish.done, finish.ridge = job, doubles(ridge, self.d + 1)
        finish.out = <double*>gradient.data
        if self.X.sparse:
            finish.columns = self.columns()
        finish.n_parts = clamp(
            (size * job.n_parts + self.X.sparse * self.n * self.entries_per_row) // PART_WORK,
            1, MOST_PARTS,
        )
        cdef double value = 0
        with nogil:
            job.run(job.n_parts)
            finish.sum_derivatives()
            finish.run(finish.n_parts)
        for part in range(job.n_parts):
            value += job.values[part]
        for part in range(finish.n_parts):
            value += finish.penalties[part]
        return value, gradient

    cdef Job start(self, cnp.ndarray theta):
        cdef Pass job = Pass.__new__(Pass)
        cdef Py_ssize_t j, classes = theta.shape[1]
        job.design, job.X, job.classes = self, self.X, classes
        job.theta = doubles(theta, (self.d + 1) * classes)
        cdef bint row_major = not self.X.sparse and self.X.column_step == self.X.item_size
        job.by_rows = classes == 1 and self.d >= 3 * DOUBLES and row_major
        if job.by_rows:
            job.width = DOUBLES * (8 if self.d < 64 else 1)
        elif classes > 1 and self.d >= WIDE_FROM and row_major:
            job.width = 32 if self.d < 1024 else 16
            job.lay_out_by_class()
        else:
            job.width = 64 if self.X.sparse else 128 if self.d < 256 else (
                64 if self.d < 512 else 32
            )
        job.n_parts = clamp(
            self.n * (self.entries_per_row + 16) * pieces(classes, 4) // PART_WORK, 1,
            clamp(self.n // max(job.width, 4 * classes, 128 * (job.stride > 0)), 1, MOST_PARTS),
        )
        job.bias = zeros(classes)
        add_scaled(job.bias, self.intercept, job.theta + self.d * classes, classes)
        if self.X.sparse:  # centring would fill the rows, so it goes into the bias
            for j in range(self.d):
                if self.origin[j]:
                    add_scaled(job.bias, -self.origin[j], job.theta + j * classes, classes)
        return job


cdef class Pass(Job):
    cdef Design design
    cdef Rows X
    cdef RowMap loss
    cdef const double* theta
    cdef double* bias
    cdef double* planes  # where scores go, if that is all the pass does
    cdef double* work  # dense: a gradient for each part; sparse: the derivatives for each row
    cdef Py_ssize_t classes, width, n_parts
    cdef bint by_rows
    cdef double values[MOST_PARTS]

    # On wide rows with several classes, vectors run along the rows, which then need no transposing.
    # Each row, and each class's weights and gradient, is padded to `stride`.
    cdef Py_ssize_t stride
    cdef double* by_class

    def __dealloc__(self):
        free(self.bias)
        free(self.by_class)

    cdef int lay_out_by_class(self) except -1:
        cdef Py_ssize_t j, k
        self.stride = (pieces(self.X.d + 1, PANEL) | 1) * PANEL  # odd, to spread the cache sets
        self.by_class = zeros(self.classes * self.stride)
        for j in range(self.X.d):
            for k in range(self.classes):
                self.by_class[k * self.stride + j] = self.theta[j * self.classes + k]
        return 0

    cdef int chunk(self, Py_ssize_t index, int worker) except -1 nogil:
        cdef Py_ssize_t width = self.width, n_blocks = pieces(self.X.n, width)
        cdef Py_ssize_t block, start, count, i, k
        cdef Py_ssize_t room = self.classes if self.X.sparse else max(
            (self.X.d + 1) * width, self.stride * (width + self.classes)
        )
        cdef double* scores = <double*>allocate(self.classes * width + room, sizeof(double))
        cdef double* buffer = scores + self.classes * width
        cdef const double* rows
        cdef double value = 0
        cdef double* sums = buffer + self.stride * width
        memset(sums, 0, self.classes * self.stride * sizeof(double))
        try:
            for block in range(n_blocks * index // self.n_parts,
                               n_blocks * (index + 1) // self.n_parts):
                if block % 64 == 63:
                    poll()
                start = block * width
                count = min(width, self.X.n - start)
                rows = self.forward(start, count, buffer, scores)
                if self.planes:
                    for k in range(self.classes):
                        for i in range(count):
                            self.planes[k * self.design.n_padded + start + i] = (
                                scores[k * width + i]
                            )
                else:
                    value += self.loss.apply(start, width, scores, width)
                    if self.stride:
                        add_weighted_columns(Strided(scores, width, 1), self.classes, rows, count,
                                             self.stride, sums)
                    else:
                        self.backward(index, start, count, rows, scores)
            for i in range(self.X.d + 1 if self.stride and not self.planes else 0):
                for k in range(self.classes):
                    self.work[(index * (self.X.d + 1) + i) * self.classes + k] = (
                        sums[k * self.stride + i]
                    )
        finally:
            free(scores)
        self.values[index] = value
        return 0

    cdef const double* forward(
        self, Py_ssize_t start, Py_ssize_t count, double* buffer, double* scores
    ) noexcept nogil:
        """Score a block, and return its dense rows in the form that `backward` wants."""
        cdef Py_ssize_t i, k, at, d = self.X.d, width = self.width
        cdef Strided weights = Strided(self.theta, 1, self.classes)
        cdef const double* rows = buffer
        for k in range(self.classes):
            for i in range(width):
                scores[k * width + i] = self.bias[k]
        if self.X.sparse:
            for i in range(count):
                at = self.X.indptr[start + i]
                weigh_sparse_row(self.X.indices + at, self.X.values + at,
                                 self.X.indptr[start + i + 1] - at, weights, self.classes, buffer)
                for k in range(self.classes):
                    scores[k * width + i] += buffer[k]
        elif self.stride:
            for i in range(count):
                self.write_centred(start + i, buffer + i * self.stride)
            add_inner_products(self.by_class, self.classes, buffer, count, self.stride, False,
                               scores, width)
        elif self.by_rows:
            rows = self.X.block(start, count, buffer)
            for i in range(count):
                scores[i] += centred_dot(rows + i * d, self.design.origin, self.theta, d)
        else:
            self.X.panel(NULL, start, count, self.design.origin, buffer, width)
            add_weighted_columns(weights, self.classes, buffer, d, width, scores)
            for i in range(width):
                buffer[d * width + i] = self.design.intercept
        return rows

    cdef inline void write_centred(self, Py_ssize_t i, double* out) noexcept nogil:
        cdef const double* x = self.X.block(i, 1, out)
        cdef const double* origin = self.design.origin
        cdef Py_ssize_t j, d = self.X.d
        for j in range(d):
            out[j] = x[j] - origin[j]
        for j in range(d, self.stride):
            out[j] = self.design.intercept * (j == d)

    cdef void backward(
        self, Py_ssize_t part, Py_ssize_t start, Py_ssize_t count, const double* rows,
        const double* derivatives,
    ) noexcept nogil:
        cdef Py_ssize_t i, k, d = self.X.d, classes = self.classes
        if self.X.sparse:
            for k in range(classes):
                for i in range(count):
                    self.work[(start + i) * classes + k] = derivatives[k * self.width + i]
            return
        cdef double* gradient = self.work + part * (d + 1) * classes
        if self.by_rows:
            add_centred_rows(gradient, derivatives, rows, count, self.design.origin, d,
                             self.X.data + min(start + count, self.X.n - count) * self.X.row_step)
            for i in range(count):
                gradient[d] += self.design.intercept * derivatives[i]
            return
        # Between pieces of the product, the next block is asked for.
        cdef Py_ssize_t piece, size = 2 * STRIP, n_pieces = pieces(d + 1, size), share = 0
        cdef const char* upcoming = self.X.data + (start + count) * self.X.row_step
        if self.X.row_step == d * self.X.item_size and start + 2 * count <= self.X.n:
            share = pieces(count * self.X.row_step, 64 * n_pieces)
        for piece in range(n_pieces):
            for i in range(share):
                prefetch(upcoming + 64 * (piece * share + i))
            add_inner_products(rows + size * piece * self.width, min(size, d + 1 - size * piece),
                               derivatives, classes, self.width, False,
                               gradient + size * piece * classes, classes)


cdef inline double centred_dot(
    const double* x, const double* centre, const double* weights, Py_ssize_t d
) noexcept nogil:
    cdef vdouble total = splat(0)
    cdef double rest = 0
    cdef Py_ssize_t j
    for j in range(d // DOUBLES):
        total = multiply_add(load(x + j * DOUBLES) - load(centre + j * DOUBLES),
                             load(weights + j * DOUBLES), total)
    for j in range(d - d % DOUBLES, d):
        rest += (x[j] - centre[j]) * weights[j]
    return lane_sum(total) + rest


cdef inline void add_centred_rows(
    double* out, const double* factors, const double* rows, Py_ssize_t count,
    const double* centre, Py_ssize_t d, const char* upcoming,
) noexcept nogil:
    # Also asks for the next block's memory, which would otherwise wait idle during this one.
    cdef vdouble total, origin
    cdef Py_ssize_t i, j, piece
    for piece in range(pieces(d, DOUBLES)):
        j = min(piece * DOUBLES, d - DOUBLES)
        total, origin = splat(0), load(centre + j)
        for i in range(count):
            total = multiply_add(splat(factors[i]), load(rows + i * d + j) - origin, total)
            prefetch(upcoming + (piece * count + i) * DOUBLES * sizeof(double))
        if j == piece * DOUBLES:
            store(out + j, load(out + j) + total)
        else:  # the last vector overlaps the one before
            for i in range(piece * DOUBLES - j, DOUBLES):
                out[j + i] += (<double*>&total)[i]


cdef class Finish(Job):
    """Assembles the gradient from a finished pass, a range of features at a time."""

    cdef Pass done
    cdef Rows columns
    cdef const double* ridge
    cdef double* out
    cdef Py_ssize_t n_parts
    cdef double penalties[MOST_PARTS]

    cdef void sum_derivatives(self) noexcept nogil:
        # The sparse pass no longer needs its bias, which now holds each class's total derivative.
        cdef Py_ssize_t i, classes = self.done.classes
        if self.done.X.sparse:
            memset(self.done.bias, 0, classes * sizeof(double))
            for i in range(self.done.X.n):
                add_scaled(self.done.bias, 1, self.done.work + i * classes, classes)

    cdef int chunk(self, Py_ssize_t index, int worker) except -1 nogil:
        cdef Py_ssize_t d = self.done.X.d, classes = self.done.classes, j, k, at, part
        cdef Py_ssize_t first = (d + 1) * index // self.n_parts
        cdef Py_ssize_t stop = (d + 1) * (index + 1) // self.n_parts
        cdef const double* theta = self.done.theta
        cdef double* out = self.out
        cdef double shift, penalty = 0, square
        if self.done.X.sparse:
            for j in range(first, stop):
                if j < d:
                    at = self.columns.indptr[j]
                    weigh_sparse_row(
                        self.columns.indices + at, self.columns.values + at,
                        self.columns.indptr[j + 1] - at, Strided(self.done.work, 1, classes),
                        classes, out + j * classes,
                    )
                else:
                    memset(out + j * classes, 0, classes * sizeof(double))
                shift = -self.done.design.origin[j] if j < d else self.done.design.intercept
                if shift:
                    add_scaled(out + j * classes, shift, self.done.bias, classes)
        else:
            memset(out + first * classes, 0, (stop - first) * classes * sizeof(double))
            for part in range(self.done.n_parts):
                add_scaled(out + first * classes, 1,
                           self.done.work + (part * (d + 1) + first) * classes,
                           (stop - first) * classes)
        for j in range(first, stop):
            square = 0
            for k in range(j * classes, (j + 1) * classes):
                out[k] += self.ridge[j] * theta[k]
                square += theta[k] * theta[k]
            penalty += self.ridge[j] * square
        self.penalties[index] = penalty / 2
        return 0
