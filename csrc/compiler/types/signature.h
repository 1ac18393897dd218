// What a caller needs to know about a compiled kernel.
#ifndef PS_COMPILER_TYPES_SIGNATURE_H
#define PS_COMPILER_TYPES_SIGNATURE_H

#include "compiler/types/types.h"

// A gather or scatter has array type, with length 0 on each of its axes. A stream of arrays is an
// INPUT or OUTPUT of array type. In a helper, any parameter of array type refers to its argument.
typedef enum {
    PS_ROLE_CONSTANT,    // float k
    PS_ROLE_INPUT,       // float a<>, iter float a<>
    PS_ROLE_OUTPUT,      // out float o<>, and a helper's out float o
    PS_ROLE_GATHER,      // float g[]
    PS_ROLE_SCATTER,     // out float s[]
    PS_ROLE_ACCUMULATOR, // reduce float r<>
    PS_ROLE_VOUT,        // vout[3] float v<>
    PS_ROLE_LOCAL,
    PS_ROLE_SHARED, // One copy for a group.
    PS_ROLE_GLOBAL  // A file-level constant or table.
} ps_role;

// A set of the domain's axes, for any rank. Bit n counts back from the last axis, and bit
// PS_MAX_RANK + n on from the first.
typedef unsigned ps_axes;

enum { PS_EVERY_AXIS = (1 << PS_MAX_RANK) - 1 };

// A negative axis counts from the end.
static inline ps_axes ps_only_axis(int axis) {
    return 1U << (axis < 0 ? -1 - axis : PS_MAX_RANK + axis);
}

static inline bool ps_has_axis(ps_axes axes, int axis, int rank) {
    return (axes & (ps_only_axis(axis) | ps_only_axis(axis - rank))) != 0;
}

// One numeric part of a parameter: all of it, or one field of a struct, however deeply nested.
// Each is a separate plane in memory. Fields come in depth-first order.
typedef struct {
    const char *path; // "" outside a struct; otherwise as in "body.position".
    ps_scalar scalar; // As declared. A stream holds ps_stream_scalar() of it.
    int param;        // Index of its parameter.
    // Axes that the kernel subscripts, which follow the domain's: those of a gather, a scatter or
    // an array element, then those of member arrays, then a vector's. 0: the argument decides.
    int rank;
    int64_t lengths[PS_MAX_ELEMENT_RANK];
    unsigned inexact_axes; // Bit set of axes with a float subscript that has no integer shadow.
    unsigned int_axes;     // Bit set of axes whose extent is taken as an int.
    bool is_read, is_written;
    bool is_subscripted; // Accessed in memory as the kernel runs, not once at its start or end.
    bool is_filled;      // Each instance writes all of its array before it reads any.
} ps_field;

typedef struct {
    const char *name;
    const char *declaration; // As in "out float3 p<>".
    const ps_type *type;
    ps_role role;
    int array_rank; // Leading axes of each field that belong to the parameter itself.
    int first_field, field_count;
    int64_t push_bound;
    bool updates_words; // Has atomics on scalars under 4 bytes, which touch the whole aligned word.
    // The rest is about a scatter.
    bool gives_domain; // The kernel subscripts it by position, so its shape may be the domain's.
    bool has_spelt_updates; // As in `s[i] = s[i] + 1`, which has been made atomic.
    ps_axes own_axes;       // Instances that differ on one of these write different elements.
} ps_param;

typedef enum {
    PS_FORM_MAP,
    PS_FORM_MAPPED_FOLD, // Maps, then folds with one commutative operator per scalar.
    PS_FORM_ORDERED_FOLD // The body is the combining step.
} ps_form;

typedef struct {
    const char *name;
    const ps_param *params;
    const ps_field *fields;
    int param_count, field_count;
    ps_form form;
    bool folds_nothing;  // An empty fold has a value without `initial=`.
    bool uses_double;    // So that it cannot run without.
    int group_size;      // 0 without groups.
    int min_domain_rank; // What its calls of position(axis) need.
} ps_kernel_signature;

#endif
