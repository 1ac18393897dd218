// The types of the kernel language.
#ifndef PS_COMPILER_TYPES_TYPES_H
#define PS_COMPILER_TYPES_TYPES_H

#include <stdint.h>

#include "base/arena.h"
#include "compiler/types/scalar.h"

enum {
    PS_MAX_WIDTH = 4,        // Components of a vector.
    PS_MAX_RANK = 8,         // Axes of a stream, a domain or a gather.
    PS_MAX_ELEMENT_RANK = 12 // Array and vector axes on the way from a variable to one scalar.
};

typedef enum { PS_TYPE_VOID, PS_TYPE_NUMERIC, PS_TYPE_ARRAY, PS_TYPE_STRUCT } ps_type_kind;

typedef struct ps_type ps_type;

typedef struct {
    const char *name;
    const ps_type *type;
} ps_member;

struct ps_type {
    ps_type_kind kind;

    ps_scalar scalar; // NUMERIC
    int width;        // NUMERIC: 1 for a scalar.

    const ps_type *element; // ARRAY
    int64_t length;         // ARRAY: 0 where the argument decides, which only a parameter may say.

    const char *name; // STRUCT. Two struct types are the same only if they are one object.
    const ps_member *members;
    int member_count; // At least 1.

    // What the checker holds against its limits. An unknown length counts as 1.
    int64_t bytes;
    int field_count, axis_count, struct_depth;
};

// Static objects, so numeric types compare by address.
const ps_type *ps_numeric_type(ps_scalar scalar, int width);
const ps_type *ps_void_type(void);
// How many array axes come before the first element that is not an array.
int ps_type_rank(const ps_type *type);
const ps_type *ps_innermost_element(const ps_type *type);
// As the user would write it: "float3", "Particle", "int[4][]".
const char *ps_type_name(ps_arena *arena, const ps_type *type);

#endif
