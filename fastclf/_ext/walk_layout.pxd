from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

# A step's link is (distance to its left child) << shift | 2 * column + (missing values go right).
# The right child is next. A stop has distance 0 and a NaN threshold, so it leads to itself.
cdef struct Step:
    float threshold
    uint32_t link

cdef struct LongStep:
    float threshold
    uint64_t link

cdef enum:
    STOP = 0x7FC00000  # a NaN; a pure leaf keeps its class in the bits that are left
    LOOK_UP = 0x3FFFFF  # the mark of any other stop: a mixed leaf, or a WIDE or SUBSET split


cdef struct Detail:
    int32_t node  # its number in the stored tree
    int32_t code
    int64_t first  # a leaf's first entry, or a split's place in `extras`


cdef class Layout:
    cdef readonly Py_ssize_t n_trees, n_features, n_classes, n_outputs
    cdef readonly bint long_links
    cdef int shift
    cdef void* steps
    cdef Detail* details
    cdef int64_t[::1] roots
    cdef const int32_t[::1] labels, used, column_of
    cdef double[::1] shares
    cdef const double[::1] extras
