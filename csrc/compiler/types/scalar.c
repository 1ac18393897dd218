// The names of the scalar types.
#include "compiler/types/scalar.h"

const char *ps_scalar_name(ps_scalar scalar) {
#define X(id, name, dtype, bytes) name,
    static const char *const names[] = {PS_SCALARS(X)};
#undef X
    return names[scalar];
}

const char *ps_scalar_dtype_name(ps_scalar scalar) {
#define X(id, name, dtype, bytes) dtype,
    static const char *const names[] = {PS_SCALARS(X)};
#undef X
    return names[scalar];
}
