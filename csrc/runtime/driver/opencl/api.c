// The names of OpenCL's error codes.
#include "runtime/driver/opencl/api.h"

const char *ps_cl_error_name(int32_t code) {
    switch (code) {
#define X(name, value)                                                                             \
    case (value):                                                                                  \
        return #name;
        PS_CL_ERRORS(X)
#undef X
    default:
        return "an error";
    }
}
