// One call of a kernel, on its way from Python's arguments to a launch and back to results.
#ifndef PS_PYTHON_CALL_CALL_H
#define PS_PYTHON_CALL_CALL_H

#include "python/call/parameters.h"

typedef struct ps_call ps_call;

typedef enum {
    PS_CALL_RUN,
    PS_CALL_SCAN,
    PS_CALL_SOURCE // Checks everything, but neither allocates nor moves data.
} ps_call_mode;

// Checks vectorcall arguments and builds the launch, with outputs allocated and inputs on
// the device. The call holds its own references to all of them; the parameter table must outlive
// it.
ps_call *ps_call_prepare(ps_parameters *parameters, ps_call_mode mode, PyObject *const *args,
                         Py_ssize_t positional_count, PyObject *keyword_names);

// Queues the launch, completes any host outputs, and returns what the user's call does.
PyObject *ps_call_run(ps_call *call);
// After that, waits for the launch if a host array lies over one of its streams.
int ps_call_catch_up_loans(const ps_call *call);
// The OpenCL C that it would run.
PyObject *ps_call_source(const ps_call *call);
// Turns the outcome of a function that returns OpenCL C into a str, and frees `source`.
PyObject *ps_py_source_text(ps_status status, char *source, const ps_error *err);

void ps_call_release(ps_call *call);

// With false, host arrays are copied even where the device could use them in place, as they are for
// a discrete GPU. Returns the old setting.
bool ps_call_allow_borrowing(bool allow);

// "name(float a, out float r<>)"
PyObject *ps_py_kernel_declaration(const ps_kernel_signature *signature);
// "; did you mean 'x'?" if a string in `choices` is close to `name`; otherwise "".
PyObject *ps_py_suggestion(PyObject *name, PyObject *choices);

#endif
