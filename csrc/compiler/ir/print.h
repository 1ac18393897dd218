// The IR as text, for people and for tests. Nothing reads it back.
#ifndef PS_COMPILER_IR_PRINT_H
#define PS_COMPILER_IR_PRINT_H

#include "base/text.h"
#include "compiler/ir/kernel.h"

// One line for each instruction. Values are numbered in order, so the text does not depend on ids.
void ir_print(ps_text *text, const ir_function *function);
// Its parameters, each of its functions, and the kernels that its pushes run as.
void ir_print_kernel(ps_text *text, const ir_kernel *kernel);
// A float gets at most `digits`.
void ir_print_number(ps_text *text, ps_scalar type, ir_detail number, int digits);

#endif
