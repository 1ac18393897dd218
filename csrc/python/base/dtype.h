// How a NumPy dtype splits into planes.
//
// A dtype's leaves are its numeric parts, depth first and in the order of its field names.
#ifndef PS_PYTHON_BASE_DTYPE_H
#define PS_PYTHON_BASE_DTYPE_H

#include "python/base/common.h"
#include "runtime/shape/plane.h"

typedef struct {
    ps_scalar scalar; // Of each half, for a complex number.
    bool is_complex;
    bool is_swapped; // Not in this machine's byte order.
    // The axes of the subarrays on the way to it, outermost first, then a complex number's 2.
    int rank;
    int64_t shape[PS_MAX_PLANE_RANK];
    int64_t host_offset, host_strides[PS_MAX_PLANE_RANK]; // In bytes, within one host element.
} ps_py_leaf;

// Returning -1, with an exception set, ends the walk.
typedef int (*ps_py_leaf_visitor)(const ps_py_leaf *leaf, int index, void *context);

// Returns the number of leaves, or raises ArgumentError for a dtype that no stream can have.
// `visit` may be NULL.
int ps_py_visit_leaves(PyArray_Descr *dtype, ps_py_leaf_visitor visit, void *context);

// NumPy's type number for what a stream of this scalar holds.
int ps_py_type_number(ps_scalar scalar);

// A new reference to np.dtype(object).
PyArray_Descr *ps_py_parse_dtype(PyObject *object);
// A new reference to the same dtype in this machine's byte order.
PyArray_Descr *ps_py_native_dtype(PyArray_Descr *dtype);

#endif
