// Kernels that differentiation makes from others.
#ifndef PS_PYTHON_KERNEL_ADJOINTS_H
#define PS_PYTHON_KERNEL_ADJOINTS_H

#include "compiler/passes/adjoint/adjoint.h"
#include "python/kernel/kernels.h"

// A Kernel for what ir_derived makes of `kernel`. `derive` gets a copy of the recipe's bytes, and
// its failure is a GradientError.
PyObject *ps_py_derived_kernel(PyObject *kernel, ir_derivation *derive, const void *recipe,
                               size_t recipe_bytes);

// A request for an adjoint as one block of bytes, which can start a recipe.
typedef struct {
    int domain_rank;
    bool is_election;
    bool flags[]; // `is_wanted`, `is_seeded`, then `is_wide`.
} ps_adjoint_recipe;

// From two sequences of parameters' indices. The caller frees it with PyMem_Free.
ps_adjoint_recipe *ps_py_adjoint_recipe(PyObject *kernel, PyObject *wanted, PyObject *seeded,
                                        int domain_rank, size_t *bytes);
// The derivation for such a recipe.
const ir_kernel *ps_derive_adjoint(ps_context *context, const ir_kernel *lowered,
                                   const void *recipe);
// (adjoint, uses), with a (kind, index, dtype) for each of its parameters. Takes over `adjoint`,
// which may be NULL after a failure.
PyObject *ps_py_describe_adjoint(PyObject *kernel, PyObject *adjoint);

extern PyMethodDef ps_py_adjoint_functions[];

#endif
