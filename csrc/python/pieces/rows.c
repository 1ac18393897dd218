// The rows that a piece takes of each host array.
#include "python/pieces/job.h"

#include <sys/mman.h>
#include <unistd.h>

enum { READ_AHEAD_STEP = 1 << 19 }; // Linux reads little more than this for one piece of advice.

static int64_t clamp(int64_t value, int64_t lowest, int64_t highest) {
    if (value < lowest)
        return lowest;
    return value > highest ? highest : value;
}

ps_interval ps_pieces_rows(const ps_pieces *job, int index, ps_piece piece) {
    const ps_domain *domain = &job->whole->launch.domain;
    const ps_share *share = &job->shares[index];
    int64_t step = domain->step[job->axis], enclosing = domain->shape[job->axis];
    int64_t start = domain->start[job->axis] + piece.first * step;
    int64_t extent = PyArray_DIM(share->array, share->axis);
    if (share->kind == PS_SHARE_CUT)
        return ps_indices_taken(start, step, piece.count, extent, enclosing);
    ps_interval own = ps_indices_taken(start, step, piece.count, enclosing, enclosing);
    int64_t first = clamp(own.first, 0, extent - 1), end = clamp(own.end, 1, extent);
    return (ps_interval){clamp(first - share->depth, 0, extent),
                         clamp(end + share->depth, 0, extent)};
}

PyArrayObject *ps_rows_of(PyArrayObject *array, int axis, ps_interval rows) {
    npy_intp shape[NPY_MAXDIMS];
    memcpy(shape, PyArray_DIMS(array), (size_t)PyArray_NDIM(array) * sizeof *shape);
    shape[axis] = (npy_intp)(rows.end - rows.first);
    PyArrayObject *view = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef(PyArray_DESCR(array)), PyArray_NDIM(array), shape,
        PyArray_STRIDES(array), PyArray_BYTES(array) + rows.first * PyArray_STRIDE(array, axis),
        PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE, NULL);
    if (view && PyArray_SetBaseObject(view, Py_NewRef((PyObject *)array)) < 0)
        Py_CLEAR(view);
    return view;
}

static bool is_mapped_file(PyArrayObject *array) {
    PyObject *owner = (PyObject *)array;
    while (owner && PyArray_Check(owner))
        owner = PyArray_BASE((PyArrayObject *)owner);
    return owner && strcmp(Py_TYPE(owner)->tp_name, "mmap.mmap") == 0;
}

static void advise_reading(char *begin, char *end) {
    begin -= (uintptr_t)begin % (uintptr_t)sysconf(_SC_PAGESIZE);
    PyThreadState *state = PyEval_SaveThread();
    for (; begin < end; begin += READ_AHEAD_STEP)
        posix_madvise(begin, (size_t)clamp(end - begin, 0, READ_AHEAD_STEP), POSIX_MADV_WILLNEED);
    PyEval_RestoreThread(state);
}

void ps_pieces_read_ahead(const ps_pieces *job, ps_piece piece) {
    for (int index = 0; index < ps_pieces_param_count(job); index++) {
        const ps_share *share = &job->shares[index];
        if ((share->kind != PS_SHARE_CUT && share->kind != PS_SHARE_WINDOW) ||
            !PyArray_IS_C_CONTIGUOUS(share->array) || !is_mapped_file(share->array) ||
            !ps_call_needs_old_values(job->whole, index))
            continue;
        ps_interval rows = ps_pieces_rows(job, index, piece);
        int64_t row_bytes = PyArray_NBYTES(share->array) / PyArray_DIM(share->array, share->axis);
        advise_reading(PyArray_BYTES(share->array) + rows.first * row_bytes,
                       PyArray_BYTES(share->array) + rows.end * row_bytes);
    }
}
