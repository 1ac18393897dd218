// From a program's source to its kernels, by way of the disk cache.
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device/saver.h"

// The caller frees the result, which is NULL if memory runs out.
static char *PS_PRINTF(1, 2) new_text(const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    char *text = length < 0 ? NULL : malloc((size_t)length + 1);
    if (text)
        vsnprintf(text, (size_t)length + 1, format, again);
    va_end(again);
    va_end(arguments);
    return text;
}

static bool is_simulated(const ps_device *device) {
    return device->platform->vendor == PS_VENDOR_OCLGRIND;
}

// On PoCL a kernel's name tells which program it is from, so that its library can be found.
static void name_kernels(ps_program *program, char *definitions, size_t room) {
    uint64_t hash = ps_hash_bytes(PS_HASH_START, program->source, program->source_length);
    hash = ps_hash_bytes(hash, program->options, strlen(program->options));
    const ps_device *device = program->connection->device;
    hash = ps_hash_bytes(hash, device->name, strlen(device->name));
    for (int i = 0; i < program->entry_count; i++) {
        ps_entry *entry = &program->entries[i];
        if (!ps_is_pocl_cpu(device)) {
            snprintf(entry->driver_name, sizeof entry->driver_name, "%s", entry->name);
            continue;
        }
        snprintf(entry->driver_name, sizeof entry->driver_name, "%.30s_%016" PRIx64, entry->name,
                 hash);
        size_t used = strlen(definitions);
        snprintf(definitions + used, room - used, " -D%s=%s", entry->name, entry->driver_name);
    }
}

ps_status ps_program_prepare(ps_program *program, ps_error *err) {
    const ps_device *device = program->connection->device;
    char definitions[PS_MAX_ENTRIES * 3 * PS_DRIVER_NAME_BYTES] = "";
    name_kernels(program, definitions, sizeof definitions);
    // Some drivers print their warnings. Oclgrind cannot interpret all that its optimiser makes.
    const char *usual = is_simulated(device) ? "-w -cl-opt-disable -Dalways_inline=noinline" : "-w";
    program->driver_options = new_text("%s %s%s", usual, program->options, definitions);
    if (!program->driver_options)
        return ps_error_no_host_memory(err);
    program->flushes_denormals = strstr(program->options, "-cl-denorms-are-zero") != NULL;

    PS_TRY(ps_cache_configure(&program->slot, err));
    if (*program->slot.folder && !is_simulated(device) &&
        (!ps_is_pocl_cpu(device) || ps_pocl_keeps_files()))
        program->slot.key =
            new_text("%s\n%s\n%s\n%s\n%s\n%s", device->name, device->vendor, device->driver,
                     device->platform->version, program->driver_options, program->source);
    return PS_OK;
}

static ps_status report_build_failure(ps_program *program, int32_t code) {
    const ps_cl_api *cl = program->connection->cl;
    const ps_device *device = program->connection->device;
    size_t size = 0;
    cl->GetProgramBuildInfo(program->id, device->id, PS_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log && size > 0)
        cl->GetProgramBuildInfo(program->id, device->id, PS_CL_PROGRAM_BUILD_LOG, size, log, NULL);
    ps_error_set(&program->error, PS_DEVICE_ERROR,
                 "the driver of %s could not build the generated OpenCL: %s (%d)\n%s", device->name,
                 ps_cl_error_name(code), code, log ? log : "");
    free(log);
    return PS_DEVICE_ERROR;
}

static ps_status create_kernel(ps_program *program, ps_entry *entry) {
    const ps_cl_api *cl = program->connection->cl;
    const ps_device *device = program->connection->device;
    int32_t code;
    entry->kernel = cl->CreateKernel(program->id, entry->driver_name, &code);
    PS_TRY(ps_cl_check(device, "clCreateKernel", code, &program->error));
    size_t limit = 0;
    code = cl->GetKernelWorkGroupInfo(entry->kernel, device->id, PS_CL_KERNEL_WORK_GROUP_SIZE,
                                      sizeof(limit), &limit, NULL);
    PS_TRY(ps_cl_check(device, "clGetKernelWorkGroupInfo", code, &program->error));
    if (limit < (size_t)program->group_limit)
        program->group_limit = (int)limit;
    return PS_OK;
}

static ps_status build(ps_program *program) {
    const ps_connection *connection = program->connection;
    int32_t code = connection->cl->BuildProgram(program->id, 1, &connection->device->id,
                                                program->driver_options, NULL, NULL);
    if (code != PS_CL_SUCCESS)
        return report_build_failure(program, code);
    for (int i = 0; i < program->entry_count; i++)
        PS_TRY(create_kernel(program, &program->entries[i]));
    return PS_OK;
}

static void forget_attempt(ps_program *program) {
    const ps_cl_api *cl = program->connection->cl;
    for (int i = 0; i < program->entry_count; i++) {
        if (program->entries[i].kernel)
            cl->ReleaseKernel(program->entries[i].kernel);
        program->entries[i].kernel = NULL;
    }
    if (program->id)
        cl->ReleaseProgram(program->id);
    program->id = NULL;
}

static bool build_from_cache(ps_program *program) {
    const ps_connection *connection = program->connection;
    ps_bytes binary = ps_cache_load(&program->slot);
    if (!binary.data)
        return false;
    const unsigned char *data = binary.data;
    int32_t code;
    program->id = connection->cl->CreateProgramWithBinary(
        connection->context, 1, &connection->device->id, &binary.size, &data, NULL, &code);
    bool is_built = code == PS_CL_SUCCESS && build(program) == PS_OK;
    free(binary.data);
    if (!is_built) {
        forget_attempt(program);
        ps_cache_remove(&program->slot);
    }
    return is_built;
}

static ps_status build_from_source(ps_program *program) {
    const ps_connection *connection = program->connection;
    const char *source = program->source;
    int32_t code;
    program->id = connection->cl->CreateProgramWithSource(connection->context, 1, &source,
                                                          &program->source_length, &code);
    PS_TRY(ps_cl_check(connection->device, "clCreateProgramWithSource", code, &program->error));
    PS_TRY(build(program));
    if (program->slot.key)
        ps_saver_add(program);
    return PS_OK;
}

ps_status ps_program_compile(ps_program *program) {
    ps_saver_hold_back();
    ps_status status =
        program->slot.key && build_from_cache(program) ? PS_OK : build_from_source(program);
    free(program->slot.key);
    program->slot.key = NULL;
    return status;
}
