// Any other processor. It has no native device, and so needs little.
#include "base/processor/processor.h"

#if !defined(PS_IS_X86_64) && !defined(PS_IS_AARCH64)
#include <stdlib.h>

bool ps_describe_processor(ps_processor *out) {
    *out = (ps_processor){0};
    return false;
}

void ps_pause(void) {
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// clang-format off
unsigned ps_enter_float_mode(bool flushes_denormals) { abort(); }
void ps_leave_float_mode(unsigned old) { abort(); }
// clang-format on
#endif
