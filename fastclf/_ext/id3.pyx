"""Multiway trees on category codes, by information gain (Quinlan, 1986)."""

import numpy as np

from libc.math cimport log2
from libc.stdint cimport int32_t, int64_t

from .pool cimport poll


cdef inline double spread(double weight) noexcept nogil:
    return weight * log2(weight) if weight > 0 else 0


cdef class Grower:
    """`codes` has a row for each feature. Rows are kept in order of their labels."""

    cdef const int32_t[:, ::1] codes
    cdef const int32_t[::1] labels
    cdef const double[::1] weights
    cdef int32_t[::1] rows, spare, seen, sizes, last_label
    cdef double[::1] totals, running

    def __init__(self, codes, labels, weights):
        self.codes, self.labels, self.weights = codes, labels, weights
        rows = np.flatnonzero(weights).astype(np.int32)
        self.rows, self.spare = rows[np.argsort(labels[rows], kind="stable")], rows
        self.seen, self.sizes, self.last_label = np.zeros((3, codes.max() + 2), np.int32)
        self.totals, self.running = np.zeros((2, codes.max() + 2))

    cdef double remaining(
        self, Py_ssize_t feature, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* n_values
    ) noexcept nogil:
        """Return the weighted entropy left after a split on the feature."""
        cdef Py_ssize_t at, row, code, count = 0
        cdef double entropy = 0
        for at in range(start, stop):
            row = self.rows[at]
            code = self.codes[feature, row]
            self.seen[count] = code
            count += self.totals[code] == 0
            if self.last_label[code] != self.labels[row]:
                entropy -= spread(self.running[code])
                self.running[code], self.last_label[code] = 0, self.labels[row]
            self.running[code] += self.weights[row]
            self.totals[code] += self.weights[row]
        for at in range(count):
            code = self.seen[at]
            entropy += spread(self.totals[code]) - spread(self.running[code])
            self.totals[code] = self.running[code] = 0
        n_values[0] = count
        return entropy

    cdef Py_ssize_t choose(self, Py_ssize_t start, Py_ssize_t stop, double weight) except -2 nogil:
        cdef Py_ssize_t feature, best = -1, n_values
        cdef double least = 0, entropy
        for feature in range(self.codes.shape[0]):
            entropy = self.remaining(feature, start, stop, &n_values)
            if n_values > 1 and (best < 0 or entropy < least - 1e-12 * weight):
                best, least = feature, entropy
            poll()
        return best

    def grow(self, Py_ssize_t n_classes, Py_ssize_t max_depth, Py_ssize_t min_split):
        """Return, for nodes in breadth-first order: feature, first child, code, rows and weights.

        A node's children run up to the next node's first child, in order of their codes.
        """
        cdef Py_ssize_t room = 2 * self.rows.shape[0], node = 0, count = 1, at, start, stop, code
        cdef Py_ssize_t feature, n_values = 0, place
        cdef int32_t[::1] features, first_child, code_of, starts, n_rows, depths
        features, first_child, code_of, starts, n_rows, depths = table = np.zeros(
            (6, room + 1), np.int32
        )
        cdef double[:, ::1] counts = np.zeros((room, n_classes))
        cdef double weight
        n_rows[0] = self.rows.shape[0]
        while node < count:
            start, stop, weight, feature = starts[node], starts[node] + n_rows[node], 0, -1
            for at in range(start, stop):
                counts[node, self.labels[self.rows[at]]] += self.weights[self.rows[at]]
                weight += self.weights[self.rows[at]]
            if (depths[node] < max_depth and n_rows[node] >= min_split
                    and self.labels[self.rows[start]] != self.labels[self.rows[stop - 1]]):
                with nogil:
                    feature = self.choose(start, stop, weight)
            features[node], first_child[node] = feature, count
            if feature >= 0:
                self.remaining(feature, start, stop, &n_values)
                for at in range(start, stop):
                    self.sizes[self.codes[feature, self.rows[at]]] += 1
                place = start
                for code in sorted(self.seen[:n_values]):
                    code_of[count], starts[count], n_rows[count] = code, place, self.sizes[code]
                    depths[count], self.sizes[code] = depths[node] + 1, place
                    place, count = place + n_rows[count], count + 1
                for at in range(start, stop):
                    code = self.codes[feature, self.rows[at]]
                    self.spare[self.sizes[code]] = self.rows[at]
                    self.sizes[code] += 1
                self.rows[start:stop] = self.spare[start:stop]
                for at in range(n_values):
                    self.sizes[self.seen[at]] = 0
            node += 1
        first_child[count] = count
        return (table[0, :count].copy(), table[1, :count + 1].copy(), table[2, :count].copy(),
                table[4, :count].copy(), counts.base[:count].copy())


def walk(const int32_t[:, ::1] codes, const int32_t[::1] features, const int32_t[::1] first_child,
         const int32_t[::1] code_of):
    """Return where each row ends: at a leaf, or at a node with no branch for its value."""
    cdef int64_t[::1] ends = np.empty(codes.shape[1], np.int64)
    cdef Py_ssize_t row, node, child, size, half
    cdef int32_t code
    with nogil:
        for row in range(codes.shape[1]):
            node = 0
            while features[node] >= 0:
                code, child = codes[features[node], row], first_child[node]
                size = first_child[node + 1] - child
                while size > 1:
                    half = size // 2
                    child, size = child + half * (code_of[child + half] <= code), size - half
                if code_of[child] != code:
                    break
                node = child
            ends[row] = node
    return ends.base
