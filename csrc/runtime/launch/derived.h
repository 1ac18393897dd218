// Kernels derived from a module's own, on first use. They last as long as the module.
#ifndef PS_RUNTIME_LAUNCH_DERIVED_H
#define PS_RUNTIME_LAUNCH_DERIVED_H

#include "compiler/lower/kernel.h"
#include "runtime/launch/module.h"

// See compiler/lower/kernel.h for what they do.
ps_status ps_kernel_with_windows(ps_kernel *kernel, const ir_windows *windows, ps_kernel **out,
                                 ps_error *err);
// This is `kernel` itself if it would be no different.
ps_status ps_kernel_unrounded(ps_kernel *kernel, ps_kernel **out, ps_error *err);
ps_status ps_kernel_merger(ps_kernel *kernel, ps_kernel **out, ps_error *err);
ps_status ps_kernel_fitted(ps_kernel *kernel, ir_fit fit, ps_kernel **out, ps_error *err);

#endif
