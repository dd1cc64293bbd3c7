# How a tree is stored. Nodes come in preorder, so no links are needed.
#
# codes    a split: feature * 8 + kind * 2 + (missing values go left); a leaf: -(its entries)
# payload  a NARROW split: the bits of its float32 threshold; a leaf: its number of rows
# labels, weights
#          the leaves' entries in turn: a class, numbered across outputs, and its weight there
# extras   in turn, a WIDE split's threshold, and for a SUBSET split a count and then the sorted
#          category codes that go the other way than missing values
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy


cdef enum Kind:
    NARROW  # left if float32(x) <= threshold
    WIDE  # left if x <= threshold
    SUBSET


cdef inline int32_t split_code(Py_ssize_t feature, Kind kind, bint missing_left) noexcept nogil:
    return feature * 8 + kind * 2 + missing_left


cdef inline Py_ssize_t feature_of(int32_t code) noexcept nogil:
    return code >> 3


cdef inline Kind kind_of(int32_t code) noexcept nogil:
    return <Kind>(code >> 1 & 3)


cdef inline bint missing_goes_left(int32_t code) noexcept nogil:
    return code & 1


cdef inline uint32_t float_bits(float value) noexcept nogil:
    cdef uint32_t bits = 0
    memcpy(&bits, &value, 4)
    return bits


cdef inline float bits_float(uint32_t bits) noexcept nogil:
    cdef float value = 0
    memcpy(&value, &bits, 4)
    return value


cdef inline Py_ssize_t extras_used(int32_t code, const double* extras) noexcept nogil:
    if code < 0 or kind_of(code) == NARROW:
        return 0
    return 1 if kind_of(code) == WIDE else 1 + <Py_ssize_t>extras[0]
