// Holds the runtime's declarations of OpenCL against the Khronos headers.
#define CL_TARGET_OPENCL_VERSION 120

// The runtime has one opaque type where Khronos has eight.
#define _cl_platform_id ps_cl_object
#define _cl_device_id ps_cl_object
#define _cl_context ps_cl_object
#define _cl_command_queue ps_cl_object
#define _cl_mem ps_cl_object
#define _cl_program ps_cl_object
#define _cl_kernel ps_cl_object
#define _cl_event ps_cl_object
#include <CL/cl_icd.h>

#include "check.h"
#include "runtime/driver/opencl/api.h"

static void check_constants(void) {
#define X(name, value) CHECK_INT(PS_##name, name);
    PS_CL_CONSTANTS(X)
    PS_CL_ERRORS(X)
#undef X
    CHECK_INT(PS_CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_ALL);
    CHECK_STRING(ps_cl_error_name(CL_OUT_OF_RESOURCES), "CL_OUT_OF_RESOURCES");
}

static void check_functions(void) {
    ps_cl_api ours = {0};
#define X(name, slot, ...)                                                                         \
    CHECK(__builtin_types_compatible_p(__typeof__(ours.name), __typeof__(&cl##name)));             \
    CHECK_INT(slot, offsetof(cl_icd_dispatch, cl##name) / sizeof(void *));
    PS_CL_FUNCTIONS(X)
#undef X
    CHECK(__builtin_types_compatible_p(ps_cl_list_platforms, __typeof__(&clGetPlatformIDs)));
    CHECK(__builtin_types_compatible_p(ps_cl_list_platforms, __typeof__(&clIcdGetPlatformIDsKHR)));
}

int main(void) {
    check_constants();
    check_functions();
    return check_status();
}
