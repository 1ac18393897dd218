// What code generation needs to know about a device.
#ifndef PS_COMPILER_TYPES_TARGET_H
#define PS_COMPILER_TYPES_TARGET_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { PS_SCHEDULE_PLAIN, PS_SCHEDULE_CPU, PS_SCHEDULE_GPU } ps_schedule;

// Faults of drivers that generated code steers round.
enum {
    PS_QUIRK_BARRIERS = 1, // PoCL can go wrong after a barrier, or crash on optimised groups.
    PS_QUIRK_NEGATION = 2, // NVIDIA's assembler drops the sign in max(a, max(b, -c)), and in min.
    PS_QUIRK_WIDENING = 4  // It refuses a vector of floats that is loaded and at once made double.
};

// It is part of a launch's key, so it has no padding.
typedef struct {
    uint8_t schedule;       // A ps_schedule: the tuned one that suits the device.
    bool has_ptx;           // NVIDIA's inline assembly, for shuffles and float atomics.
    bool lets_groups_wait;  // A work-group that has started runs on while others spin.
    bool runs_whole_groups; // An entry point is called once for a group, and has no barriers.
    bool has_steady_maths;  // Its functions give a lane a scalar's bits, whatever is beside it.
    uint8_t quirks;
    bool rounds_division;    // Accepts -cl-fp32-correctly-rounded-divide-sqrt.
    bool has_long_atomics;   // cl_khr_int64_base_atomics
    uint16_t max_group_size; // Capped at 1024.
    uint16_t argument_bytes; // CL_DEVICE_MAX_PARAMETER_SIZE, capped at 4096.
} ps_target;

// A build option for a target that has PTX: a work-item may take as many registers as there can be.
enum { PS_MOST_REGISTERS = 255 };
#define PS_ALL_REGISTERS_OPTION "-cl-nv-maxrregcount=255"

// The work-items of a warp can pass values to each other without local memory.
static inline bool ps_has_shuffles(ps_target target) {
    return target.has_ptx;
}

// A work-group may have 48 KiB of it.
static inline bool ps_has_large_local_memory(ps_target target) {
    return target.has_ptx;
}

#endif
