// The steps of ps.chunked. They are apart so that Python can give each lane a thread.
#include "python/pieces/pieces.h"

#include "python/device/device.h"
#include "python/kernel/kernels.h"
#include "python/pieces/job.h"

static const char capsule_name[] = "pystream.pieces";

typedef struct {
    ps_pieces job;
    ps_call *whole;
    PyObject *request; // Keeps the kernel and the options alive.
    int lanes_done;
} chunked_call;

static int match(ps_call *call, PyObject *args, PyObject *keywords) {
    PyObject *names = PySequence_Tuple(keywords), *values = PySequence_List(args);
    PyObject *name, *value;
    int result = names && values ? 0 : -1;
    for (Py_ssize_t at = 0; result == 0 && PyDict_Next(keywords, &at, &name, &value);)
        result = PyList_Append(values, value);
    if (result == 0)
        result = ps_call_match(call, PySequence_Fast_ITEMS(values), PyTuple_GET_SIZE(args), names);
    Py_XDECREF(names);
    Py_XDECREF(values);
    return result;
}

ps_call *ps_py_matched_call(ps_call_plan *plan, PyObject *args, PyObject *keywords) {
    ps_call *call = ps_call_start(plan, PS_CALL_RUN);
    if (call && match(call, args, keywords) < 0) {
        ps_call_release(call);
        return NULL;
    }
    return call;
}

static void end_call(chunked_call *self) {
    ps_pieces_clear(&self->job);
    if (self->whole)
        ps_call_release(self->whole);
    self->whole = NULL;
    Py_CLEAR(self->request);
}

static void destroy(PyObject *capsule) {
    chunked_call *self = PyCapsule_GetPointer(capsule, capsule_name);
    end_call(self);
    PyMem_Free(self);
}

// The largest gather, if no other argument says how many instances there are; or else -1.
static int stencil_source(const ps_call *call) {
    int largest = -1;
    npy_intp most = -1;
    for (int index = 0; index < call->signature->param_count; index++) {
        const ps_param *param = ps_call_param(call, index);
        PyObject *given = call->operands[index].given;
        if (!given || param->role == PS_ROLE_CONSTANT)
            continue;
        if (param->role != PS_ROLE_GATHER)
            return -1;
        PyArrayObject *array = (PyArrayObject *)given;
        if (PyArray_Check(given) && PyArray_NDIM(array) >= param->array_rank &&
            PyArray_SIZE(array) > most) {
            largest = index;
            most = PyArray_SIZE(array);
        }
    }
    return largest;
}

// A halo is measured from the domain, so with one a lone gather may stand for that.
static int check_whole(ps_call *call, bool has_depth) {
    int source = has_depth && !call->options[PS_OPTION_DOMAIN] ? stencil_source(call) : -1;
    if (source < 0)
        return ps_call_check(call);
    PyObject *shape =
        PyArray_IntTupleFromIntp(ps_call_param(call, source)->array_rank,
                                 PyArray_DIMS((PyArrayObject *)call->operands[source].given));
    call->options[PS_OPTION_DOMAIN] = shape;
    int result = shape ? ps_call_check(call) : -1;
    call->options[PS_OPTION_DOMAIN] = NULL;
    Py_XDECREF(shape);
    return result;
}

// `depth` is an int for every parameter, or a dict of them by name.
static int read_depths(ps_pieces *job, PyObject *depth) {
    for (int index = 0; index < ps_pieces_param_count(job); index++) {
        ps_share *share = &job->shares[index];
        PyObject *own = depth;
        if (PyDict_Check(depth)) {
            own = PyDict_GetItemString(depth, ps_call_param(job->whole, index)->name);
            share->is_named = own != NULL;
        }
        if (own && (share->depth = PyLong_AsLongLong(own)) == -1 && PyErr_Occurred())
            return -1;
    }
    return 0;
}

// No devices means the call's own.
static int start_job(chunked_call *self, PyObject *listed) {
    int count = (int)PyTuple_GET_SIZE(listed);
    ps_device **devices = PyMem_Calloc((size_t)count + 1, sizeof(ps_device *));
    if (!devices) {
        PyErr_NoMemory();
        return -1;
    }
    ps_launch *launch = &self->whole->launch;
    bool has_all = true;
    for (int i = 0; i < count && has_all; i++)
        has_all = (devices[i] = ps_py_find_device(PyTuple_GET_ITEM(listed, i))) != NULL;
    if (count == 0)
        has_all = (devices[count++] = launch->device ? launch->device : ps_py_current_device());
    if (!launch->device)
        launch->device = devices[0];
    int result = has_all ? ps_pieces_init(&self->job, self->whole, devices, count) : -1;
    PyMem_Free((void *)devices);
    return result;
}

static int plan(chunked_call *self) {
    PyObject *kernel, *args, *keywords, *devices, *depth, *progress;
    long long chunk_bytes;
    if (!PyArg_ParseTuple(self->request, "O!O!O!O!OLO", ps_py.kernel_type, &kernel, &PyTuple_Type,
                          &args, &PyDict_Type, &keywords, &PyTuple_Type, &devices, &depth,
                          &chunk_bytes, &progress))
        return -1;
    ps_pieces *job = &self->job;
    job->has_depth = depth != Py_None;
    job->chunk_bytes = chunk_bytes;
    job->progress = progress == Py_None ? NULL : Py_NewRef(progress);
    if (!(self->whole = ps_py_matched_call(ps_py_kernel_plan(kernel), args, keywords)) ||
        check_whole(self->whole, job->has_depth) < 0 || start_job(self, devices) < 0 ||
        (job->has_depth && read_depths(job, depth) < 0))
        return -1;
    if (!ps_pieces_can_cut(self->whole)) {
        job->lane_count = 0;
        return 0;
    }
    return ps_pieces_plan(job) < 0 ? -1 : ps_pieces_begin(job);
}

static PyObject *plan_pieces(PyObject *Py_UNUSED(module), PyObject *request) {
    chunked_call *self = PyMem_Calloc(1, sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(self, capsule_name, destroy);
    if (!capsule) {
        PyMem_Free(self);
        return NULL;
    }
    self->request = Py_NewRef(request);
    if (plan(self) < 0) {
        Py_DECREF(capsule);
        return NULL;
    }
    return Py_BuildValue("(Ni)", capsule, self->job.lane_count);
}

static PyObject *refuse_step(void) {
    PyErr_SetString(PyExc_RuntimeError, "the steps of a call in pieces came out of turn");
    return NULL;
}

static PyObject *work_on_pieces(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    int lane;
    chunked_call *self = NULL;
    if (!PyArg_ParseTuple(args, "Oi", &capsule, &lane) ||
        !(self = PyCapsule_GetPointer(capsule, capsule_name)))
        return NULL;
    if (lane < 0 || lane >= self->job.lane_count || self->job.lanes[lane].has_started)
        return refuse_step();
    self->job.lanes[lane].has_started = true;
    if (ps_pieces_work(&self->job, lane) < 0)
        return NULL;
    self->lanes_done++;
    Py_RETURN_NONE;
}

static PyObject *stop_pieces(PyObject *Py_UNUSED(module), PyObject *capsule) {
    chunked_call *self = PyCapsule_GetPointer(capsule, capsule_name);
    if (!self)
        return NULL;
    self->job.is_stopped = self->job.is_interrupted = true;
    Py_RETURN_NONE;
}

static PyObject *finish_pieces(PyObject *Py_UNUSED(module), PyObject *capsule) {
    chunked_call *self = PyCapsule_GetPointer(capsule, capsule_name);
    if (!self)
        return NULL;
    if (!self->whole || self->job.is_stopped || self->lanes_done < self->job.lane_count)
        return refuse_step();
    self->job.is_stopped = true;
    PyObject *results = NULL;
    if (self->job.lane_count > 0)
        results = ps_pieces_finish(&self->job);
    else if (ps_call_place(self->whole) == 0)
        results = ps_call_run(self->whole);
    if (results && ps_call_catch_up_loans(self->whole) < 0)
        Py_CLEAR(results);
    end_call(self);
    return results;
}

static PyObject *allow_pieces(PyObject *Py_UNUSED(module), PyObject *allow) {
    return PyBool_FromLong(ps_pieces_allow_automatic(allow == Py_True));
}

static PyMethodDef functions[] = {
    {"_allow_pieces", allow_pieces, METH_O,
     "For tests: with False, plain calls always run whole. Returns the old setting."},
    {"_plan_pieces", plan_pieces, METH_VARARGS,
     "Checks a call, and cuts it up. Returns the job and its number of lanes."},
    {"_work_on_pieces", work_on_pieces, METH_VARARGS, "Does one lane's share of a job."},
    {"_stop_pieces", stop_pieces, METH_O, "Has every lane of a job give up."},
    {"_finish_pieces", finish_pieces, METH_O, "The results of a job whose lanes have all ended."},
    {0},
};

int ps_py_pieces_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions) < 0 ? -1 : ps_py_blocks_exec(module);
}
