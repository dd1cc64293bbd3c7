"""Neighbours through a balanced k-d tree whose leaves are scanned a vector at a time.

Every split is at the median, so the tree needs no pointers: node i has children 2i and 2i + 1,
and a node's rows are a known range.
"""

import numpy as np

from libc.math cimport INFINITY, fabs, nextafter, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ..draws cimport draw_below
from ..memory cimport allocate, pieces, zeros
from ..pool cimport Job, poll
from .nearest cimport Best, Measure, Ruler, Search
from .panels cimport Term
from .rows cimport Rows
from .vectors cimport (
    DOUBLES, absolute, less_bits, load, lowest_bit, maximum, splat, store, vdouble,
)

cdef enum:
    LARGEST_LEAF = 64
    SAMPLE = 15
    BATCH = 128
    SHARED_LEVELS = 5  # split level by level this far down; below, a task is a whole subtree


cdef struct Split:
    double value
    Py_ssize_t column


cdef class KDTree:
    """The tree over rows `members` of a plain matrix, for a squared, absolute or largest gap."""

    cdef Py_ssize_t n, d, depth
    cdef Term term
    cdef int32_t[::1] members
    cdef double* points  # by rows while building; in the end each leaf is stored by columns
    cdef Split* splits

    def __init__(self, rows, members, Term term, Py_ssize_t leaf_size):
        cdef Building job = Building()
        job.tree, job.rows = self, Rows(rows)
        self.members, self.term = np.array(members), term
        self.n, self.d = len(members), job.rows.d
        while pieces(self.n, 1 << self.depth) > max(min(2 * leaf_size, LARGEST_LEAF), 2):
            self.depth += 1
        self.points = <double*>allocate(self.n * self.d + DOUBLES, sizeof(double))
        self.splits = <Split*>allocate(1 << self.depth, sizeof(Split))
        store(self.points + self.n * self.d, splat(0))
        job.last_level = min(self.depth, SHARED_LEVELS if self.n > 4096 else 0)
        with nogil:
            job.level = -1
            job.run(1 << job.last_level)
            while job.level < job.last_level:
                job.level += 1
                job.run(1 << job.level)

    def __dealloc__(self):
        free(self.points)
        free(self.splits)

    cdef inline Py_ssize_t first_row(self, Py_ssize_t node, Py_ssize_t level) noexcept nogil:
        return (node - (<Py_ssize_t>1 << level)) * self.n >> level

    cdef void build(self, Py_ssize_t node, Py_ssize_t level, double* work) noexcept nogil:
        cdef Py_ssize_t start = self.first_row(node, level), i, j
        cdef Py_ssize_t count = self.first_row(node + 1, level) - start
        cdef double* points = self.points + start * self.d
        if level < self.depth:
            self.split(node, level)
            self.build(2 * node, level + 1, work)
            self.build(2 * node + 1, level + 1, work)
            return
        memcpy(work, points, count * self.d * sizeof(double))
        for j in range(self.d):
            for i in range(count):
                points[j * count + i] = work[i * self.d + j]

    cdef void split(self, Py_ssize_t node, Py_ssize_t level) noexcept nogil:
        cdef Py_ssize_t start = self.first_row(node, level), stop = self.first_row(node + 1, level)
        cdef Py_ssize_t middle = self.first_row(2 * node + 1, level + 1), d = self.d, i, j, edge
        cdef Py_ssize_t column = level % d
        cdef double widest = 0, low, high, pivot
        cdef uint64_t stream = node
        for j in range(d):
            low, high = INFINITY, -INFINITY
            for i in range(SAMPLE):
                pivot = self.points[(start + (stop - start) * i // SAMPLE) * d + j]
                low, high = min(low, pivot), max(high, pivot)
            if high - low > widest:
                widest, column = high - low, j
        while True:  # quickselect, until the row at `middle` is in its sorted place
            pivot = self.guess(start, stop, middle, column, &stream)
            edge = self.partition(start, stop, column, pivot, False)
            if edge == middle:
                break
            if edge > middle:
                stop = edge
            elif edge > start:
                start = edge
            else:
                start = self.partition(start, stop, column, pivot, True)
                if start >= middle or start == edge:
                    break
        self.splits[node] = Split(pivot, column)

    cdef double guess(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t wanted, Py_ssize_t column,
        uint64_t* stream,
    ) noexcept nogil:
        """Return a value that would lie near position `wanted` if the range were sorted."""
        cdef double sample[SAMPLE]
        cdef double value, lower
        cdef Py_ssize_t size = SAMPLE if stop - start > 200 else 3, i, j
        for i in range(size):
            value = self.points[(start + draw_below(stream, stop - start)) * self.d + column]
            for j in range(i):
                lower = min(sample[j], value)
                value, sample[j] = max(sample[j], value), lower
            sample[i] = value
        return sample[(wanted - start) * size // (stop - start)]

    cdef Py_ssize_t partition(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t column, double pivot, bint inclusive
    ) noexcept nogil:
        # Misplaced rows are listed without branching, a batch from each side, and then swapped.
        cdef int32_t left[BATCH]
        cdef int32_t right[BATCH]
        cdef Py_ssize_t d = self.d, edge = start, a = start, b, n_left, n_right, i, j
        cdef const double* x = self.points + column
        cdef double* first
        cdef double* second
        if inclusive:
            pivot = nextafter(pivot, INFINITY)
        for i in range(start, stop):
            edge += x[i * d] < pivot
        b = edge
        while a < edge:
            n_left = n_right = 0
            while a < edge and n_left < BATCH:
                left[n_left] = a
                n_left, a = n_left + (not x[a * d] < pivot), a + 1
            while n_right < n_left:
                right[n_right] = b
                n_right, b = n_right + (x[b * d] < pivot), b + 1
            for i in range(n_left):
                first, second = self.points + left[i] * d, self.points + right[i] * d
                for j in range(d):
                    first[j], second[j] = second[j], first[j]
                self.members[left[i]], self.members[right[i]] = (
                    self.members[right[i]], self.members[left[i]]
                )
        return edge

    def search(self, Ruler ruler, queries, placed, distances, found):
        """Write each query's neighbours."""
        cdef TreeSearch job = TreeSearch.__new__(TreeSearch)
        cdef Locating locating
        cdef const int32_t[::1] order
        job.bind(ruler, queries, placed, distances, found)
        if job.placed.d != self.d or not job.placed.plain:
            raise ValueError("Queries and training rows differ in their columns or layout.")
        job.tree = self
        # Under eight columns the ruler adds in order too, so a leaf's sums are its own to the bit.
        job.direct = ruler.measure == Measure.EUCLIDEAN and not ruler.weights and self.d < 8
        if job.n_queries > 2000 and self.n * self.d > 1 << 15:
            # In the order of their leaves, queries find what they need already in cache.
            locating = Locating()
            locating.tree, locating.queries = self, job.placed
            locating.leaves = leaves = np.empty(job.n_queries, np.int64)
            with nogil:
                locating.run(pieces(job.n_queries, 4096))
            leaves.sort()
            order = leaves.astype(np.int32)
            job.order = &order[0]
        job.launch(200 * (job.k + self.d), 512)


cdef class Building(Job):
    cdef KDTree tree
    cdef Rows rows
    cdef Py_ssize_t level, last_level

    cdef int chunk(self, Py_ssize_t index, int worker) except -1 nogil:
        cdef Py_ssize_t level = self.level if self.level >= 0 else self.last_level, i, j
        cdef Py_ssize_t node = (1 << level) + index, d = self.tree.d
        cdef const double* rows = <const double*>self.rows.data
        cdef double* work
        if self.level < 0:
            for i in range(self.tree.first_row(node, level), self.tree.first_row(node + 1, level)):
                for j in range(d):
                    self.tree.points[i * d + j] = rows[self.tree.members[i] * d + j]
        elif level < self.last_level:
            self.tree.split(node, level)
        else:
            work = <double*>allocate(LARGEST_LEAF * d, sizeof(double))
            self.tree.build(node, level, work)
            free(work)
        return 0


cdef class Locating(Job):
    cdef KDTree tree
    cdef Rows queries
    cdef long long[::1] leaves  # the leaf in the high half, and the query in the low

    cdef int chunk(self, Py_ssize_t index, int worker) except -1 nogil:
        cdef Py_ssize_t i, _, first = index * 4096, stop = min(first + 4096, self.queries.n)
        cdef const double* x = <const double*>self.queries.data
        cdef Split split
        for i in range(first, stop):
            self.leaves[i] = 1
        for _ in range(self.tree.depth):
            for i in range(first, stop):
                split = self.tree.splits[self.leaves[i]]
                self.leaves[i] += self.leaves[i] + (x[i * self.tree.d + split.column] > split.value)
        for i in range(first, stop):
            self.leaves[i] = self.leaves[i] << 32 | i
        return 0


cdef struct Walk:
    Best* best
    const double* x
    double* gaps  # from the query to the current cell, along each column
    double limit


cdef class TreeSearch(Search):
    cdef KDTree tree
    cdef bint direct

    cdef int search(self, Best* best, Py_ssize_t count) except -1 nogil:
        cdef double* gaps = zeros(self.tree.d)
        cdef Walk walk
        cdef Py_ssize_t i
        try:
            for i in range(count):
                walk = Walk(best + i, <const double*>self.placed.data + best[i].query * self.tree.d,
                            gaps, INFINITY)
                self.visit(&walk, 1, 0, 0)
                if i % 32 == 31:
                    poll()
        finally:
            free(gaps)
        return 0

    cdef void visit(
        self, Walk* walk, Py_ssize_t node, Py_ssize_t level, double bound
    ) noexcept nogil:
        if level == self.tree.depth:
            if self.tree.term == Term.SQUARED_GAP:
                self.scan(Term.SQUARED_GAP, walk, node)
            else:
                self.scan(self.tree.term, walk, node)
            return
        cdef Split split = self.tree.splits[node]
        cdef double gap = walk.x[split.column] - split.value, old = walk.gaps[split.column]
        cdef Py_ssize_t near = 2 * node + (gap > 0)
        self.visit(walk, near, level + 1, bound)
        gap = gap * gap if self.tree.term == Term.SQUARED_GAP else fabs(gap)
        bound = max(bound, gap) if self.tree.term == Term.LARGEST_GAP else bound + (gap - old)
        if not bound > walk.limit:
            walk.gaps[split.column] = gap
            self.visit(walk, near ^ 1, level + 1, bound)
            walk.gaps[split.column] = old

    cdef inline void scan(self, Term term, Walk* walk, Py_ssize_t node) noexcept nogil:
        cdef double values[LARGEST_LEAF]
        cdef Py_ssize_t start = self.tree.first_row(node, self.tree.depth), v, j, at
        cdef Py_ssize_t count = self.tree.first_row(node + 1, self.tree.depth) - start
        cdef const double* points = self.tree.points + start * self.tree.d
        cdef unsigned long long hits = 0
        cdef vdouble total, gap
        for v in range(pieces(count, DOUBLES)):
            total = splat(0)
            for j in range(self.tree.d):
                gap = load(points + j * count + v * DOUBLES) - splat(walk.x[j])
                if term == Term.SQUARED_GAP:
                    total = total + gap * gap
                elif term == Term.ABSOLUTE_GAP:
                    total = total + absolute(gap)
                else:
                    total = maximum(total, absolute(gap))
            store(values + v * DOUBLES, total)
            hits |= <unsigned long long>less_bits(splat(walk.limit), total) << v * DOUBLES
        hits = ~hits & (~0ULL >> (64 - count))
        cdef double cutoff = INFINITY
        if walk.limit == INFINITY and self.k <= 8 and count >= 2 * self.k:
            # The first leaf would offer nearly every row. Offer its nearest first.
            cutoff = kth_smallest(values, count, self.k)
            for at in range(count):
                hits &= ~(<unsigned long long>(values[at] <= cutoff) << at)
            self.take(term, walk, ~hits & (~0ULL >> (64 - count)), values, start)
            for at in range(count):
                hits &= ~(<unsigned long long>(values[at] > walk.limit) << at)
        self.take(term, walk, hits, values, start)

    cdef inline void take(
        self, Term term, Walk* walk, unsigned long long hits, const double* values, Py_ssize_t start
    ) noexcept nogil:
        cdef Py_ssize_t at, row
        cdef double reach
        while hits:
            at, hits = lowest_bit(hits), hits & (hits - 1)
            if values[at] > walk.limit:
                continue
            row = self.tree.members[start + at]
            if self.admit(walk.best, sqrt(values[at]), row) if self.direct else (
                self.consider(walk.best, row)
            ):
                reach = self.reach(walk.best)
                walk.limit = (reach * reach if term == Term.SQUARED_GAP else reach) + 1e-290


cdef inline double kth_smallest(
    const double* values, Py_ssize_t count, Py_ssize_t k
) noexcept nogil:
    # Of the minima of eight interleaved groups, which is an upper bound on the true one.
    cdef double lowest[8]
    cdef double result = INFINITY
    cdef Py_ssize_t i, j, below
    for j in range(8):
        lowest[j] = INFINITY
    for i in range(count):
        lowest[i & 7] = min(lowest[i & 7], values[i])
    for i in range(8):
        below = 0
        for j in range(8):
            below += lowest[j] <= lowest[i]
        result = min(result, lowest[i] if below >= k else INFINITY)
    return result
