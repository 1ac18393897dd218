// The scalar types, shared by the source language, the IR and device memory.
#ifndef PS_COMPILER_TYPES_SCALAR_H
#define PS_COMPILER_TYPES_SCALAR_H

#include <stdbool.h>

// id, Brook's name, NumPy's name for it in memory, bytes in memory
#define PS_SCALARS(X)                                                                              \
    X(PS_BOOL, "bool", "bool", 1)                                                                  \
    X(PS_I8, "char", "int8", 1)                                                                    \
    X(PS_U8, "uchar", "uint8", 1)                                                                  \
    X(PS_I16, "short", "int16", 2)                                                                 \
    X(PS_U16, "ushort", "uint16", 2)                                                               \
    X(PS_I32, "int", "int32", 4)                                                                   \
    X(PS_U32, "uint", "uint32", 4)                                                                 \
    X(PS_I64, "long", "int64", 8)                                                                  \
    X(PS_U64, "ulong", "uint64", 8)                                                                \
    X(PS_F32, "float", "float32", 4)                                                               \
    X(PS_F64, "double", "float64", 8)                                                              \
    X(PS_F16, "half", "float16", 2)                                                                \
    X(PS_FIXED8, "fixed", "uint8", 1)                                                              \
    X(PS_FIXED16, "shortfixed", "uint16", 2)

typedef enum {
#define X(id, name, dtype, bytes) id,
    PS_SCALARS(X)
#undef X
        PS_SCALAR_COUNT
} ps_scalar;

const char *ps_scalar_name(ps_scalar scalar);
const char *ps_scalar_dtype_name(ps_scalar scalar);

static inline int ps_scalar_bytes(ps_scalar scalar) {
#define X(id, name, dtype, bytes) bytes,
    static const unsigned char sizes[] = {PS_SCALARS(X)};
#undef X
    return sizes[scalar];
}

// Bool is neither an integer nor a float.
static inline bool ps_is_integer(ps_scalar scalar) {
    return scalar >= PS_I8 && scalar <= PS_U64;
}

static inline bool ps_is_float(ps_scalar scalar) {
    return scalar >= PS_F32;
}

static inline bool ps_is_signed(ps_scalar scalar) {
    return scalar == PS_I8 || scalar == PS_I16 || scalar == PS_I32 || scalar == PS_I64;
}

// What a kernel computes with: half and the fixed types exist only in memory.
static inline ps_scalar ps_arithmetic_scalar(ps_scalar scalar) {
    return scalar > PS_F64 ? PS_F32 : scalar;
}

// What a stream holds: the fixed types are unsigned integers there.
static inline ps_scalar ps_stream_scalar(ps_scalar scalar) {
    if (scalar == PS_FIXED8)
        return PS_U8;
    return scalar == PS_FIXED16 ? PS_U16 : scalar;
}

#endif
