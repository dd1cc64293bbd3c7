from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    MISSING = 0  # the key of NaN; other keys count from 1


cdef struct Column:
    # A dense column's keys take `width` bytes each. Sparse columns use Ranks' own arrays.
    const uint8_t* keys
    const double* levels  # the value of each key, if it was kept
    Py_ssize_t offset  # within a row of `by_rows`
    int32_t width
    int32_t n_levels
    bint has_missing
    bint categorical


cdef class Ranks:
    cdef readonly Py_ssize_t n, d
    cdef readonly bint sparse
    cdef readonly object source
    cdef Column* columns
    cdef uint8_t* packed
    cdef readonly Py_ssize_t used
    cdef uint8_t* by_rows
    cdef Py_ssize_t row_size
    cdef list kept
    cdef const int64_t* starts
    cdef const int32_t* rows
    cdef const int32_t* keys
    cdef int32_t zero_key
