# Array arguments for kernels that solvers call thousands of times. Taking a memoryview costs
# several hundred nanoseconds, which is more than the work on a small problem.
cimport numpy as cnp


cdef inline double* doubles(cnp.ndarray array, Py_ssize_t size) except NULL:
    if (
        cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE
        or not cnp.PyArray_ISCARRAY_RO(array)
        or cnp.PyArray_SIZE(array) != size
    ):
        raise ValueError(f"Expected {size} adjacent float64 values, got {array!r}.")
    return <double*>cnp.PyArray_DATA(array)


cdef inline cnp.ndarray new_matrix(Py_ssize_t rows, Py_ssize_t columns, bint zeroed):
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = rows, columns
    if zeroed:
        return cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
