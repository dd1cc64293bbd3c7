"""Euclidean neighbours through a certified 16-bit screen.

Rows are centred, scaled and rounded to int16, so screened distances are exact integers, and by
the triangle inequality each is within the two rounding errors of the true one. Only rows that this
cannot rule out are measured. A far-out row is first pulled in to the ball that int16 can hold.
That never lengthens a distance, so it can still be ruled out, but it cannot rule out others.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, int16_t, int32_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from ..memory cimport allocate, pieces, round_up
from ..pool cimport Job, poll
from .nearest cimport Best, Ruler, Search
from .rows cimport Rows
from .vectors cimport (
    DOUBLES, FLOATS, TILE_ROWS, TILE_VECTORS, dot, dot_pairs, lane_sum, less_bits_int, load,
    lowest_bit, maximum_int, multiply_add, prefetch, splat, splat_int, store, vdouble, vint,
)

cdef enum:
    WIDE = TILE_VECTORS * FLOATS  # rows in a panel
    RADIUS = 30000  # keeps x.y - |y|**2 / 2 within int32
    FEW = 16  # up to this k, a query's limit follows every candidate
    SPARE = 96  # room for candidates beyond 2k


cdef struct Rounded:
    int32_t half_norm
    double error
    bint pulled_in


cdef inline double spread(
    const double* x, const double* centre, double scale, Py_ssize_t d, double* out
) noexcept nogil:
    cdef vdouble value, total = splat(0)
    cdef double rest = 0
    cdef Py_ssize_t j
    for j in range(d // DOUBLES):
        value = (load(x + j * DOUBLES) - load(centre + j * DOUBLES)) * splat(scale)
        store(out + j * DOUBLES, value)
        total = multiply_add(value, value, total)
    for j in range(d - d % DOUBLES, d):
        out[j] = (x[j] - centre[j]) * scale
        rest += out[j] * out[j]
    return lane_sum(total) + rest


cdef class Screen:
    """The screen over rows `members` of a plain matrix."""

    cdef Py_ssize_t n, d, pairs
    cdef const int32_t[::1] members
    cdef const double[::1] centre
    cdef double scale, error
    cdef bint directions
    cdef int32_t* panels  # in each: -|y|**2 / 2 for WIDE rows, then their pairs of columns
    cdef uint8_t[::1] pulled_in

    def __init__(self, rows, members, centre, double radius, bint directions):
        cdef Rounding job = Rounding()
        job.screen, job.rows = self, Rows(rows)
        self.members, self.centre, self.scale = members, centre, RADIUS / radius
        self.directions = directions
        self.n, self.d, self.pairs = len(members), job.rows.d, pieces(job.rows.d, 2)
        cdef Py_ssize_t n_panels = pieces(self.n, WIDE)
        self.panels = <int32_t*>allocate(n_panels * WIDE * (self.pairs + 1), sizeof(int32_t))
        self.pulled_in = np.empty(self.n, np.uint8)
        job.panels_per_chunk = pieces(1 << 15, WIDE * (self.d + 8))
        job.errors = errors = np.zeros(pieces(n_panels, job.panels_per_chunk))
        with nogil:
            job.run(job.errors.shape[0])
        self.error = errors.max()

    def __dealloc__(self):
        free(self.panels)

    cdef Rounded round(self, const double* x, double* work, int16_t* out) noexcept nogil:
        """Write a row as int16. `work` and `out` have room for a whole number of FLOATS."""
        cdef Py_ssize_t j, room = round_up(self.d, FLOATS)
        cdef double norm = spread(x, &self.centre[0], self.scale, self.d, work), shrink = 1
        cdef vdouble value, whole, total = splat(0), lost = splat(0)
        cdef bint pulled_in = not norm <= <double>RADIUS * RADIUS
        if not norm < INFINITY:
            memset(out, 0, room * sizeof(int16_t))
            return Rounded(0, 3 * RADIUS, True)
        if pulled_in:
            shrink = RADIUS / sqrt(norm)
        for j in range(self.d, room):
            work[j] = 0
        for j in range(room // DOUBLES):
            value = load(work + j * DOUBLES) * splat(shrink)
            whole = (value + splat(6755399441055744.0)) - splat(6755399441055744.0)
            total, value = multiply_add(whole, whole, total), value - whole
            lost = multiply_add(value, value, lost)
            store(work + j * DOUBLES, whole)
        for j in range(room):
            out[j] = <int16_t><int32_t>work[j]
        # A row of zeros has no direction, and is placed nearer to the others than its cosine is.
        pulled_in |= self.directions and not dot(x, x, self.d)
        return Rounded(<int32_t>(lane_sum(total) / 2), sqrt(lane_sum(lost)) + 1e-6, pulled_in)

    def search(self, Ruler ruler, queries, placed, distances, found):
        """Write each query's neighbours; return the queries that the screen is too coarse for."""
        cdef ScreenSearch job = ScreenSearch.__new__(ScreenSearch)
        job.bind(ruler, queries, placed, distances, found)
        if job.placed.d != self.d or not job.placed.plain:
            raise ValueError("Queries and training rows differ in their columns or layout.")
        job.screen, job.capacity = self, round_up(2 * job.k + SPARE, FLOATS)
        # A few queries do not repay the packing of float64 tiles.
        job.patience = INT32_MAX if job.n_queries < 16 else 4 * job.capacity + self.n // 32
        job.abandoned, job.blur = [], ruler.radius(0) * self.scale
        job.launch(self.n * (self.d + 8) // 32, 384)
        return job.abandoned


cdef class Rounding(Job):
    cdef Screen screen
    cdef Rows rows
    cdef double[::1] errors
    cdef Py_ssize_t panels_per_chunk

    cdef int chunk(self, Py_ssize_t index, int worker) except -1 nogil:
        cdef Py_ssize_t d = self.rows.d, pairs = self.screen.pairs, n = self.screen.n, i, j
        cdef Py_ssize_t first = index * self.panels_per_chunk * WIDE, room = round_up(d, FLOATS)
        cdef double* work = <double*>allocate(2 * room, sizeof(double))
        cdef const double* rows = <const double*>self.rows.data
        cdef int32_t* whole = <int32_t*>(work + room)
        cdef int32_t* lane
        cdef Rounded rounded
        cdef double error = 0
        for i in range(first, min(first + self.panels_per_chunk * WIDE, round_up(n, WIDE))):
            lane = self.screen.panels + i // WIDE * WIDE * (pairs + 1) + i % WIDE
            if i < n:
                for j in range(pieces(min(d, 128), 8)):
                    prefetch(rows + self.screen.members[min(i + 4, n - 1)] * d + 8 * j)
                rounded = self.screen.round(rows + self.screen.members[i] * d, work,
                                            <int16_t*>whole)
                error, lane[0] = max(error, rounded.error), -rounded.half_norm
                self.screen.pulled_in[i] = rounded.pulled_in
            else:
                lane[0] = INT32_MIN
                memset(whole, 0, pairs * sizeof(int32_t))
            for j in range(pairs):
                lane[(j + 1) * WIDE] = whole[j]
        self.errors[index] = error
        free(work)
        return 0


cdef struct Query:
    # A row's gain, x.y - |y|**2 / 2, is higher the nearer it is. It must exceed `limit`.
    int32_t limit
    Rounded rounded
    int32_t top[FEW]
    Py_ssize_t count
    Py_ssize_t measured
    int32_t* gains
    int32_t* places


cdef struct Hit:
    # A query's gains on one panel, at least one of which is over its limit.
    vint gains[TILE_VECTORS]


cdef inline Py_ssize_t screen_tile(
    int height, const int32_t* rows, Py_ssize_t step, const vint* panel, Py_ssize_t pairs,
    const Query* queries, Py_ssize_t first, Hit* hits, int32_t* owners, Py_ssize_t n_hits,
) noexcept nogil:
    # Every query's gains are stored, but the cursor moves on only after a hit: no branch to miss.
    cdef vint gain[TILE_ROWS * TILE_VECTORS]
    cdef vint x, highest
    cdef Py_ssize_t i, j, v
    for i in range(height):
        for v in range(TILE_VECTORS):
            gain[i * TILE_VECTORS + v] = panel[v]
    for j in range(pairs):
        for i in range(height):
            x = splat_int(rows[(first + i) * step + j])
            for v in range(TILE_VECTORS):
                gain[i * TILE_VECTORS + v] = dot_pairs(
                    gain[i * TILE_VECTORS + v], x, panel[(j + 1) * TILE_VECTORS + v]
                )
    for i in range(height):
        highest = gain[i * TILE_VECTORS]
        for v in range(TILE_VECTORS):
            highest = maximum_int(highest, gain[i * TILE_VECTORS + v])
            hits[n_hits].gains[v] = gain[i * TILE_VECTORS + v]
        owners[n_hits] = first + i
        n_hits += less_bits_int(splat_int(queries[first + i].limit), highest) != 0
    return n_hits


cdef Py_ssize_t screen_panel(
    const int32_t* rows, Py_ssize_t step, const vint* panel, Py_ssize_t pairs,
    const Query* queries, Py_ssize_t count, Hit* hits, int32_t* owners,
) noexcept nogil:
    cdef Py_ssize_t i, n_hits = 0
    for i in range(count // TILE_ROWS):
        n_hits = screen_tile(TILE_ROWS, rows, step, panel, pairs, queries, i * TILE_ROWS, hits,
                             owners, n_hits)
    for i in range(count - count % TILE_ROWS, count):
        n_hits = screen_tile(1, rows, step, panel, pairs, queries, i, hits, owners, n_hits)
    return n_hits


cdef class ScreenSearch(Search):
    cdef Screen screen
    cdef Py_ssize_t capacity, patience
    cdef double blur  # how far apart rows can be that the ruler cannot tell apart
    cdef list abandoned

    cdef int search(self, Best* best, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t d = self.screen.d, pairs = self.screen.pairs, room = round_up(d, FLOATS)
        cdef Py_ssize_t step = room // 2, i, j, p, n_hits
        cdef Hit* hits = <Hit*>allocate(
            (count + 1) * (sizeof(Hit) + sizeof(Query) + 4 * (1 + step + 2 * self.capacity))
            + room * sizeof(double), 1
        )
        cdef double* work = <double*>(hits + count + 1)
        cdef Query* queries = <Query*>(work + room)
        cdef int32_t* rows = <int32_t*>(queries + count)
        cdef int32_t* candidates = rows + count * step
        cdef int32_t* owners = candidates + 2 * count * self.capacity
        try:
            for i in range(count):
                queries[i].rounded = self.screen.round(
                    <const double*>self.placed.data + best[i].query * d, work,
                    <int16_t*>(rows + i * step),
                )
                queries[i].rounded.error += self.screen.error + best[i].slack * self.screen.scale
                queries[i].limit, queries[i].count, queries[i].measured = INT32_MIN, 0, 0
                queries[i].gains = candidates + 2 * i * self.capacity
                queries[i].places = queries[i].gains + self.capacity
                for j in range(FEW):
                    queries[i].top[j] = INT32_MIN
            for p in range(pieces(self.screen.n, WIDE)):
                n_hits = screen_panel(
                    rows, step, <const vint*>(self.screen.panels + p * WIDE * (pairs + 1)), pairs,
                    queries, count, hits, owners,
                )
                for i in range(n_hits):
                    self.take(queries + owners[i], best + owners[i], hits + i, p * WIDE)
                if p % 64 == 63:
                    poll()
            for i in range(count):
                self.thin(queries + i)
                self.fetch(queries + i)
            for i in range(count):
                if queries[i].limit == INT32_MAX:
                    with gil:
                        self.abandoned.append(best[i].query)
                else:
                    self.measure(queries + i, best + i)
        finally:
            free(hits)
        return 0

    cdef inline void take(
        self, Query* query, Best* best, const Hit* hit, Py_ssize_t start
    ) noexcept nogil:
        """Add a panel's rows that are over the limit to the query's candidates."""
        cdef unsigned long long lanes = 0
        cdef Py_ssize_t v, place
        cdef int32_t gain, kept
        cdef bint bounding = self.k <= FEW and not query.rounded.pulled_in
        for v in range(TILE_VECTORS):
            lanes |= <unsigned long long>less_bits_int(
                splat_int(query.limit), hit.gains[v]
            ) << v * FLOATS
        while lanes:
            place, lanes = start + lowest_bit(lanes), lanes & (lanes - 1)
            gain = (<const int32_t*>hit)[place - start]
            query.gains[query.count], query.places[query.count] = gain, place
            query.count += gain > query.limit
            if bounding and not self.screen.pulled_in[place]:
                for v in range(self.k):
                    kept = max(query.top[v], gain)
                    gain, query.top[v] = min(query.top[v], gain), kept
            if query.count == self.capacity:
                self.make_room(query, best)
        if bounding:
            self.limit_by_gain(query, query.top[self.k - 1])

    cdef inline void limit_by_gain(self, Query* query, int32_t gain) noexcept nogil:
        """Tighten the limit, given that k rows have at least this gain."""
        cdef double screened = sqrt(2 * (<double>query.rounded.half_norm - gain + 1))
        if gain != INT32_MIN:
            self.limit_by_radius(query, screened * (1 + 1e-8) + query.rounded.error + self.blur)

    cdef inline void limit_by_radius(self, Query* query, double radius) noexcept nogil:
        radius += query.rounded.error
        cdef double lowest = query.rounded.half_norm - radius * radius / 2 - 2
        if lowest > query.limit:
            query.limit = <int32_t>lowest

    cdef void thin(self, Query* query) noexcept nogil:
        """Drop the candidates that the limit has passed."""
        cdef Py_ssize_t i, kept = 0
        if self.k > FEW and not query.rounded.pulled_in:
            self.limit_by_gain(query, self.kth_gain(query))
        for i in range(query.count):
            query.gains[kept], query.places[kept] = query.gains[i], query.places[i]
            kept += query.gains[i] > query.limit
        query.count = kept

    cdef int32_t kth_gain(self, Query* query) noexcept nogil:
        # Bisection on the value: each round is one vectorised count.
        cdef long long low = INT32_MIN, high = INT32_MAX
        cdef int32_t middle, above, wanted = self.k
        cdef Py_ssize_t i
        for i in range(query.count):
            wanted += self.screen.pulled_in[query.places[i]]
        while high - low > 1:
            middle, above = (low + high) >> 1, 0
            for i in range(query.count):
                above += query.gains[i] >= middle
            if above >= wanted:
                low = middle
            else:
                high = middle
        return low

    cdef void make_room(self, Query* query, Best* best) noexcept nogil:
        self.thin(query)
        if query.count > self.k + (self.capacity - self.k) // 2:
            self.fetch(query)
            self.measure(query, best)
            self.settle(best)
            self.limit_by_radius(query, self.reach(best) * self.screen.scale)
            if query.measured > self.patience:
                query.limit = INT32_MAX

    cdef void fetch(self, Query* query) noexcept nogil:
        """Replace the candidates' places by their rows, and start loading those."""
        cdef Py_ssize_t i
        for i in range(query.count):
            query.places[i] = self.screen.members[query.places[i]]
            prefetch(self.ruler.rows.data + query.places[i] * self.ruler.rows.row_step)

    cdef void measure(self, Query* query, Best* best) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(query.count):
            self.consider(best, query.places[i])
        query.measured += query.count
        query.count = 0
