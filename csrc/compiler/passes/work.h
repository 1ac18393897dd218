// How much there is to do in a function, and to build, for cost models.
#ifndef PS_COMPILER_PASSES_WORK_H
#define PS_COMPILER_PASSES_WORK_H

#include "compiler/ir/ir.h"

// For one instance, in additions of floats. Both arms of a branch count, and a loop whose rounds
// are not known counts as a long one.
double ir_count_work(const ir_function *function);
// The same without the operations that are marked, by id.
double ir_count_work_without(const ir_function *function, const bool *is_left_out);
// What a driver's compiler has to get through, in simple instructions.
int ir_count_code(const ir_function *function);
int ir_count_code_within(const ir_inst *construct);

#endif
