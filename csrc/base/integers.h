// Arithmetic on sizes and bounds.
#ifndef PS_BASE_INTEGERS_H
#define PS_BASE_INTEGERS_H

#include <stdint.h>

typedef struct {
    int64_t begin, end;
} ps_byte_range;

static inline int64_t ps_least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t ps_greatest(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t ps_clamp(int64_t value, int64_t low, int64_t high) {
    return ps_least(ps_greatest(value, low), high);
}

// The greatest.
static inline int64_t ps_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

// For a size that is not negative.
static inline int64_t ps_round_up(int64_t size, int64_t multiple) {
    return multiple > 1 ? (size + multiple - 1) / multiple * multiple : size;
}

#endif
