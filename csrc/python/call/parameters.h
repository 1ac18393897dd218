// A kernel's parameter table: what every call of it needs to know, worked out once.
#ifndef PS_PYTHON_CALL_PARAMETERS_H
#define PS_PYTHON_CALL_PARAMETERS_H

#include "python/base/common.h"
#include "runtime/launch/module.h"

typedef enum {
    PS_OPTION_DOMAIN,
    PS_OPTION_AXIS,
    PS_OPTION_KEEPDIMS,
    PS_OPTION_INITIAL,
    PS_OPTION_RESIZE,
    PS_OPTION_COUNT
} ps_call_option;

extern const char *const ps_call_option_names[PS_OPTION_COUNT];

typedef struct {
    ps_kernel *kernel;
    const ps_kernel_signature *signature;
    PyObject *keywords; // A parameter's name gives its index, and an option's gives -1 - option.
    PyObject *dtypes;   // A list with each parameter's dtype, less its array and vector axes.
    // Where each field of a constant or an accumulator lies among a call's constants.
    size_t *constant_offsets;
    size_t constant_bytes;
    int required_count, result_count, accumulator_count, vout_count;
} ps_parameters;

// *parameters starts zeroed, and must be cleared whether or not this succeeds.
int ps_parameters_init(ps_parameters *parameters, ps_kernel *kernel);
void ps_parameters_clear(ps_parameters *parameters);

// Whether a call may leave the parameter out, for it to be allocated.
static inline bool ps_role_is_optional(ps_role role) {
    return role == PS_ROLE_OUTPUT || role == PS_ROLE_ACCUMULATOR || role == PS_ROLE_VOUT;
}

static inline bool ps_role_is_result(ps_role role) {
    return ps_role_is_optional(role) || role == PS_ROLE_SCATTER;
}

// The index of a struct's member, or -1 with no exception. Adds the fields before it to *field.
int ps_find_dtype_member(const ps_type *type, PyObject *name, int *field);
// A new reference to the dtype of one scalar of a numeric type, or to a struct's packed dtype.
PyArray_Descr *ps_py_dtype_of(const ps_type *type);
// A new reference to np.dtype(fields). Takes over `fields`, which may be NULL after a failure.
PyArray_Descr *ps_py_structured_dtype(PyObject *fields);

#endif
