// The device memory that a call needs, and whether a plain call should therefore run in blocks.
// Each function takes a call that has been checked and not yet placed.
#ifndef PS_PYTHON_CALL_DEMAND_H
#define PS_PYTHON_CALL_DEMAND_H

#include "python/call/call.h"

// What one element of a parameter takes, without the axes that its argument decides.
int64_t ps_call_element_bytes(const ps_call *call, int index);
// What a copy of the whole argument would take. It is 0 for a stream, which has its memory already.
int64_t ps_call_argument_bytes(const ps_call *call, int index);
bool ps_call_has_unbounded_vout(const ps_call *call);

// The rest need the call's device.

// Whether the device would use the argument where it lies on the host.
bool ps_call_could_borrow(ps_call *call, int index);
// A cautious estimate, which takes a vout with no bound to push once for each instance.
bool ps_call_fits(ps_call *call);
// A gather or a scatter that is too large by itself, or else -1.
int ps_call_find_oversized(ps_call *call);
// True if the call does not fit, may prove not to, or is a large map whose transfers could overlap.
bool ps_call_prefers_blocks(ps_call *call);
// Whether ps_call_prepare found that so, and has therefore placed none of the arguments.
bool ps_call_is_in_blocks(const ps_call *call);

#endif
