// From a program's source to an object file, by running clang, and from that to a loaded program.
#define _POSIX_C_SOURCE 200809L
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system/files.h"
#include "base/system/libraries.h"
#include "base/system/subprocess.h"
#include "base/text.h"
#include "base/threads/thread_pool.h"
#include "base/threads/worker.h"
#include "runtime/driver/native/native.h"

extern const char ps_cl_builtins[];

enum { MOST_ARGUMENTS = 96, SHORT_TEXT_BYTES = 8192, OPTION_BYTES = 512 };

// Streams are handed over as bytes and read as any type, hence no strict aliasing. -O1 would build
// a tenth sooner, but some kernels would take a third longer to run.
static const char common_options[] =
    "-x cl -cl-std=CL1.2 -cl-no-stdinc -w -O2 -ffp-contract=off -fno-builtin -fno-strict-aliasing "
    "-fPIC -fvisibility=hidden -fno-stack-protector -fstack-size-section "
    "-fno-asynchronous-unwind-tables -fno-unwind-tables -fno-crash-diagnostics -ferror-limit=5 "
    "-fno-caret-diagnostics -c - -o -";

static struct {
    const char *path;
    const ps_processor *processor;
    bool has_vector_math;
} compiler;

// A buffer that is known to be large enough.
typedef struct {
    char text[SHORT_TEXT_BYTES];
    size_t length;
} short_text;

static PS_PRINTF(2, 3) void add(short_text *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->text + self->length, sizeof self->text - self->length, format, arguments);
    va_end(arguments);
    self->length += strlen(self->text + self->length);
}

const char *ps_native_choose_compiler(const char *path, const ps_processor *processor) {
    static short_text identity;
    compiler.path = path;
    compiler.processor = processor;
    // It came with the last of the others that builtins.cl uses.
    compiler.has_vector_math = ps_find_system_function("_ZGVbN4v_erff") != NULL;
    const ps_file_info file = ps_describe_file(path);
    identity.length = 0;
    add(&identity, "native %016" PRIx64 " %d\n%s\n%s %s",
        ps_hash_text(PS_HASH_START, ps_cl_builtins), compiler.has_vector_math, common_options,
        processor->triple, processor->name);
    for (int i = 0; i < processor->feature_count; i++)
        add(&identity, " %s", processor->features[i]);
    add(&identity, "\n%" PRId64 " %" PRId64 " %s", file.nbytes, file.time, path);
    return identity.text;
}

// The source

static bool has_word(const char *source, const char *word) {
    size_t length = strlen(word);
    for (const char *found = source; (found = strstr(found, word)); found++)
        if (!isalpha((unsigned char)found[length]) &&
            (found == source || !isalpha((unsigned char)found[-1])))
            return true;
    return false;
}

// Parsing every built-in would take longer than building a small kernel. So each stands under
// `#ifdef USES_name`, which is defined if the source has that name.
static void select_builtins(ps_text *text, const char *source) {
    static const char mark[] = "#ifdef USES_";
    char name[32];
    for (const char *next = ps_cl_builtins; (next = strstr(next, mark));) {
        next += strlen(mark);
        if (sscanf(next, "%31[a-z0-9_]", name) == 1 && has_word(source, name))
            ps_text_printf(text, "#define USES_%s\n", name);
    }
}

// A macro cannot define these macros.
static void define_casts(ps_text *text) {
    static const char *const scalars[] = {"char", "uchar", "short", "ushort", "int",
                                          "uint", "long",  "ulong", "float",  "double"};
    static const char *const widths[] = {"", "2", "3", "4", "8", "16"};
    for (int i = 0; i < PS_COUNT_OF(scalars); i++)
        for (int j = 0; j < PS_COUNT_OF(widths); j++)
            ps_text_printf(text, "#define as_%s%s(x) __builtin_astype((x), %s%s)\n", scalars[i],
                           widths[j], scalars[i], widths[j]);
}

// Gives a kernel the one signature that groups.c calls, and makes its parameters variables.
// Returns where its body goes on.
static const char *rewrite_head(ps_text *text, const char *name) {
    const char *next = strchr(name, '(');
    ps_text_printf(text,
                   "void %.*s(__global const long *frame_, long group_) {"
                   " const long groups_ = frame_[0], members_ = frame_[1];",
                   (int)(next - name), name);
    for (int word = PS_FRAME_MEMORIES_AT; *next != ')'; word++) {
        const char *parameter = next + 1;
        next = strpbrk(parameter, ",)");
        int length = (int)(next - parameter);
        bool is_pointer = memchr(parameter, '*', (size_t)length) != NULL;
        ps_text_printf(text, "%.*s = *(__global %s *)(frame_ + %d);", length, parameter,
                       is_pointer ? "void *__global const" : "const ps_args", word);
    }
    return strchr(next, '{') + 1;
}

typedef struct {
    const char *source;
    ps_text text;
} assembly;

static void assemble(void *argument) {
    static const char mark[] = "\n__kernel void ";
    assembly *self = argument;
    ps_text *text = &self->text;
    const char *rest = self->source;
    select_builtins(text, rest);
    define_casts(text);
    ps_text_add(text, ps_cl_builtins);
    ps_text_add(text, "#line 1 \"kernel.cl\"\n");
    for (const char *head = NULL; (head = strstr(rest, mark));) {
        ps_text_add_bytes(text, rest, (size_t)(head + 1 - rest));
        rest = rewrite_head(text, head + strlen(mark));
    }
    ps_text_add(text, rest);
}

// Running the compiler

static bool is_zig(const char *path) {
    for (const char *separator = NULL; (separator = strpbrk(path, "/\\"));)
        path = separator + 1;
    return strcmp(path, "zig") == 0 || strcmp(path, "zig.exe") == 0;
}

// The list points into `words`.
static void list_arguments(const ps_recipe *recipe, short_text *words, const char **arguments) {
    add(words, "%s --target=%s %s -DHAS_VECTOR_MATH=%d %.*s", is_zig(compiler.path) ? "clang" : "",
        compiler.processor->triple, common_options, compiler.has_vector_math, OPTION_BYTES,
        recipe->options);
    for (int i = 0; i < compiler.processor->feature_count; i++)
        add(words, " %s", compiler.processor->features[i]);
    int count = 0;
    arguments[count++] = compiler.path;
    char *rest = NULL;
    for (char *word = strtok_r(words->text, " ", &rest); word && count < MOST_ARGUMENTS - 1;
         word = strtok_r(NULL, " ", &rest))
        arguments[count++] = word;
    arguments[count] = NULL;
}

static ps_status run_compiler(const ps_recipe *recipe, const char *source, ps_bytes *object_file,
                              ps_error *err) {
    short_text words = {0};
    const char *arguments[MOST_ARGUMENTS], *input[] = {source, NULL};
    list_arguments(recipe, &words, arguments);
    ps_bytes log;
    int failure = ps_run_filter(arguments, input, object_file, &log);
    ps_status status = PS_OK;
    if (failure || !ps_is_object_file(*object_file))
        status = ps_error_set(err, PS_DEVICE_ERROR, "%s %s\n%s", compiler.path,
                              failure ? "could not be run:" : "gave no object file.",
                              failure ? strerror(failure) : (char *)log.data);
    free(log.data);
    return status;
}

static ps_status compile(const ps_recipe *recipe, ps_bytes *object_file, ps_error *err) {
    ps_arena arena = {0};
    assembly whole = {recipe->source, {.arena = &arena}};
    ps_status status = ps_run_in_arena(&arena, assemble, &whole)
                           ? run_compiler(recipe, ps_text_string(&whole.text), object_file, err)
                           : ps_error_no_host_memory(err);
    ps_arena_release(&arena);
    return status;
}

// Programs

static void destroy_program(ps_object *object) {
    ps_native_program *program = (ps_native_program *)object;
    ps_image_unload(&program->image);
    free(program->object_file.data);
}

static ps_bytes duplicate(ps_bytes bytes) {
    unsigned char *data = malloc(bytes.size);
    return data ? (ps_bytes){memcpy(data, bytes.data, bytes.size), bytes.size} : (ps_bytes){0};
}

static ps_status load(ps_native_program *program, const ps_recipe *recipe, ps_error *err) {
    const ps_bytes file = program->object_file;
    if (!ps_is_object_file(file))
        return ps_error_set(err, PS_DEVICE_ERROR, "the binary is not an object file");
    for (int i = 0; i < recipe->entry_count; i++)
        if (!ps_object_file_find(file, recipe->entry_names[i], &program->entry_offsets[i]))
            return ps_error_set(err, PS_DEVICE_ERROR, "it has no %s", recipe->entry_names[i]);
    PS_TRY(ps_image_load(&program->image, file, ps_find_system_function, err));
    if (program->image.stack_bytes > (size_t)PS_THREAD_STACK_BYTES / 4 * 3)
        return ps_error_set(err, PS_DEVICE_ERROR, "its local arrays need %zu bytes of stack",
                            program->image.stack_bytes);
    program->flushes_denormals = strstr(recipe->options, "-cl-denorms-are-zero") != NULL;
    return PS_OK;
}

ps_status ps_native_build(ps_driver_context *context, const ps_recipe *recipe, ps_bytes binary,
                          ps_driver_program **out, ps_error *err) {
    const ps_device_info *device = context->object.device;
    ps_native_program *program = ps_object_create(sizeof *program, device, destroy_program);
    if (!program)
        return ps_error_no_host_memory(err);
    program->base.group_limit = device->target.max_group_size;
    if (binary.data)
        program->object_file = duplicate(binary);
    ps_status status = binary.data ? PS_OK : compile(recipe, &program->object_file, err);
    if (status == PS_OK && (status = load(program, recipe, err)) == PS_OK) {
        *out = &program->base;
        return PS_OK;
    }
    ps_release(program);
    return ps_error_prefix(err, status,
                           "the driver of %s could not build the generated OpenCL: ", device->name);
}

ps_bytes ps_native_get_binary(ps_driver_program *program) {
    return duplicate(((ps_native_program *)program)->object_file);
}
