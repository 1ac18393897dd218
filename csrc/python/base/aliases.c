// Finds the file behind memory that NumPy did not allocate.
#include "python/base/aliases.h"

#include "base/system/mappings.h"

enum { KNOWN_MAPPINGS = 64 };

// Memory stays where it is for as long as the object that holds it lasts.
static struct {
    const void *holder;
    PyObject *reference; // A weak one, which tells whether the address is still the holder's.
    ps_mapping mapping;
} known[KNOWN_MAPPINGS];
static int next_known;

// The object furthest behind the array that can have a weak reference; or NULL if the memory came
// from NumPy's or Python's allocator, as nearly all does.
static PyObject *foreign_holder(PyArrayObject *array) {
    PyObject *holder = NULL;
    for (PyObject *each = (PyObject *)array; each;) {
        if (PyBytes_Check(each) || PyByteArray_Check(each) ||
            (PyArray_Check(each) && PyArray_CHKFLAGS((PyArrayObject *)each, NPY_ARRAY_OWNDATA)))
            return NULL;
        if (Py_TYPE(each)->tp_weaklistoffset != 0)
            holder = each;
        if (PyArray_Check(each))
            each = PyArray_BASE((PyArrayObject *)each);
        else
            each = PyMemoryView_Check(each) ? PyMemoryView_GET_BASE(each) : NULL;
    }
    return holder;
}

static bool refers_to(PyObject *reference, const PyObject *object) {
    PyObject *target = PyObject_CallNoArgs(reference);
    Py_XDECREF(target);
    return target == object;
}

static void remember(PyObject *holder, const ps_mapping *mapping) {
    PyObject *reference = PyWeakref_NewRef(holder, NULL);
    if (!reference) {
        PyErr_Clear();
        return;
    }
    next_known = (next_known + 1) % KNOWN_MAPPINGS;
    known[next_known].holder = holder;
    known[next_known].mapping = *mapping;
    Py_XSETREF(known[next_known].reference, reference);
}

static bool find_mapping(PyArrayObject *array, PyObject *holder, ps_mapping *out) {
    int64_t address = (intptr_t)PyArray_DATA(array);
    for (int i = 0; i < KNOWN_MAPPINGS; i++) {
        ps_byte_range range = known[i].mapping.addresses;
        if (known[i].holder == holder && range.begin <= address && address < range.end &&
            refers_to(known[i].reference, holder)) {
            *out = known[i].mapping;
            return true;
        }
    }
    if (!ps_find_mapping(address, out))
        return false;
    remember(holder, out);
    return true;
}

bool ps_py_find_alias_shift(PyArrayObject *written, PyArrayObject *other, int64_t *shift) {
    *shift = 0;
    PyObject *ours = foreign_holder(written), *theirs = ours ? foreign_holder(other) : NULL;
    if (!theirs || ours == theirs || PyArray_SIZE(written) == 0 || PyArray_SIZE(other) == 0)
        return true;
    ps_mapping target, source;
    if (!find_mapping(written, ours, &target))
        return false;
    if (!target.is_shared)
        return true;
    if (!find_mapping(other, theirs, &source))
        return false;
    // A private mapping shows the file's changes too, in the pages that it has not written.
    if (source.inode != target.inode || source.device != target.device)
        return true;
    *shift = target.has_origin ? target.origin - source.origin : 0;
    return target.has_origin;
}
