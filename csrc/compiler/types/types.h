// The types of the kernel language.
#ifndef PS_COMPILER_TYPES_TYPES_H
#define PS_COMPILER_TYPES_TYPES_H

#include <stdint.h>

#include "base/arena.h"
#include "compiler/types/scalar.h"

enum {
    PS_MAX_WIDTH = 4,        // Components of a vector.
    PS_MAX_COMPONENTS = 16,  // Those of a matrix.
    PS_MAX_RANK = 8,         // Axes of a stream, a domain or a gather.
    PS_MAX_ELEMENT_RANK = 12 // Array and vector axes on the way from a variable to one scalar.
};

typedef enum {
    PS_TYPE_VOID,
    PS_TYPE_NUMERIC, // A scalar or a vector.
    PS_TYPE_MATRIX,
    PS_TYPE_COMPLEX,
    PS_TYPE_ARRAY,
    PS_TYPE_STRUCT
} ps_type_kind;

typedef struct ps_type ps_type;

typedef struct {
    const char *name;
    const ps_type *type;
} ps_member;

struct ps_type {
    ps_type_kind kind;

    ps_scalar scalar; // NUMERIC; float or double for MATRIX and COMPLEX.
    int width;        // 1 for a scalar, the columns of a matrix, and 2 for a complex number.
    int rows;         // MATRIX

    const ps_type *element; // ARRAY
    int64_t length;         // ARRAY: 0 where the argument decides, which only a parameter may say.

    const char *name; // STRUCT. Two struct types are the same only if they are one object.
    const ps_member *members;
    int member_count; // At least 1.

    // What the checker holds against its limits. An unknown length counts as 1.
    int64_t bytes;
    int field_count, axis_count, struct_depth;
};

// Whether it is made of scalars of one type, which operators take and registers hold.
static inline bool ps_has_components(const ps_type *type) {
    return type->kind >= PS_TYPE_NUMERIC && type->kind <= PS_TYPE_COMPLEX;
}

static inline int ps_component_count(const ps_type *type) {
    return type->rows ? type->rows * type->width : type->width;
}

static inline bool ps_is_scalar(const ps_type *type) {
    return type->width == 1;
}

// Whether two types with components differ at most in their scalar.
static inline bool ps_is_same_form(const ps_type *a, const ps_type *b) {
    return ps_has_components(a) && a->kind == b->kind && a->width == b->width && a->rows == b->rows;
}

// Static objects, so these types compare by address.
const ps_type *ps_numeric_type(ps_scalar scalar, int width);
const ps_type *ps_matrix_type(ps_scalar scalar, int rows, int columns);
const ps_type *ps_complex_type(ps_scalar scalar);
// The type of the same form, with another scalar.
const ps_type *ps_with_scalar(const ps_type *type, ps_scalar scalar);
const ps_type *ps_void_type(void);
// How many array axes come before the first element that is not an array.
int ps_type_rank(const ps_type *type);
const ps_type *ps_innermost_element(const ps_type *type);
// As the user would write it: "float3", "Particle", "int[4][]".
const char *ps_type_name(ps_arena *arena, const ps_type *type);

#endif
