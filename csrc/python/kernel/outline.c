// What a tape must know of a call before it runs. The fields are those of Outline in
// pystream/_gradients/calls.py.
#include "python/kernel/kernels.h"

#include "python/call/steps.h"

static PyObject *outline_argument(const ps_call *call, int index) {
    const ps_operand *operand = &call->operands[index];
    PyObject *data = operand->array ? (PyObject *)operand->array : operand->given;
    return Py_BuildValue("(OiN)", data ? data : Py_None, operand->rank,
                         PyBool_FromLong(ps_call_reads_in_domain(call, index)));
}

// A tuple of slices, or None for the whole shape.
static PyObject *outline_domain(const ps_domain *domain) {
    if (ps_domain_is_whole(domain))
        Py_RETURN_NONE;
    PyObject *slices = PyList_New(0);
    for (int axis = 0; slices && axis < domain->rank; axis++) {
        long long start = domain->start[axis], step = domain->step[axis];
        long long stop = start + domain->count[axis] * step;
        PyObject *end = stop < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(stop);
        ps_py_append(&slices,
                     PyObject_CallFunction((PyObject *)&PySlice_Type, "LNL", start, end, step));
    }
    if (slices)
        Py_SETREF(slices, PyList_AsTuple(slices));
    return slices;
}

static PyObject *outline(const ps_call *call) {
    const ps_domain *domain = &call->launch.domain;
    PyObject *arguments = PyList_New(0);
    for (int index = 0; arguments && index < call->signature->param_count; index++)
        ps_py_append(&arguments, outline_argument(call, index));
    return Py_BuildValue("(NNNNNiiN)", arguments, ps_py_shape_tuple(domain->rank, domain->shape),
                         outline_domain(domain), ps_py_shape_tuple(domain->rank, domain->count),
                         ps_py_shape_tuple(domain->rank, call->launch.fold_shape),
                         call->result_rank, call->scan_axis,
                         PyBool_FromLong(call->returns_scalars));
}

PyObject *ps_py_outline_call(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                             PyObject *keyword_names) {
    if (count < 2 || !Py_IS_TYPE(args[0], ps_py.kernel_type))
        return PyErr_Format(PyExc_TypeError, "expected a kernel, and whether it scans");
    ps_call *call = ps_call_start(ps_py_kernel_parameters(args[0]),
                                  args[1] == Py_True ? PS_CALL_SCAN : PS_CALL_RUN);
    if (!call)
        return NULL;
    bool is_valid =
        ps_call_match(call, args + 2, count - 2, keyword_names) == 0 && ps_call_check(call) == 0;
    PyObject *result = is_valid ? outline(call) : NULL;
    ps_call_release(call);
    return result;
}

PyObject *ps_py_pack_constant(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kernel, *value;
    int index;
    if (!PyArg_ParseTuple(args, "O!iO", ps_py.kernel_type, &kernel, &index, &value))
        return NULL;
    ps_call *call = ps_call_start(ps_py_kernel_parameters(kernel), PS_CALL_RUN);
    if (!call)
        return NULL;
    PyObject *bytes = NULL;
    if (ps_call_bind_constant(call, index, value) == 0) {
        const unsigned char *first = call->arguments[index].constant;
        bytes = PyBytes_FromStringAndSize(
            (const char *)first, call->constants + call->parameters->constant_bytes - first);
    }
    ps_call_release(call);
    return bytes;
}
