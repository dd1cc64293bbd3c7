from libc.stdint cimport int32_t, uint8_t

from .vectors cimport FLOATS, TILE_VECTORS

cdef enum:
    WIDE = TILE_VECTORS * FLOATS  # rows in a panel


cpdef enum Form:
    BALL  # int16, for the Euclidean distance
    BOX  # int16, for the Manhattan distance
    BYTES  # int8 in a box, for the Euclidean distance


cdef struct Rounded:
    int32_t half_size  # of |x|**2, or for the Manhattan distance of sum(x), rounded down
    double error
    bint pulled_in


cdef class Grid:
    cdef Py_ssize_t n, d, words, step  # a row fills `words` int32, and has room for `step`
    cdef const int32_t[::1] members
    cdef const double[::1] centre
    cdef double scale, error, reach
    cdef Form form
    cdef bint directions, by_rows
    cdef int32_t* cells
    cdef int32_t[::1] offsets
    cdef uint8_t[::1] pulled_in

    cdef Rounded round(self, const double* x, double* work, int32_t* out, bint query) noexcept nogil
