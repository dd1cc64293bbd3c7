from libc.stdint cimport int32_t

from ..tree_format cimport Kind
from .cuts cimport Tag
from .rows cimport Rows
from .splitter cimport Choice, Span, Splitter


cdef struct Rule:
    # A chosen split, in the terms that prediction uses.
    int32_t feature
    Kind kind
    bint missing_left
    int32_t n_left
    int32_t merged  # rows that float32 cannot tell from the threshold of a WIDE split
    int32_t n_codes
    double threshold
    int32_t* codes  # of a SUBSET split, owned by whoever takes the rule


cdef int divide(Splitter splitter, Rows source, Span node, Choice choice, int32_t* rows, Tag* tags,
                Rule* rule) except -1 nogil
