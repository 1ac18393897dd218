// Laying out a diagnostic as a C compiler does, and raising and catching errors.
#include "compiler/types/diagnostic.h"

#include <string.h>

#include "base/text.h"

enum { EXCERPT_REACH = 120, MAX_MACRO_NOTES = 6 };

static void add_source(ps_text *text, const char *start, const char *end) {
    for (; start < end; start++) {
        bool is_control = (unsigned char)*start < ' ' && *start != '\t';
        ps_text_add_bytes(text, is_control ? " " : start, 1);
    }
}

// How many columns a character takes on a terminal.
static size_t width_of(uint32_t character) {
    static const struct {
        uint32_t first, last;
        size_t width;
    } unusual[] = {{0x300, 0x36F, 0},   {0x1100, 0x115F, 2},   {0x2E80, 0xA4CF, 2},
                   {0xAC00, 0xD7A3, 2}, {0xF900, 0xFAFF, 2},   {0xFE00, 0xFE0F, 0},
                   {0xFF00, 0xFF60, 2}, {0x1F300, 0x1FAFF, 2}, {0x20000, 0x3FFFD, 2}};
    for (int i = 0; i < PS_COUNT_OF(unusual); i++)
        if (character >= unusual[i].first && character <= unusual[i].last)
            return unusual[i].width;
    return 1;
}

// Tabs are copied, so that the caret lines up however wide they are shown.
static void add_indent(ps_text *text, const char *start, const char *end) {
    while (start < end) {
        uint32_t character;
        start += ps_read_character(start, &character);
        ps_text_add_bytes(text, character == '\t' ? "\t" : "  ", width_of(character));
    }
}

static void add_excerpt(ps_text *text, ps_location where) {
    const char *first = where->file->text;
    const char *last = first + where->file->length;
    const char *at = first + where->offset;
    const char *start = at;
    const char *end = at;
    while (start > first && start[-1] != '\n' &&
           (at - start < EXCERPT_REACH || ps_continues_character(*start)))
        start--;
    while (end < last && *end != '\n' && (end - at < EXCERPT_REACH || ps_continues_character(*end)))
        end++;
    bool is_cut = start > first && start[-1] != '\n';
    ps_text_add(text, is_cut ? "\n..." : "\n");
    add_source(text, start, end);
    ps_text_add(text, end < last && *end != '\n' ? "...\n" : "\n");
    ps_text_add(text, is_cut ? "   " : "");
    add_indent(text, start, at);
    ps_text_add(text, "^");
}

static void add_heading(ps_text *text, ps_location where, const char *label, const char *message) {
    ps_text_printf(text, "%s%s:%d:%d: %s: %s", text->length ? "\n" : "", where->file->name,
                   where->line, where->column, label, message);
}

// From the macro that the user wrote inwards, leaving out the middle of a long chain.
static void add_macro_notes(ps_text *text, ps_location where) {
    ps_location shown[MAX_MACRO_NOTES];
    int count = 0;
    for (; where->expanded_from; where = where->expanded_from->where) {
        count += count < MAX_MACRO_NOTES;
        shown[count - 1] = where;
    }
    while (count--) {
        const char *macro = shown[count]->expanded_from->macro;
        add_heading(text, shown[count], "note",
                    ps_format(text->arena, "expanded from macro '%s'", macro));
        add_excerpt(text, shown[count]);
    }
}

const ps_diagnostic *ps_diagnose(ps_arena *arena, ps_location where, const char *label,
                                 const char *message) {
    ps_location use = ps_outermost(where);
    ps_text text = {.arena = arena};
    add_heading(&text, use, label, message);
    add_excerpt(&text, use);
    add_macro_notes(&text, where);
    for (ps_location at = use->file->included_from; at; at = at->file->included_from)
        add_heading(&text, at, "note", "in the file included from here");
    ps_diagnostic *diagnostic = PS_NEW(arena, ps_diagnostic);
    *diagnostic = (ps_diagnostic){.filename = use->file->name,
                                  .line = use->line,
                                  .column = use->column,
                                  .message = message,
                                  .text = ps_text_string(&text)};
    return diagnostic;
}

const ps_diagnostic *ps_diagnose_file(ps_arena *arena, const char *filename, const char *message) {
    filename = filename ? filename : "<source>";
    ps_diagnostic *diagnostic = PS_NEW(arena, ps_diagnostic);
    *diagnostic = (ps_diagnostic){.filename = ps_copy_string(arena, filename, strlen(filename)),
                                  .line = 1,
                                  .column = 1,
                                  .message = message,
                                  .text = ps_format(arena, "%s:1:1: error: %s", filename, message)};
    return diagnostic;
}

void ps_rethrow(ps_context *context, const ps_diagnostic *error) {
    context->error = error;
    longjmp(*context->arena->escape, PS_ESCAPE_ERROR);
}

void ps_fail(ps_context *context, ps_location where, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = ps_vformat(context->arena, format, arguments);
    va_end(arguments);
    ps_rethrow(context, ps_diagnose(context->arena, where, "error", message));
}

const ps_diagnostic *ps_with_note(ps_arena *arena, const ps_diagnostic *error, ps_location where,
                                  const char *note) {
    ps_diagnostic *noted = PS_NEW(arena, ps_diagnostic);
    *noted = *error;
    noted->text =
        ps_format(arena, "%s\n%s", error->text, ps_diagnose(arena, where, "note", note)->text);
    return noted;
}

void ps_fail_with_note(ps_context *context, ps_location where, const char *message,
                       ps_location other, const char *note) {
    const ps_diagnostic *error = ps_diagnose(context->arena, where, "error", message);
    ps_rethrow(context, other ? ps_with_note(context->arena, error, other, note) : error);
}

const ps_diagnostic *ps_try(ps_context *context, void (*work)(void *), void *argument) {
    jmp_buf *outer = context->arena->escape;
    jmp_buf escape;
    context->error = NULL;
    context->arena->escape = &escape;
    switch (setjmp(escape)) {
    case 0:
        work(argument);
        break;
    case PS_ESCAPE_ERROR:
        break;
    case PS_ESCAPE_OVER_BUDGET:
        context->arena->escape = outer;
        longjmp(*outer, PS_ESCAPE_OVER_BUDGET);
    default:
        context->arena->escape = outer;
        longjmp(*outer, PS_ESCAPE_NO_MEMORY);
    }
    context->arena->escape = outer;
    const ps_diagnostic *error = context->error;
    context->error = NULL;
    return error;
}

void ps_warn(ps_context *context, ps_location where, const char *format, ...) {
    if (context->warnings.count >= PS_MAX_WARNINGS)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *message = ps_vformat(context->arena, format, arguments);
    va_end(arguments);
    ps_location use = ps_outermost(where);
    for (int i = 0; i < context->warnings.count; i++) {
        const ps_diagnostic *given = context->warnings.items[i];
        if (given->line == use->line && given->column == use->column &&
            strcmp(given->filename, use->file->name) == 0 && strcmp(given->message, message) == 0)
            return;
    }
    const ps_diagnostic *warning = ps_diagnose(context->arena, where, "warning", message);
    PS_APPEND(context->arena, context->warnings, warning);
}
