cimport numpy as cnp

from ..pool cimport Job
from .rows cimport Rows


cdef class Design:
    cdef readonly object matrix, centre
    cdef readonly double intercept
    cdef readonly Py_ssize_t n, d, n_padded, entries_per_row
    cdef Rows X, transposed
    cdef const double* origin
    cdef readonly object floats, row_sizes  # as `rounded` makes them, or None
    cdef const double* pairs  # the memory of `floats`

    cdef Job start(self, cnp.ndarray theta)
