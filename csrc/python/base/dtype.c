// The walk over a dtype's leaves, which also checks that a stream can have it.
#include "python/base/dtype.h"

enum { MAX_NESTING = 64, MAX_LEAVES = 1 << 16 };

static const struct {
    char kind;
    int type_number;
} numpy_types[] = {
    [PS_BOOL] = {'b', NPY_BOOL},   [PS_I8] = {'i', NPY_INT8},     [PS_U8] = {'u', NPY_UINT8},
    [PS_I16] = {'i', NPY_INT16},   [PS_U16] = {'u', NPY_UINT16},  [PS_I32] = {'i', NPY_INT32},
    [PS_U32] = {'u', NPY_UINT32},  [PS_I64] = {'i', NPY_INT64},   [PS_U64] = {'u', NPY_UINT64},
    [PS_F32] = {'f', NPY_FLOAT32}, [PS_F64] = {'f', NPY_FLOAT64}, [PS_F16] = {'f', NPY_FLOAT16}};

int ps_py_type_number(ps_scalar scalar) {
    return numpy_types[ps_stream_scalar(scalar)].type_number;
}

typedef struct {
    PyArray_Descr *whole;
    ps_py_leaf leaf; // Its axes and offset are those of the way here.
    int count, depth;
    ps_py_leaf_visitor visit;
    void *context;
} leaf_walk;

static int walk_dtype(leaf_walk *walk, PyArray_Descr *dtype);

static int refuse_dtype(const leaf_walk *walk, const char *reason) {
    PyErr_Format(ps_py.argument_error, "a stream cannot have dtype %.300S: %s", walk->whole,
                 reason);
    return -1;
}

static int push_axis(leaf_walk *walk, int64_t extent, int64_t host_stride) {
    if (walk->leaf.rank == PS_MAX_PLANE_RANK)
        return refuse_dtype(walk, "its subarrays have too many axes");
    walk->leaf.shape[walk->leaf.rank] = extent;
    walk->leaf.host_strides[walk->leaf.rank++] = host_stride;
    return 0;
}

static int walk_number(leaf_walk *walk, PyArray_Descr *dtype) {
    ps_py_leaf *leaf = &walk->leaf;
    leaf->is_complex = dtype->kind == 'c';
    leaf->is_swapped = !PyDataType_ISNOTSWAPPED(dtype);
    int kind = leaf->is_complex ? 'f' : dtype->kind, scalar = 0;
    npy_intp bytes = PyDataType_ELSIZE(dtype) / (leaf->is_complex ? 2 : 1);
    while (scalar < PS_COUNT_OF(numpy_types) &&
           (numpy_types[scalar].kind != kind || ps_scalar_bytes((ps_scalar)scalar) != bytes))
        scalar++;
    if (scalar == PS_COUNT_OF(numpy_types) || !PyTypeNum_ISNUMBER(dtype->type_num))
        return refuse_dtype(walk, "it holds bool, 8- to 64-bit integers, float16, float32, "
                                  "float64, complex64, complex128, or structures of these. Convert "
                                  "the data with astype");
    leaf->scalar = (ps_scalar)scalar;
    if (walk->count == MAX_LEAVES)
        return refuse_dtype(walk, "it has too many fields");
    if (leaf->is_complex && push_axis(walk, 2, bytes) < 0)
        return -1;
    int index = walk->count++;
    return walk->visit ? walk->visit(leaf, index, walk->context) : 0;
}

static int walk_subarray(leaf_walk *walk, const PyArray_ArrayDescr *subarray) {
    int first = walk->leaf.rank;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(subarray->shape); i++)
        if (push_axis(walk, PyLong_AsLongLong(PyTuple_GET_ITEM(subarray->shape, i)), 0) < 0)
            return -1;
    uint64_t stride = (uint64_t)PyDataType_ELSIZE(subarray->base);
    for (int axis = walk->leaf.rank - 1; axis >= first; axis--) {
        walk->leaf.host_strides[axis] = (int64_t)stride;
        stride *= (uint64_t)walk->leaf.shape[axis];
    }
    return walk_dtype(walk, subarray->base);
}

static int walk_fields(leaf_walk *walk, PyArray_Descr *dtype) {
    Py_ssize_t count = PyTuple_GET_SIZE(PyDataType_NAMES(dtype));
    if (count == 0)
        return refuse_dtype(walk, "a structure needs at least one field");
    int64_t start = walk->leaf.host_offset;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *name = PyTuple_GET_ITEM(PyDataType_NAMES(dtype), i);
        PyObject *field = PyDict_GetItem(PyDataType_FIELDS(dtype), name);
        walk->leaf.host_offset = start + PyLong_AsLongLong(PyTuple_GET_ITEM(field, 1));
        if (walk_dtype(walk, (PyArray_Descr *)PyTuple_GET_ITEM(field, 0)) < 0)
            return -1;
    }
    walk->leaf.host_offset = start;
    return 0;
}

static int walk_dtype(leaf_walk *walk, PyArray_Descr *dtype) {
    if (++walk->depth > MAX_NESTING)
        return refuse_dtype(walk, "it is nested too deeply");
    int rank = walk->leaf.rank, result;
    if (PyDataType_HASSUBARRAY(dtype))
        result = walk_subarray(walk, PyDataType_SUBARRAY(dtype));
    else if (dtype->type_num == NPY_VOID && PyDataType_HASFIELDS(dtype))
        result = walk_fields(walk, dtype);
    else
        result = walk_number(walk, dtype);
    walk->leaf.rank = rank;
    walk->depth--;
    return result;
}

int ps_py_visit_leaves(PyArray_Descr *dtype, ps_py_leaf_visitor visit, void *context) {
    leaf_walk walk; // Not zeroed as a whole: this runs for each output that a launch allocates.
    walk.whole = dtype;
    walk.leaf.rank = walk.count = walk.depth = 0;
    walk.leaf.host_offset = 0;
    walk.visit = visit;
    walk.context = context;
    return walk_dtype(&walk, dtype) < 0 ? -1 : walk.count;
}

PyArray_Descr *ps_py_parse_dtype(PyObject *object) {
    PyArray_Descr *dtype = NULL;
    if (PyArray_DescrConverter(object, &dtype))
        return dtype;
    if (PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_ValueError))
        ps_py_reraise(ps_py.argument_error, "expected a NumPy dtype, such as 'float32'");
    return NULL;
}

PyArray_Descr *ps_py_native_dtype(PyArray_Descr *dtype) {
    if (dtype->type_num != NPY_VOID && PyDataType_ISNOTSWAPPED(dtype))
        return (PyArray_Descr *)Py_NewRef((PyObject *)dtype);
    return PyArray_DescrNewByteorder(dtype, NPY_NATIVE);
}
