"""Euclidean or Manhattan neighbours through a certified integer screen.

Only the rows that their distances on a `Grid` cannot rule out are measured. A row's *gain* for a
query x is x.y - |y|**2 / 2, or sum(min(x, y)) - sum(y) / 2: higher the nearer it is.

Wide rows can be screened twice. The tiles then read only a *sketch*, fewer columns or fewer bits
whose distances bound the true ones from below. Just the rows that pass it have their full gains
computed.
"""

from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint32_t
from libc.stdlib cimport free

from ..memory cimport allocate, pieces, round_up
from ..pool cimport poll
from .grid cimport WIDE, Form, Grid, Rounded
from .nearest cimport Best, Ruler, Search
from .rows cimport Rows
from .vectors cimport (
    FLOATS, TILE_ROWS, TILE_VECTORS, dot_bytes, dot_pairs, lane_sum_int, less_bits_int, lowest_bit,
    maximum_int, minimum_pairs, prefetch, splat_int, vint,
)

cdef enum:
    FEW = 16  # up to this k, a query's limit follows every candidate
    MOST_QUERIES = 256  # in a batch
    SPARE = 96  # room for candidates beyond 2k


cdef struct Query:
    int32_t limit  # what a gain must exceed
    int32_t* first_limit  # the same for the tiles, which differs if they read a sketch
    Rounded rounded, sketched
    const int32_t* row
    int32_t top[FEW]
    Py_ssize_t count
    Py_ssize_t measured
    int32_t* gains
    int32_t* places


cdef struct Hit:
    # A query's gains on one panel, at least one of which is over its limit.
    vint gains[TILE_VECTORS]


cdef struct Batch:
    # The queries as the tiles read them, and where the tiles put their hits.
    int32_t* rows
    int32_t* limits
    Py_ssize_t count, step, words
    Hit* hits
    uint32_t* owners  # the panel times MOST_QUERIES, plus the query


cdef inline Py_ssize_t screen_tile(
    Form form, int height, Batch batch, const vint* panel, Py_ssize_t p, Py_ssize_t first,
    Py_ssize_t n_hits,
) noexcept nogil:
    # Every query's gains are stored, but the cursor moves on only after a hit: no branch to miss.
    cdef vint gain[TILE_ROWS * TILE_VECTORS]
    cdef vint x, y, highest
    cdef Py_ssize_t i, j, v, at
    for i in range(height):
        for v in range(TILE_VECTORS):
            gain[i * TILE_VECTORS + v] = panel[v]
    for j in range(batch.words):
        for i in range(height):
            x = splat_int(batch.rows[(first + i) * batch.step + j])
            for v in range(TILE_VECTORS):
                at, y = i * TILE_VECTORS + v, panel[(j + 1) * TILE_VECTORS + v]
                if form == Form.BYTES:
                    gain[at] = dot_bytes(gain[at], x, y)
                elif form == Form.BOX:
                    gain[at] = dot_pairs(gain[at], minimum_pairs(x, y), splat_int(0x10001))
                else:
                    gain[at] = dot_pairs(gain[at], x, y)
    for i in range(height):
        highest = gain[i * TILE_VECTORS]
        for v in range(TILE_VECTORS):
            highest = maximum_int(highest, gain[i * TILE_VECTORS + v])
            batch.hits[n_hits].gains[v] = gain[i * TILE_VECTORS + v]
        batch.owners[n_hits] = p * MOST_QUERIES + first + i
        n_hits += less_bits_int(splat_int(batch.limits[first + i]), highest) != 0
    return n_hits


cdef inline Py_ssize_t screen_tiles(
    Form form, int height, Batch batch, const vint* panels, Py_ssize_t n_panels
) noexcept nogil:
    cdef Py_ssize_t i, p, n_hits = 0
    cdef const vint* panel
    for p in range(n_panels):
        panel = panels + p * TILE_VECTORS * (batch.words + 1)
        for i in range(batch.count // height):
            n_hits = screen_tile(form, height, batch, panel, p, i * height, n_hits)
        for i in range(batch.count - batch.count % height, batch.count):
            n_hits = screen_tile(form, 1, batch, panel, p, i, n_hits)
    return n_hits


cdef Py_ssize_t screen_panels(
    Form form, Batch batch, const vint* panels, Py_ssize_t n_panels
) noexcept nogil:
    if form == Form.BOX:
        return screen_tiles(Form.BOX, 3, batch, panels, n_panels)
    if form == Form.BYTES:
        return screen_tiles(Form.BYTES, TILE_ROWS, batch, panels, n_panels)
    return screen_tiles(Form.BALL, TILE_ROWS, batch, panels, n_panels)


cdef inline int32_t row_product(const vint* x, const vint* y, Py_ssize_t n_vectors) noexcept nogil:
    cdef vint even = splat_int(0), odd = splat_int(0)
    cdef Py_ssize_t v
    for v in range(n_vectors >> 1):
        even, odd = dot_pairs(even, x[2 * v], y[2 * v]), dot_pairs(odd, x[2 * v + 1], y[2 * v + 1])
    if n_vectors & 1:
        even = dot_pairs(even, x[n_vectors - 1], y[n_vectors - 1])
    return lane_sum_int(even + odd)


cdef inline void raise_limit(
    int32_t* limit, Rounded query, double radius, bint manhattan
) noexcept nogil:
    # To just under the least gain of a row within `radius`, in the grid's units.
    radius += query.error
    cdef double lowest = query.half_size - (radius if manhattan else radius * radius) / 2 - 3
    if lowest > limit[0]:
        limit[0] = <int32_t>lowest


def search_grid(Grid grid, Grid sketch, sketched, Ruler ruler, queries, placed, distances, found):
    """Write each query's neighbours; return the queries that the grid is too coarse for.

    With a `sketch` of the same members, `sketched` holds the queries' and `grid` is by rows.
    """
    cdef ScreenSearch job = ScreenSearch.__new__(ScreenSearch)
    job.bind(ruler, queries, placed, distances, found)
    job.grid, job.tiled, job.sketching = grid, sketch or grid, sketch is not None
    job.sketched = Rows(sketched) if job.sketching else job.placed
    if (job.placed.d, job.sketched.d) != (grid.d, job.tiled.d) or not job.sketched.plain:
        raise ValueError("Queries and training rows differ in their columns or layout.")
    job.capacity = round_up(2 * job.k + SPARE, FLOATS)
    job.patience = 4 * job.capacity + grid.n // 32
    job.abandoned, job.blur = [], ruler.radius(0) * grid.scale
    job.launch(grid.n * (grid.d + 8) // 32, 240)
    return job.abandoned


cdef class ScreenSearch(Search):
    cdef Grid grid, tiled
    cdef Rows sketched
    cdef bint sketching
    cdef Py_ssize_t capacity, patience
    cdef double blur  # how far apart rows can be that the ruler cannot tell apart
    cdef list abandoned

    cdef int search(self, Best* best, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t step = self.tiled.step, whole_step = self.grid.step * self.sketching, i, p
        cdef Py_ssize_t room = 4 * max(step, whole_step)
        cdef Batch batch = Batch(NULL, NULL, count, step, self.tiled.words, NULL, NULL)
        # With few queries, a call has to cover several panels to repay itself.
        cdef Py_ssize_t run = pieces(32, count), n_panels = pieces(self.grid.n, WIDE), owner, turn
        batch.hits = <Hit*>allocate(
            (count * run + 1) * (sizeof(Hit) + 4) + room * sizeof(double)
            + count * (sizeof(Query) + 4 * (1 + step + whole_step + 2 * self.capacity)), 1
        )
        batch.rows = <int32_t*>(batch.hits + count * run + 1)
        cdef int32_t* whole_rows = batch.rows + count * step
        cdef double* work = <double*>(whole_rows + count * whole_step)
        cdef Query* queries = <Query*>(work + room)
        cdef int32_t* candidates = <int32_t*>(queries + count)
        batch.limits = candidates + 2 * count * self.capacity
        batch.owners = <uint32_t*>(batch.limits + count)
        try:
            for i in range(count):
                queries[i].gains, queries[i].first_limit = candidates, batch.limits + i
                queries[i].places = candidates + self.capacity
                candidates += 2 * self.capacity
                self.start(queries + i, best + i, work, batch.rows + i * step,
                           whole_rows + i * whole_step)
            for turn in range(pieces(n_panels, run)):
                p = turn * run
                for i in range(WIDE * whole_step // 16 if count >= 2 * WIDE else 0):
                    prefetch(self.grid.cells + p * WIDE * whole_step + 16 * i)
                for i in range(screen_panels(
                    self.tiled.form, batch,
                    <const vint*>(self.tiled.cells + p * WIDE * (batch.words + 1)),
                    min(run, n_panels - p),
                )):
                    owner = batch.owners[i] % MOST_QUERIES
                    self.take(queries + owner, best + owner, batch.hits + i,
                              (p + batch.owners[i] // MOST_QUERIES) * WIDE)
                if turn % 64 == 63:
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
            free(batch.hits)
        return 0

    cdef void start(
        self, Query* query, Best* best, double* work, int32_t* tiled_row, int32_t* whole_row
    ) noexcept nogil:
        cdef Py_ssize_t j
        query.row = whole_row
        query.rounded = query.sketched = self.tiled.round(
            <const double*>self.sketched.data + best.query * self.tiled.d, work, tiled_row, True
        )
        if self.sketching:
            query.rounded = self.grid.round(
                <const double*>self.placed.data + best.query * self.grid.d, work, whole_row, True
            )
        query.rounded.error += self.grid.error + best.slack * self.grid.scale
        query.sketched.error += self.tiled.error + best.slack * self.tiled.scale
        query.limit = query.first_limit[0] = INT32_MIN
        query.count = query.measured = 0
        for j in range(FEW):
            query.top[j] = INT32_MIN

    cdef inline void take(
        self, Query* query, Best* best, const Hit* hit, Py_ssize_t start
    ) noexcept nogil:
        """Add a panel's rows that are over the limit to the query's candidates."""
        cdef unsigned long long lanes = 0
        cdef Py_ssize_t v, place
        cdef int32_t gain, kept, last = query.top[min(self.k, <Py_ssize_t>FEW) - 1]
        cdef bint bounding = self.k <= FEW and not query.rounded.pulled_in
        for v in range(TILE_VECTORS):
            lanes |= <unsigned long long>less_bits_int(
                splat_int(query.first_limit[0]), hit.gains[v]
            ) << v * FLOATS
        lanes &= ~0ULL >> max(64 - (self.grid.n - start), 0)
        while lanes:
            place, lanes = start + lowest_bit(lanes), lanes & (lanes - 1)
            gain = (<const int32_t*>hit)[place - start]
            if self.sketching:
                gain = self.grid.offsets[place] + row_product(
                    <const vint*>query.row, <const vint*>(self.grid.cells + place * self.grid.step),
                    self.grid.step // FLOATS,
                )
                if gain <= query.limit:
                    continue
            query.gains[query.count], query.places[query.count] = gain, place
            query.count += gain > query.limit
            if bounding and not self.grid.pulled_in[place]:
                for v in range(self.k):
                    kept = max(query.top[v], gain)
                    gain, query.top[v] = min(query.top[v], gain), kept
            if query.count == self.capacity:
                self.make_room(query, best)
        if bounding and query.top[self.k - 1] > last:
            self.limit_by_gain(query, query.top[self.k - 1])

    cdef inline void limit_by_gain(self, Query* query, int32_t gain) noexcept nogil:
        """Tighten the limit, given that k rows have at least this gain."""
        cdef double apart = 2 * (<double>query.rounded.half_size - gain + 1)
        if gain != INT32_MIN:
            apart = apart if self.grid.form == Form.BOX else sqrt(apart)
            self.limit_by_radius(query, apart * (1 + 1e-8) + query.rounded.error + self.blur)

    cdef inline void limit_by_radius(self, Query* query, double radius) noexcept nogil:
        raise_limit(&query.limit, query.rounded, radius, self.grid.form == Form.BOX)
        if self.sketching:
            raise_limit(query.first_limit, query.sketched,
                        radius * self.tiled.scale / self.grid.scale, False)
        else:
            query.first_limit[0] = query.limit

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
            wanted += self.grid.pulled_in[query.places[i]]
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
            self.limit_by_radius(query, self.reach(best) * self.grid.scale)
            if query.measured > self.patience:
                query.limit = query.first_limit[0] = INT32_MAX

    cdef void fetch(self, Query* query) noexcept nogil:
        """Replace the candidates' places by their rows, and start loading those."""
        cdef Py_ssize_t i
        for i in range(query.count):
            query.places[i] = self.grid.members[query.places[i]]
            prefetch(self.ruler.rows.data + query.places[i] * self.ruler.rows.row_step)

    cdef void measure(self, Query* query, Best* best) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(query.count):
            self.consider(best, query.places[i])
        query.measured += query.count
        query.count = 0
