// Runs a launch that prints, and formats its log in the order of the instances' positions.
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/text.h"
#include "runtime/device/foreign.h"
#include "runtime/launch/state.h"

enum { LOG_WORDS = 1 << 17 };

// As in compiler/emit/opencl/printing.cl.
typedef struct {
    uint32_t used, dropped, capacity, unused;
} log_head;

// An entry's first word has its site and its length. Its last is the instance's position.
static uint32_t length_of(const int64_t *entry) {
    return (uint32_t)*entry;
}

// One instance's entries are in the log in the order in which it made them.
static int compare_entries(const void *left, const void *right) {
    const int64_t *a = *(const int64_t *const *)left, *b = *(const int64_t *const *)right;
    int64_t first = a[length_of(a)], second = b[length_of(b)];
    return first != second ? (first > second) - (first < second) : (a > b) - (a < b);
}

static double real_in(int64_t word, bool is_double) {
    uint32_t low = (uint32_t)word;
    float narrow = 0;
    double wide = 0;
    memcpy(&narrow, &low, sizeof narrow);
    memcpy(&wide, &word, sizeof wide);
    return is_double ? wide : (double)narrow;
}

// Returns the end of the conversion, which the front end has checked.
static const char *add_value(ps_text *text, const char *start, int64_t word) {
    const char *letter = start + 1 + strspn(start + 1, "-+ #.0123456789l");
    const char *conversion = ps_copy_string(text->arena, start, (size_t)(letter + 1 - start));
    if (*letter == 'c')
        ps_text_printf(text, conversion, (int)word);
    else if (strchr("diouxX", *letter))
        ps_text_printf(text, conversion, (long long)word);
    else
        ps_text_printf(text, conversion, real_in(word, letter[-1] == 'l'));
    return letter + 1;
}

static void add_entry(ps_text *text, const char *format, const int64_t *values) {
    while (*format) {
        if (format[0] == '%' && format[1] != '%') {
            format = add_value(text, format, *values++);
            continue;
        }
        ps_text_add_bytes(text, format, 1);
        format += *format == '%' ? 2 : 1;
    }
}

static ps_status print_log(ps_arena *arena, const ps_run *run, log_head head, ps_error *err) {
    const ir_kernel *kernel = run->nest.kernel;
    int64_t used = ps_least(head.used, LOG_WORDS);
    int64_t *words = PS_NEW_ARRAY(arena, int64_t, used + 1); // A zero ends the entries.
    const int64_t **entries = PS_NEW_ARRAY(arena, const int64_t *, used);
    PS_TRY(ps_buffer_read(run->log, sizeof head, words, used * (int64_t)sizeof *words, err));
    size_t count = 0;
    for (const int64_t *entry = words; *entry; entry += 1 + length_of(entry))
        entries[count++] = entry;
    qsort((void *)entries, count, sizeof *entries, compare_entries);
    ps_text text = {.arena = arena};
    for (size_t i = 0; i < count; i++)
        add_entry(&text, kernel->sites[*entries[i] >> 32].name, entries[i] + 1);
    if (head.dropped)
        ps_text_printf(
            &text, "%s[%s: printf's buffer was full, so %s%lu more calls were dropped]\n",
            text.length && text.data[text.length - 1] != '\n' ? "\n" : "", kernel->signature.name,
            head.dropped > INT32_MAX ? "at least " : "", (unsigned long)head.dropped);
    if (!ps_the_host.print(ps_text_string(&text), text.length))
        return ps_error_set(err, PS_INTERRUPTED, "what a kernel printed could not be written");
    return PS_OK;
}

static ps_status run_with_log(ps_arena *arena, ps_run *run, ps_error *err) {
    log_head head = {.capacity = LOG_WORDS};
    PS_TRY(ps_buffer_write(run->log, 0, &head, sizeof head, err));
    PS_TRY(ps_run_queue(run, err));
    PS_TRY(ps_buffer_read(run->log, 0, &head, sizeof head, err));
    return head.used ? print_log(arena, run, head, err) : PS_OK;
}

// A launch that is short of memory may be tried again, which this one must not be.
static ps_status run_in_arena(ps_arena *arena, ps_run *run, ps_error *err) {
    jmp_buf escape;
    arena->escape = &escape;
    if (setjmp(escape)) {
        arena->escape = NULL;
        return ps_error_set(err, PS_DEVICE_ERROR,
                            "the host has no memory for what a kernel printed");
    }
    ps_status status = run_with_log(arena, run, err);
    arena->escape = NULL;
    return status;
}

ps_status ps_run_and_print(ps_run *run, ps_error *err) {
    ps_device *device = run->nest.launch->device;
    PS_TRY(ps_refuse_in_capture(device->connection, err));
    PS_TRY(
        ps_buffer_create(device, sizeof(log_head) + LOG_WORDS * sizeof(int64_t), &run->log, err));
    ps_arena arena = {0};
    ps_status status = run_in_arena(&arena, run, err);
    ps_arena_release(&arena);
    ps_buffer_release(run->log);
    return status;
}
