// Subscripts on a stream: integers, slices, an ellipsis, None, or a field's name.
// Those with masks or arrays are in pystream._arrays.subscripts.
#include "python/stream/api.h"

#include "python/stream/watch.h"

static ps_py_stream *select_field(ps_py_stream *stream, PyObject *name, ps_py_lifetime lifetime) {
    if (stream->dtype->type_num != NPY_VOID) {
        PyErr_Format(ps_py.bounds_error, "a stream of %S has no fields, so none named %.200R",
                     stream->dtype, name);
        return NULL;
    }
    PyObject *names = PyDataType_NAMES(stream->dtype), *fields = PyDataType_FIELDS(stream->dtype);
    for (int i = 0, first = 0; i < PyTuple_GET_SIZE(names); i++) {
        PyObject *field = PyDict_GetItem(fields, PyTuple_GET_ITEM(names, i));
        PyArray_Descr *dtype = (PyArray_Descr *)PyTuple_GET_ITEM(field, 0);
        int count = ps_py_visit_leaves(dtype, NULL, NULL);
        if (count < 0)
            return NULL;
        if (PyUnicode_Compare(name, PyTuple_GET_ITEM(names, i)) == 0) {
            ps_py_stream *view =
                ps_py_stream_view(stream, stream->rank, stream->shape, dtype, count, lifetime);
            if (view)
                memcpy(view->planes, &stream->planes[first], (size_t)count * sizeof(ps_plane));
            return view;
        }
        first += count;
    }
    PyErr_Format(ps_py.shape_error, "the stream has no field named %.200R; its fields are %R", name,
                 names);
    return NULL;
}

typedef struct {
    const ps_py_stream *stream;
    ps_py_window window;
    int next_axis;
    bool has_ellipsis;
} selection;

static int add_axis(selection *chosen, int source, int64_t extent, int64_t step) {
    ps_py_window *window = &chosen->window;
    if (ps_py_check_rank(window->rank + 1) < 0)
        return -1;
    window->axes[window->rank] = source;
    window->shape[window->rank] = extent;
    window->steps[window->rank++] = step;
    return 0;
}

static int take_whole_axes(selection *chosen, Py_ssize_t count) {
    for (; count > 0; count--, chosen->next_axis++)
        if (add_axis(chosen, chosen->next_axis, chosen->stream->shape[chosen->next_axis], 1) < 0)
            return -1;
    return 0;
}

static int take_slice(selection *chosen, PyObject *slice) {
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0) {
        if (PyErr_ExceptionMatches(PyExc_ValueError))
            ps_py_reraise(ps_py.shape_error, "bad slice");
        else if (PyErr_ExceptionMatches(PyExc_TypeError))
            ps_py_reraise(ps_py.argument_error, "bad slice");
        return -1;
    }
    int axis = chosen->next_axis++;
    Py_ssize_t count = PySlice_AdjustIndices(chosen->stream->shape[axis], &start, &stop, step);
    chosen->window.start[axis] = count > 0 ? start : 0;
    return add_axis(chosen, axis, count, count > 1 ? step : 1);
}

static int take_integer(selection *chosen, PyObject *item) {
    Py_ssize_t index = PyNumber_AsSsize_t(item, NULL);
    if (index == -1 && PyErr_Occurred())
        return -1;
    int axis = chosen->next_axis++;
    int64_t extent = chosen->stream->shape[axis];
    if (index < -extent || index >= extent) {
        PyErr_Format(ps_py.bounds_error, "index %S is out of range for axis %d, of extent %lld",
                     item, axis, (long long)extent);
        return -1;
    }
    chosen->window.start[axis] = index < 0 ? index + extent : index;
    return 0;
}

static int take_item(selection *chosen, PyObject *item, Py_ssize_t unnamed_axes) {
    if (item == Py_None)
        return add_axis(chosen, -1, 1, 0);
    if (item != Py_Ellipsis)
        return PySlice_Check(item) ? take_slice(chosen, item) : take_integer(chosen, item);
    if (chosen->has_ellipsis) {
        PyErr_SetString(ps_py.bounds_error, "an index can have only one ellipsis");
        return -1;
    }
    chosen->has_ellipsis = true;
    return take_whole_axes(chosen, unnamed_axes);
}

static int parse_key(selection *chosen, PyObject *key) {
    bool is_tuple = PyTuple_Check(key);
    PyObject *const *items = is_tuple ? PySequence_Fast_ITEMS(key) : &key;
    Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(key) : 1, named_axes = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        named_axes += items[i] != Py_None && items[i] != Py_Ellipsis;
    int rank = chosen->stream->rank;
    if (named_axes > rank) {
        PyErr_Format(ps_py.bounds_error, "too many indices: %zd, for a stream of %d axes",
                     named_axes, rank);
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        if (take_item(chosen, items[i], rank - named_axes) < 0)
            return -1;
    return take_whole_axes(chosen, rank - chosen->next_axis);
}

static bool is_basic(PyObject *item) {
    return (PyLong_Check(item) && !PyBool_Check(item)) || PySlice_Check(item) || item == Py_None ||
           item == Py_Ellipsis || PyArray_IsScalar(item, Integer) || ps_py_stands_for_integer(item);
}

static bool gives_view(PyObject *key) {
    if (!PyTuple_Check(key))
        return is_basic(key) || PyUnicode_Check(key);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); i++)
        if (!is_basic(PyTuple_GET_ITEM(key, i)))
            return false;
    return true;
}

static ps_py_stream *select_view(PyObject *self, PyObject *key, ps_py_lifetime lifetime,
                                 bool *is_element) {
    ps_py_stream *stream = (ps_py_stream *)self;
    *is_element = false;
    if (!ps_py_stream_value(stream))
        return NULL;
    if (PyUnicode_Check(key))
        return select_field(stream, key, lifetime);
    selection chosen = {.stream = stream};
    if (parse_key(&chosen, key) < 0)
        return NULL;
    *is_element = chosen.window.rank == 0 && !chosen.has_ellipsis;
    return ps_py_stream_window(stream, &chosen.window, lifetime);
}

// The latest view that a subscript gave, while it lasts. See starts_swap.
static const ps_py_stream *latest_view;

void ps_py_forget_view(const PyObject *view) {
    if (view == (const PyObject *)latest_view)
        latest_view = NULL;
}

PyObject *ps_py_stream_get_item(PyObject *self, PyObject *key) {
    if (!gives_view(key))
        return PyObject_CallMethod(self, "_pick", "(O)", key);
    bool is_element;
    ps_py_stream *view = select_view(self, key, PS_PY_SCOPED, &is_element);
    if (!view || !is_element) {
        latest_view = view;
        return (PyObject *)view;
    }
    if (ps_py_note_of(view) && ps_py_is_taping())
        return ps_py_report("element", "(N)", view);
    PyArrayObject *array = ps_py_stream_to_array(view);
    if (view->dtype->type_num == NPY_VOID) // Unlike a number, a record can be written to.
        array = ps_py_read_only(array);
    Py_DECREF(view);
    return array ? PyArray_Return(array) : NULL;
}

static bool are_alike(const ps_py_stream *a, const ps_py_stream *b) {
    return ps_py_stream_peek(a) == ps_py_stream_peek(b) && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

// Whether this is the first store of s[i], s[j] = s[j], s[i] on rows, which would lose row i.
// NumPy's shuffles do that to whatever is not an array, and offer no way to take over from them.
static bool starts_swap(const ps_py_stream *row, PyObject *key, PyObject *data) {
    if (!latest_view || !PyIndex_Check(key) || !ps_py_is_stream(data) || Py_REFCNT(data) != 1 ||
        ps_py_stream_size(row) == 0)
        return false;
    const ps_py_stream *source = (ps_py_stream *)data;
    return are_alike(row, source) && row->planes->offset != source->planes->offset &&
           are_alike(row, latest_view) && row->planes->offset == latest_view->planes->offset;
}

static int refuse_swap(void) {
    PyErr_SetString(ps_py.argument_error,
                    "a stream's rows are views, so swapping or shuffling them would lose one; swap "
                    "with s[i], s[j] = s[j].copy(), s[i].copy(), or shuffle with s[...] = "
                    "s[rng.permutation(len(s))]");
    return -1;
}

int ps_py_stream_set_item(PyObject *self, PyObject *key, PyObject *data) {
    if (!data) {
        PyErr_SetString(ps_py.argument_error, "elements cannot be deleted from a stream");
        return -1;
    }
    if (!gives_view(key)) {
        PyObject *none = PyObject_CallMethod(self, "_place", "(OO)", key, data);
        Py_XDECREF(none);
        return none ? 0 : -1;
    }
    bool is_element;
    ps_py_stream *view = select_view(self, key, PS_PY_TEMPORARY, &is_element);
    if (!view)
        return -1;
    int result = starts_swap(view, key, data) ? refuse_swap() : ps_py_stream_set(view, data);
    Py_DECREF(view);
    return result;
}
