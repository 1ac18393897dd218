// What a caller needs to know about a compiled kernel.
#ifndef PS_SIGNATURE_H
#define PS_SIGNATURE_H

#include "compiler/front/tree.h"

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
    bool is_read, is_written;
    bool is_subscripted; // Accessed in memory as the kernel runs, not once at its start or end.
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
    bool folds_nothing; // An empty fold has a value without `initial=`.
    bool uses_double;
    int group_size;      // 0 without groups.
    int min_domain_rank; // What its calls of position(axis) need.
} ps_kernel_signature;

#endif
