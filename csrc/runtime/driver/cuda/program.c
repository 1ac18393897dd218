// Builds OpenCL C with NVIDIA's OpenCL compiler, whose binary is PTX, and loads that through
// libcuda.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/driver/cuda/cuda.h"

// OpenCL's own forms of these read %envreg registers, which only its driver sets.
static const char prelude[] = "#define PS_SPECIAL(name) ({ uint value; asm(\"mov.u32 %0, %%\" name "
                              "\".x;\" : \"=r\"(value)); (size_t)value; })\n"
                              "#define get_group_id(axis) PS_SPECIAL(\"ctaid\")\n"
                              "#define get_num_groups(axis) PS_SPECIAL(\"nctaid\")\n"
                              "#line 1\n";

static void destroy_program(ps_object *object) {
    int mode = ps_cuda_enter(ps_cuda_device_of(object));
    if (object->handle)
        ps_cu.ModuleUnload(object->handle);
    ps_cuda_leave(mode);
    free(((ps_cuda_program *)object)->ptx);
}

static char *terminated_copy(ps_bytes bytes) {
    char *text = calloc(bytes.size + 1, 1);
    return text && bytes.size ? memcpy(text, bytes.data, bytes.size) : text;
}

// Two threads may both open one, and then the second lets go of its own.
static ps_status open_compiler(ps_cuda_context *context, ps_error *err) {
    ps_driver_context *opened = NULL, *none = NULL;
    if (context->compiler)
        return PS_OK;
    PS_TRY(ps_opencl_driver.open(ps_cuda_device_of(&context->base.object)->compiler, &opened, err));
    if (!atomic_compare_exchange_strong(&context->compiler, &none, opened))
        ps_release(opened);
    return PS_OK;
}

static ps_status compile(ps_cuda_context *context, ps_recipe recipe, ps_bytes *out, ps_error *err) {
    PS_TRY(open_compiler(context, err));
    size_t room = sizeof prelude + strlen(recipe.source);
    char *source = malloc(room);
    if (!source)
        return ps_error_no_host_memory(err);
    snprintf(source, room, "%s%s", prelude, recipe.source);
    recipe.source = source;
    recipe.entry_count = 0; // OpenCL need not make its own kernels.
    ps_driver_program *built = NULL;
    ps_status status =
        ps_opencl_driver.build(context->compiler, &recipe, (ps_bytes){0}, &built, err);
    if (status == PS_OK)
        *out = ps_opencl_driver.get_binary(built);
    ps_release(built);
    free(source);
    return status;
}

static const char *reason_to_refuse(const char *ptx) {
    if (!strstr(ptx, ".entry") || !strstr(ptx, ".address_size 64"))
        return "is not 64-bit PTX";
    if (strstr(ptx, "%envreg"))
        return "reads %envreg, which CUDA does not set";
    return strstr(ptx, ".extern") ? "needs a symbol from outside" : NULL;
}

static int find_entries(ps_cuda_program *program, const ps_recipe *recipe) {
    for (int i = 0; i < recipe->entry_count; i++) {
        int limit = 0;
        PS_CU_TRY(ps_cu.ModuleGetFunction(&program->functions[i], program->base.object.handle,
                                          recipe->entry_names[i]));
        PS_CU_TRY(
            ps_cu.FuncGetAttribute(&limit, PS_CU_FUNCTION_MAX_THREADS, program->functions[i]));
        if (limit < program->base.group_limit)
            program->base.group_limit = limit;
    }
    return PS_CU_SUCCESS;
}

static ps_status load(ps_cuda_program *program, const ps_recipe *recipe, ps_error *err) {
    ps_object *self = &program->base.object;
    const char *refusal = reason_to_refuse(program->ptx);
    if (refusal)
        return ps_error_set(err, PS_DEVICE_ERROR,
                            "%s cannot run this through CUDA, because what NVIDIA's OpenCL "
                            "compiler made %s; ps.device(\"opencl\") still can",
                            self->device->name, refusal);
    char log[1024] = "";
    int options[] = {PS_CU_JIT_ERROR_LOG, PS_CU_JIT_ERROR_LOG_BYTES, PS_CU_JIT_MAX_REGISTERS};
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1),
                      (void *)(uintptr_t)PS_MOST_REGISTERS};
    // That option is for the assembler, which runs only now.
    unsigned count = strstr(recipe->options, PS_ALL_REGISTERS_OPTION) ? 3 : 2;
    int mode = ps_cuda_enter(ps_cuda_device_of(self));
    int code = ps_cu.ModuleLoadDataEx(&self->handle, program->ptx, count, options, values);
    if (code == PS_CU_SUCCESS)
        code = find_entries(program, recipe);
    ps_cuda_leave(mode);
    if (code == PS_CU_SUCCESS || !*log)
        return ps_cuda_check(self->device, "load a program", code, err);
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "the CUDA driver of %s could not build the generated PTX: %s (%d)\n%s",
                        self->device->name, ps_cuda_error_name(code), code, log);
}

ps_status ps_cuda_build(ps_driver_context *context, const ps_recipe *recipe, ps_bytes binary,
                        ps_driver_program **out, ps_error *err) {
    const ps_device_info *device = context->object.device;
    ps_bytes compiled = {0};
    if (!binary.data)
        PS_TRY(compile((ps_cuda_context *)context, *recipe, &compiled, err));
    char *ptx = terminated_copy(binary.data ? binary : compiled);
    free(compiled.data);
    ps_cuda_program *program =
        ptx ? ps_object_create(sizeof *program, device, destroy_program) : NULL;
    if (!program) {
        free(ptx);
        return ps_error_no_host_memory(err);
    }
    program->ptx = ptx;
    program->base.group_limit = device->target.max_group_size;
    ps_status status = load(program, recipe, err);
    if (status == PS_OK)
        *out = &program->base;
    else
        ps_release(program);
    return status;
}

ps_bytes ps_cuda_get_binary(ps_driver_program *program) {
    char *ptx = ((ps_cuda_program *)program)->ptx;
    void *copy = terminated_copy((ps_bytes){.data = (void *)ptx, .size = strlen(ptx)});
    return (ps_bytes){.data = copy, .size = copy ? strlen(ptx) : 0};
}
