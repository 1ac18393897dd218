// A kernel is lowered for the usual launch. These are the launches that need it lowered again.
#ifndef PS_COMPILER_LOWER_FIT_H
#define PS_COMPILER_LOWER_FIT_H

#include "compiler/ir/ir.h"

enum {
    // It has no element to clamp to, so a read is a fault and touches no memory.
    IR_FIT_EMPTY = 1,
    // No two instances write one element, so its spelt-out updates need not be atomic.
    IR_FIT_UNCONTENDED = 2
};

typedef struct ir_fit {
    bool lacks_double;     // The device does, so widened arithmetic is done in float.
    const uint8_t *params; // The flags above, for each parameter.
} ir_fit;

static inline int ir_fit_of(const ir_kernel *kernel, int param) {
    return kernel->fit && param < kernel->function->parameter_count ? kernel->fit->params[param]
                                                                    : 0;
}

// The result points to `fit`. Fails through the context.
const ir_kernel *ir_fitted(ps_context *context, const ir_kernel *kernel, const ir_fit *fit);

#endif
