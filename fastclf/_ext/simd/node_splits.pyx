"""Carries out a chosen split: divides the rows, and words the rule in the feature's own values."""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs, isnan
from libc.stdint cimport INT32_MAX, int32_t
from libc.stdlib cimport qsort

from ..memory cimport allocate
from ..ranks cimport MISSING
from ..tree_format cimport Kind
from .cuts cimport Tag
from .rows cimport Rows
from .splitter cimport Choice, Span, Splitter


cdef int divide(
    Splitter splitter, Rows source, Span node, Choice choice, int32_t* rows, Tag* tags, Rule* rule
) except -1 nogil:
    """Write the node's rows and tags with the left ones first, each side in its old order."""
    cdef int32_t* keys = splitter.keys
    cdef int32_t cut = min(choice.key, INT32_MAX - 1), n_missing = 0, n_left = 0
    cdef int32_t below = -1, above = INT32_MAX, key
    cdef Py_ssize_t i, left, right, at
    cdef bint categorical = splitter.ranks.columns[choice.feature].categorical, goes_left
    splitter.gather(node, choice.feature)
    if splitter.ranks.columns[choice.feature].has_missing:
        key = MISSING if choice.missing_left or categorical else INT32_MAX
        for i in range(node.count):
            n_missing += keys[i] == MISSING
            keys[i] = key if keys[i] == MISSING else keys[i]
    if categorical:
        splitter.order_categories(node, choice.ordering, choice.stream)
        keys, choice.missing_left = splitter.spare_keys, splitter.position_of[MISSING] <= cut
    for i in range(node.count):
        key = -(keys[i] <= cut)
        n_left -= key
        below, above = max(below, keys[i] & key), min(above, keys[i] | (key & INT32_MAX))
    left, right = 0, n_left
    for i in range(node.count):
        goes_left = keys[i] <= cut
        at = right ^ ((left ^ right) & -<Py_ssize_t>goes_left)
        rows[at], tags[at] = node.rows[i], node.tags[i]
        left, right = left + goes_left, right + 1 - goes_left

    # A node that met no missing value sends them the way that most rows went.
    rule[0] = Rule(choice.feature, Kind.NARROW,
                   choice.missing_left if n_missing else 2 * n_left > node.count, n_left, 0, 0, 0,
                   NULL)
    if categorical:
        return list_subset(splitter, cut, rule)
    if above == INT32_MAX:  # only the missing go right
        rule.threshold = INFINITY
    elif below == MISSING:
        rule.kind, rule.threshold = Kind.WIDE, -INFINITY
    else:
        place_threshold(value_of(splitter, source, node, rule.feature, below),
                        value_of(splitter, source, node, rule.feature, above), choice.threshold,
                        rule)
        for i in range(node.count if rule.kind == Kind.WIDE else 0):
            if MISSING < keys[i] < INT32_MAX:
                rule.merged += <float>rule.threshold == <float>(
                    source.value(node.rows[i], rule.feature) if source is not None
                    else splitter.ranks.columns[rule.feature].levels[keys[i]]
                )
    return 0


cdef inline double value_of(
    Splitter splitter, Rows source, Span node, Py_ssize_t feature, int32_t key
) noexcept nogil:
    cdef int32_t i, row = 0
    if source is None:
        return splitter.ranks.columns[feature].levels[key]
    for i in range(<int32_t>node.count):
        row = max(row, node.rows[i] & -(splitter.keys[i] == key))
    return source.value(row, feature)


cdef inline bint separates(float threshold, double low, double high) noexcept nogil:
    # Both for the values themselves, and for their roundings to float32.
    return fabs(threshold) < FLT_MAX and low <= threshold < <float>high and threshold < high


cdef inline void place_threshold(double low, double high, double drawn, Rule* rule) noexcept nogil:
    """Put the threshold between two neighbouring values, as a float32 if one can part them."""
    cdef double middle = low / 2 + high / 2
    if not isnan(drawn) and separates(<float>drawn, low, high):
        rule.threshold = <float>drawn
    elif separates(<float>middle, low, high):
        rule.threshold = <float>middle
    elif separates(<float>low, low, high):
        rule.threshold = <float>low
    else:
        rule.kind, rule.threshold = Kind.WIDE, middle if low <= middle < high else low


cdef int list_subset(Splitter splitter, int32_t cut, Rule* rule) except -1 nogil:
    # Listing the side that missing values avoid sends unseen categories along with them.
    cdef Py_ssize_t i, first = cut + 1 if rule.missing_left else 0
    rule.kind, rule.n_codes = Kind.SUBSET, splitter.n_categories - first if first else cut + 1
    rule.codes = <int32_t*>allocate(rule.n_codes, sizeof(int32_t))
    for i in range(rule.n_codes):
        rule.codes[i] = splitter.categories[first + i].key - 1
    qsort(rule.codes, rule.n_codes, sizeof(int32_t), rising)
    return 0


cdef int rising(const void* first, const void* second) noexcept nogil:
    return (<const int32_t*>first)[0] - (<const int32_t*>second)[0]
