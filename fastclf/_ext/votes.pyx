"""Neighbours' votes."""

import numpy as np

from libc.stdint cimport int32_t, int64_t


def vote(const int64_t[:, ::1] found, const double[:, ::1] weights, const int32_t[:] labels,
         Py_ssize_t n_classes, bint shares):
    """Return each query's shares of the vote, or the first class that has the largest."""
    cdef Py_ssize_t n = found.shape[0], k = found.shape[1], i, j, label, best
    cdef double[:, ::1] table
    cdef int64_t[::1] winners
    cdef double* totals
    cdef double weight, total
    cdef bint weighted = weights is not None
    table = result = np.zeros((n if shares else 1, n_classes))
    if not shares:
        winners = result = np.empty(n, np.int64)
    with nogil:
        for i in range(n):
            totals, total = &table[i if shares else 0, 0], 0
            for j in range(k):
                weight = weights[i, j] if weighted else 1
                totals[labels[found[i, j]]] += weight
                total += weight
            if shares:
                for label in range(n_classes):
                    totals[label] /= total
                continue
            best = labels[found[i, 0]]
            for j in range(1, k):
                label = labels[found[i, j]]
                if totals[label] > totals[best] or totals[label] == totals[best] and label < best:
                    best = label
            winners[i] = best
            for j in range(k):
                totals[labels[found[i, j]]] = 0
    return result
