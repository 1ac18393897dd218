// From a program's source or binary to its kernels, and back to a binary.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/driver/opencl/opencl.h"

enum { OWN_OPTION_BYTES = 64 };

static void destroy_program(ps_object *object) {
    ps_opencl_program *program = (ps_opencl_program *)object;
    for (int i = 0; i < program->entry_count; i++) {
        ps_opencl_entry *entry = &program->entries[i];
        if (entry->kernel)
            ps_api_of(object)->ReleaseKernel(entry->kernel);
        free(entry->serials);
        free(entry->value);
    }
    if (object->handle)
        ps_api_of(object)->ReleaseProgram(object->handle);
}

// The caller frees the result, which is NULL if memory runs out.
static char *write_options(const ps_opencl_program *program, const ps_recipe *recipe) {
    const ps_device_info *device = program->base.object.device;
    size_t room = strlen(recipe->options) + OWN_OPTION_BYTES;
    char *options = malloc(room);
    if (!options)
        return NULL;
    // Some drivers print their warnings. Oclgrind cannot interpret all that its optimiser makes.
    bool is_simulated = ps_platform_of(device)->vendor == PS_VENDOR_OCLGRIND;
    snprintf(options, room, "-w %s%s",
             is_simulated ? "-cl-opt-disable -Dalways_inline=noinline " : "", recipe->options);
    return options;
}

static ps_status load(ps_object *program, ps_cl_context context, const char *source,
                      ps_bytes binary, ps_error *err) {
    const ps_cl_api *cl = ps_api_of(program);
    int32_t code;
    if (!binary.data) {
        size_t length = strlen(source);
        program->handle = cl->CreateProgramWithSource(context, 1, &source, &length, &code);
        return ps_opencl_check(program->device, "clCreateProgramWithSource", code, err);
    }
    ps_cl_device id = program->device->handle;
    const unsigned char *data = binary.data;
    program->handle =
        cl->CreateProgramWithBinary(context, 1, &id, &binary.size, &data, NULL, &code);
    return ps_opencl_check(program->device, "clCreateProgramWithBinary", code, err);
}

static ps_status report_failure(const ps_object *program, int32_t code, ps_error *err) {
    ps_error cause;
    if (ps_pocl_check_cache(ps_platform_of(program->device), &cause) != PS_OK)
        return ps_error_set(err, PS_DEVICE_ERROR, "%s; " PS_REMEDY_POCL_CACHE, cause.message);
    const ps_cl_api *cl = ps_api_of(program);
    ps_cl_device id = program->device->handle;
    size_t size = 0;
    cl->GetProgramBuildInfo(program->handle, id, PS_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log && size > 0)
        cl->GetProgramBuildInfo(program->handle, id, PS_CL_PROGRAM_BUILD_LOG, size, log, NULL);
    ps_error_set(err, PS_DEVICE_ERROR,
                 "the driver of %s could not build the generated OpenCL: %s (%d)\n%s",
                 program->device->name, ps_cl_error_name(code), code, log ? log : "");
    free(log);
    return PS_DEVICE_ERROR;
}

static ps_status compile(ps_opencl_program *program, const ps_recipe *recipe, ps_error *err) {
    const ps_object *self = &program->base.object;
    char *options = write_options(program, recipe);
    if (!options)
        return ps_error_no_host_memory(err);
    ps_cl_device id = self->device->handle;
    int32_t code = ps_api_of(self)->BuildProgram(self->handle, 1, &id, options, NULL, NULL);
    free(options);
    return code == PS_CL_SUCCESS ? PS_OK : report_failure(self, code, err);
}

static ps_status create_kernel(ps_driver_program *program, const char *name, ps_opencl_entry *entry,
                               ps_error *err) {
    const ps_cl_api *cl = ps_api_of(&program->object);
    const ps_device_info *device = program->object.device;
    int32_t code;
    entry->kernel = cl->CreateKernel(program->object.handle, name, &code);
    PS_TRY(ps_opencl_check(device, "clCreateKernel", code, err));
    size_t limit = 0;
    code = cl->GetKernelWorkGroupInfo(entry->kernel, device->handle, PS_CL_KERNEL_WORK_GROUP_SIZE,
                                      sizeof(limit), &limit, NULL);
    PS_TRY(ps_opencl_check(device, "clGetKernelWorkGroupInfo", code, err));
    if (limit < (size_t)program->group_limit)
        program->group_limit = (int)limit;
    return PS_OK;
}

static ps_status build(ps_opencl_program *program, ps_cl_context context, const ps_recipe *recipe,
                       ps_bytes binary, ps_error *err) {
    PS_TRY(load(&program->base.object, context, recipe->source, binary, err));
    PS_TRY(compile(program, recipe, err));
    for (int i = 0; i < program->entry_count; i++)
        PS_TRY(create_kernel(&program->base, recipe->entry_names[i], &program->entries[i], err));
    return PS_OK;
}

ps_status ps_opencl_build(ps_driver_context *context, const ps_recipe *recipe, ps_bytes binary,
                          ps_driver_program **out, ps_error *err) {
    const ps_device_info *device = context->object.device;
    ps_opencl_program *program = ps_object_create(sizeof *program, device, destroy_program);
    if (!program)
        return ps_error_no_host_memory(err);
    program->base.group_limit = device->target.max_group_size;
    program->entry_count = recipe->entry_count;
    ps_status status = build(program, context->object.handle, recipe, binary, err);
    if (status == PS_OK)
        *out = &program->base;
    else
        ps_release(program);
    return status;
}

static bool ask(const ps_object *program, uint32_t query, size_t size, void *answer) {
    return ps_api_of(program)->GetProgramInfo(program->handle, query, size, answer, NULL) ==
           PS_CL_SUCCESS;
}

ps_bytes ps_opencl_get_binary(ps_driver_program *program) {
    ps_bytes binary = {0};
    if (ask(&program->object, PS_CL_PROGRAM_BINARY_SIZES, sizeof binary.size, &binary.size) &&
        binary.size > 0 && (binary.data = malloc(binary.size)) &&
        ask(&program->object, PS_CL_PROGRAM_BINARIES, sizeof binary.data, (void *)&binary.data))
        return binary;
    free(binary.data);
    return (ps_bytes){0};
}
