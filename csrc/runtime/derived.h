// Kernels derived from a module's own, on first use. They last as long as the module.
#ifndef PS_DERIVED_H
#define PS_DERIVED_H

#include "compiler/ir/fit.h"
#include "compiler/ir/pieces.h"
#include "runtime/module.h"

// See compiler/ir/pieces.h for what they do.
ps_status ps_kernel_with_windows(ps_kernel *kernel, const ir_windows *windows, ps_kernel **out,
                                 ps_error *err);
// This is `kernel` itself if it would be no different.
ps_status ps_kernel_unrounded(ps_kernel *kernel, ps_kernel **out, ps_error *err);
ps_status ps_kernel_merger(ps_kernel *kernel, ps_kernel **out, ps_error *err);

// See compiler/ir/fit.h.
ps_status ps_kernel_fitted(ps_kernel *kernel, ir_fit fit, ps_kernel **out, ps_error *err);

#endif
