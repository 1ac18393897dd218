// The IR as text, for people and for tests. Nothing reads it back.
#ifndef PS_COMPILER_IR_PRINT_H
#define PS_COMPILER_IR_PRINT_H

#include "base/text.h"
#include "compiler/ir/ir.h"

// One line for each instruction. Values are numbered in order, so the text does not depend on ids.
void ir_print(ps_text *text, const ir_function *function);
// Its parameters, then each of its functions.
void ir_print_kernel(ps_text *text, const ir_kernel *kernel);
// A float gets at most `digits`.
void ir_print_number(ps_text *text, ps_scalar type, ir_detail number, int digits);

#endif
