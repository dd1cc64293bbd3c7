"""Vector arithmetic for solvers: in place, on the pool, and with sums in a fixed order."""

import numpy as np

cimport numpy as cnp

from ..arrays cimport doubles
from ..memory cimport clamp
from ..pool cimport Job
from .vectors cimport dot

cnp.import_array()

cdef enum:
    PART_SIZE = 1 << 15
    MOST_PARTS = 32


cdef class Pairwise(Job):
    cdef const double* x
    cdef const double* y
    cdef double* out
    cdef double factor
    cdef Py_ssize_t size, n_parts
    cdef double sums[MOST_PARTS]

    cdef int start(self, cnp.ndarray x, cnp.ndarray y) except -1:
        self.size = cnp.PyArray_SIZE(x)
        self.x, self.y = doubles(x, self.size), doubles(y, self.size)
        self.n_parts = clamp(self.size // PART_SIZE, 1, MOST_PARTS)
        if self.n_parts == 1:
            return self.chunk(0, 0)
        with nogil:
            return self.run(self.n_parts)

    cdef int chunk(self, Py_ssize_t index, int worker) except -1 nogil:
        cdef Py_ssize_t i, start = self.size * index // self.n_parts
        cdef Py_ssize_t stop = self.size * (index + 1) // self.n_parts
        cdef double factor = self.factor
        if self.out:
            for i in range(start, stop):
                self.out[i] = self.x[i] + factor * self.y[i]
        else:
            self.sums[index] = dot(self.x + start, self.y + start, stop - start)
        return 0


def inner(x, y):
    """Return the sum of x * y."""
    cdef Pairwise job = Pairwise.__new__(Pairwise)
    cdef Py_ssize_t part
    cdef double total = 0
    job.start(x, y)
    for part in range(job.n_parts):
        total += job.sums[part]
    return total


def plus(cnp.ndarray x, double factor, y, cnp.ndarray out=None):
    """Return x + factor * y, in `out` if it is given."""
    cdef Pairwise job = Pairwise.__new__(Pairwise)
    if out is None:
        out = cnp.PyArray_EMPTY(x.ndim, x.shape, cnp.NPY_DOUBLE, 0)
    job.factor, job.out = factor, doubles(out, cnp.PyArray_SIZE(x))
    job.start(x, y)
    return out


cdef class RowScaling(Job):
    cdef const double[:, ::1] x
    cdef const double[::1] factors, left, right
    cdef double[:, ::1] out, sums

    cdef int chunk(self, Py_ssize_t index, int worker) except -1 nogil:
        cdef Py_ssize_t j, k, n = self.left.shape[0], n_parts = self.sums.shape[0]
        cdef Py_ssize_t classes = self.right.shape[0]
        cdef double* sums = &self.sums[index, 0]
        cdef const double* right = &self.right[0]
        cdef const double* x
        cdef double* out
        cdef double factor, left
        for j in range(n * index // n_parts, n * (index + 1) // n_parts):
            x, out, factor, left = &self.x[j, 0], &self.out[j, 0], self.factors[j], self.left[j]
            for k in range(classes):
                out[k] = factor * (x[k] - left * right[k])
                sums[k] += left * out[k]
        return 0


def scale_rows(x, factors, left, right):
    """Return y = factors[:, None] * (x - outer(left, right)) and left @ y.

    Rows of x beyond those of `left` have room in y, but are left for the caller to fill.
    """
    cdef RowScaling job = RowScaling()
    job.x, job.factors, job.left, job.right = x, factors, left, right
    job.out = out = np.empty_like(x)
    # Parts are a cache line apart.
    job.sums = sums = np.zeros((clamp(x.size // PART_SIZE, 1, MOST_PARTS), len(right) + 8))
    with nogil:
        job.run(job.sums.shape[0])
    return out, sums[:, :len(right)].sum(axis=0)
