// Time tiling for a CPU, which needs neither new code nor spare memory.
//
// A map can run a few rows at a time. So given a sequence of maps, and how many rows apart two of
// them can touch the same memory, a driver may take a band of rows through many of them while that
// is in one core's cache. This file finds those distances, from the addresses that launches use.
#ifndef PS_RUNTIME_LAUNCH_BANDS_H
#define PS_RUNTIME_LAUNCH_BANDS_H

#include "runtime/launch/state.h"

// Call before a run that may be a loop.
void ps_look_for_bands(void);
// Call before each launch of that run. True if it gains from running in bands with
// those before it, which it then does unless its variant cannot.
bool ps_join_bands(const ps_launch *launch);
// Call instead before any other launch at that address. Nothing will follow on from the last.
void ps_end_bands(void);
// What became of the latest launch, in words; or NULL if there is nothing to say.
const char *ps_explain_bands(void);

// Whether the run is that launch, and its variant can take rows. If so, it fills in *bands.
bool ps_place_bands(const ps_run *run, ps_bands *bands);

#endif
