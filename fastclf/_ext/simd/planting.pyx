"""Grows a tree for each seed, and writes each in the stored format."""

import numpy as np

from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport free

from ..bootstrap cimport Bootstrap
from ..memory cimport allocate, zeros
from ..pool cimport Job, thread_count
from ..ranks cimport Ranks
from ..tree_format cimport Kind, float_bits, split_code
from .cuts cimport LABEL_BITS, LABEL_MASK, CutSearch, Tag
from .grower cimport Grower, Node
from .splitter cimport Span, Splitter


cdef struct Written:
    int32_t* codes
    uint32_t* payload
    int32_t* labels
    double* weights
    double* extras
    Py_ssize_t n_entries
    bint survives_cast


cdef class Planting(Job):
    """`labels` index `classes_of`, whose rows give a class for each output.

    Weights must be None or `whole`, or else are rounded node by node. With a `bootstrap`, a row's
    weight is its number of draws, and `rebalance` evens out the classes of each sample.
    """

    cdef Ranks ranks
    cdef const int32_t[::1] labels
    cdef const int32_t[:, ::1] classes_of
    cdef const double[::1] weights
    cdef const uint32_t[::1] seeds
    cdef Bootstrap bootstrap
    cdef bint weighted, whole, rebalance, alone
    cdef Py_ssize_t n_classes
    cdef object class_counts, rules, finish
    cdef list growers, trees

    def __init__(self, Ranks ranks, labels, classes_of, class_counts, weights, bint whole,
                 Bootstrap bootstrap, bint rebalance, rules):
        self.ranks, self.labels, self.classes_of, self.rules = ranks, labels, classes_of, rules
        self.class_counts, self.n_classes = class_counts, sum(class_counts)
        self.weights, self.weighted, self.whole = weights, weights is not None, whole
        self.bootstrap, self.rebalance = bootstrap, rebalance

    def grow(self, seeds, finish):
        """Return finish(codes, payload, labels, weights, extras, survives_cast) for each tree."""
        cdef Py_ssize_t index, n_trees = len(seeds)
        self.seeds, self.finish, self.trees = seeds, finish, [None] * n_trees
        self.growers, self.alone = [None] * thread_count(), n_trees < thread_count()
        with nogil:
            if self.alone:
                for index in range(n_trees):
                    self.chunk(index, 0)
            else:
                self.run(n_trees)
        self.growers = None
        return self.trees

    cdef Grower grower_for(self, int worker):
        if self.growers[worker] is None:
            rules = self.rules
            splitters = [
                Splitter(
                    self.ranks,
                    CutSearch(rules.entropy, self.classes_of, self.class_counts, rules.min_leaf),
                    rules.at_random, rules.directions,
                )
                for _ in range(len(self.growers) if self.alone else 1)
            ]
            self.growers[worker] = Grower(splitters, rules)
        return self.growers[worker]

    cdef int chunk(self, Py_ssize_t index, int worker) except -1 nogil:
        cdef double* balanced = <double*>allocate(self.ranks.n * self.rebalance, sizeof(double))
        try:
            with gil:
                grower = self.grower_for(worker)
                with nogil:
                    self.plant(grower, self.seeds[index], balanced)
                self.trees[index] = self.finish(*self.stored(grower))
        finally:
            free(balanced)
        return 0

    cdef int plant(self, Grower grower, uint32_t seed, double* balanced) except -1 nogil:
        cdef int32_t* counts = grower.rows[1]
        cdef const double* fractional = NULL if self.whole else &self.weights[0]
        cdef Py_ssize_t i, n_rows = 0
        cdef double total = 0, weight
        cdef bint drawn = self.bootstrap is not None
        if drawn:
            self.bootstrap.count(seed, counts)
        if self.rebalance:
            self.balance(counts, balanced)
            fractional = balanced
        for i in range(self.ranks.n):
            weight = (
                fractional[i] if fractional else counts[i] if drawn
                else self.weights[i] if self.weighted else 1
            )
            grower.rows[0][n_rows] = i
            grower.tags[0][n_rows] = self.labels[i] | (
                0 if fractional else <Tag><long long>weight << LABEL_BITS
            )
            n_rows, total = n_rows + (weight > 0), total + weight
        return grower.grow(n_rows, fractional, total, seed, self.alone)

    cdef int balance(self, const int32_t* counts, double* weights) except -1 nogil:
        cdef double* totals = zeros(self.n_classes)
        cdef Py_ssize_t i, output, n_present
        for i in range(self.ranks.n):
            weights[i] = counts[i]
        for output in range(self.classes_of.shape[1]):
            n_present = 0
            for i in range(self.ranks.n):
                n_present += counts[i] > 0 and totals[self.classes_of[self.labels[i], output]] == 0
                totals[self.classes_of[self.labels[i], output]] += counts[i]
            for i in range(self.ranks.n):
                if counts[i]:
                    weights[i] *= self.bootstrap.n_draws / (
                        n_present * totals[self.classes_of[self.labels[i], output]]
                    )
        free(totals)
        return 0

    cdef tuple stored(self, Grower grower):
        cdef Py_ssize_t n_nodes = grower.n_nodes, n_extras = 0, room = 0, at
        cdef Node* node
        for at in range(n_nodes):
            node = grower.nodes + at
            if not node.left:
                room += min(node.count * self.classes_of.shape[1], self.n_classes)
            elif node.rule.kind != Kind.NARROW:
                n_extras += 1 + node.rule.n_codes
        cdef int32_t[::1] codes = np.empty(n_nodes, np.int32), labels = np.empty(room + 1, np.int32)
        cdef uint32_t[::1] payload = np.zeros(n_nodes, np.uint32)
        cdef double[::1] weights = np.empty(room + 1), extras = np.empty(n_extras + 1)
        cdef double[::1] totals = np.zeros(self.n_classes)
        cdef Written out = Written(&codes[0], &payload[0], &labels[0], &weights[0], &extras[0], 0,
                                   True)
        with nogil:
            self.write(grower, &out, &totals[0])
        return (
            codes.base, payload.base, labels.base[:out.n_entries].copy(),
            weights.base[:out.n_entries].copy(), extras.base[:n_extras], out.survives_cast,
        )

    cdef void write(self, Grower grower, Written* out, double* totals) noexcept nogil:
        cdef int32_t* stack = grower.hands.stack
        cdef Py_ssize_t height = 1, at = 0, i
        cdef double* extras = out.extras
        cdef const Node* node
        stack[0] = 0
        while height:
            height -= 1
            node = grower.nodes + stack[height]
            if not node.left:
                out.codes[at] = -self.write_leaf(grower, grower.span(node), out, totals)
                out.payload[at] = node.count
                at += 1
                continue
            out.codes[at] = split_code(node.rule.feature, node.rule.kind, node.rule.missing_left)
            if node.rule.kind == Kind.NARROW:
                out.payload[at] = float_bits(node.rule.threshold)
            else:
                extras[0] = node.rule.threshold if node.rule.kind == Kind.WIDE else node.rule.n_codes
                for i in range(node.rule.n_codes):
                    extras[1 + i] = node.rule.codes[i]
                extras += 1 + node.rule.n_codes
                # Any large data set has a few neighbours that float32 happens to merge. More than
                # that, and the feature needs float64.
                if node.rule.merged > min(8, grower.nodes[0].count // 16):
                    out.survives_cast = False
            stack[height], stack[height + 1] = node.left + 1, node.left
            height, at = height + 2, at + 1

    cdef Py_ssize_t write_leaf(
        self, Grower grower, Span leaf, Written* out, double* totals
    ) noexcept nogil:
        cdef int32_t* labels = out.labels + out.n_entries
        cdef Py_ssize_t i, output, count = 0, k
        for i in range(leaf.count):
            for output in range(self.classes_of.shape[1]):
                k = labels[count] = self.classes_of[leaf.tags[i] & LABEL_MASK, output]
                count += totals[k] == 0
                totals[k] += (
                    grower.fractional[leaf.rows[i]] if grower.fractional
                    else leaf.tags[i] >> LABEL_BITS
                )
        for i in range(count):
            out.weights[out.n_entries + i], totals[labels[i]] = totals[labels[i]], 0
        out.n_entries += count
        return count
