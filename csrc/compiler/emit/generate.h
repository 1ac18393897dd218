// From a kernel and a launch's key to OpenCL C.
#ifndef PS_COMPILER_EMIT_GENERATE_H
#define PS_COMPILER_EMIT_GENERATE_H

#include "compiler/schedule/variant.h"

// Returns false if memory runs out. Otherwise the caller releases variant->arena.
bool ps_generate(const ir_kernel *kernel, const ps_key *key, ps_variant *variant);

#endif
