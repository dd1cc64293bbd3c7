"""Features as ranks, which is all that choosing a split needs and takes one to four bytes."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from .memory cimport allocate

cnp.import_array()


cdef class Ranks:
    """The keys of an n by d matrix. `source`, if given, is where thresholds read its values."""

    def __init__(self, Py_ssize_t n, Py_ssize_t d, source):
        self.n, self.d, self.source, self.kept = n, d, source, []
        self.columns = <Column*>allocate(d, sizeof(Column))

    def __dealloc__(self):
        free(self.columns)

    def add_dense(self, Py_ssize_t first, const double[:, ::1] block, const int64_t[:, ::1] order,
                  const uint8_t[::1] categorical):
        """Rank columns from `first` on. `block` has a row for each, with -inf for NaN.

        A categorical column holds codes from 0, and their keys are those plus 1.
        """
        cdef Py_ssize_t j, i, n = self.n, total = 0, n_levels = 0
        cdef int32_t[:, ::1] keys = np.empty((block.shape[0], n), np.int32)
        cdef Column* column
        cdef double value, previous
        cdef int32_t key
        with nogil:
            for j in range(block.shape[0]):
                key, previous = MISSING, -INFINITY
                for i in range(n):
                    value = block[j, order[j, i]]
                    key = <int32_t>max(value + 1, 0) if categorical[j] else key + (value > previous)
                    keys[j, order[j, i]], previous = key, value
                self.columns[first + j] = Column(
                    NULL, NULL, 1 + (key >= 1 << 8) + (key >= 1 << 16) + (key >= 1 << 24), key + 1,
                    block[j, order[j, 0]] == -INFINITY, categorical[j],
                )
                total += n * self.columns[first + j].width
                n_levels += key + 1
        cdef uint8_t[::1] packed = np.empty(total + 4, np.uint8)  # every read takes four bytes
        cdef double[::1] levels = np.empty(n_levels if self.source is None else 1)
        cdef bint keep_levels = self.source is None
        self.kept.append((packed, levels))
        total = n_levels = 0
        with nogil:
            for j in range(block.shape[0]):
                column = self.columns + first + j
                column.keys = &packed[total]
                for i in range(n):
                    memcpy(&packed[total + i * column.width], &keys[j, i], 4)
                total += n * column.width
                if keep_levels:
                    column.levels = &levels[n_levels]
                    for i in range(n):
                        levels[n_levels + keys[j, i]] = block[j, i]
                    n_levels += column.n_levels

    def add_sparse(self, const int64_t[::1] starts, const int32_t[::1] rows,
                   const int32_t[::1] keys, const double[::1] levels, int32_t zero_key):
        """Take all columns at once, in CSC form without zeros, their keys sharing `levels`."""
        cdef Py_ssize_t j
        self.kept.append((starts, rows, keys, levels))
        self.sparse, self.zero_key, self.starts = True, zero_key, &starts[0]
        if rows.shape[0]:
            self.rows, self.keys = &rows[0], &keys[0]
        for j in range(self.d):
            self.columns[j] = Column(NULL, &levels[0], 0, levels.shape[0], False, False)
