// What a function or a kernel is like, for those who decide how to fuse it or to schedule it.
#ifndef PS_COMPILER_PASSES_TRAITS_H
#define PS_COMPILER_PASSES_TRAITS_H

#include "compiler/ir/kernel.h"

ir_traits ir_find_function_traits(const ir_function *function);
// Covers its element and its combining step. A finished kernel has these as its `traits`.
ir_traits ir_find_traits(const ir_kernel *kernel);

#endif
