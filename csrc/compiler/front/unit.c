// The front end from start to finish.
#include <string.h>

#include "compiler/front/templates/templates.h"

// Bounds the memory that errors in unused host declarations take.
enum { MAX_FAULTY_DEFINITIONS = 10000 };

// Going in the order of the source keeps a long chain of definitions from nesting. Tables wait
// until they are used.
static void resolve_definitions(ps_front *front) {
    for (int i = 0, faults = 0; i < front->definitions.count && faults < MAX_FAULTY_DEFINITIONS;
         i++) {
        ps_symbol *symbol = front->definitions.items[i];
        if (symbol->kind == PS_SYMBOL_VARIABLE && symbol->token[1].kind == '[')
            continue;
        faults += ps_try_to_resolve(front, symbol, symbol->token) != NULL;
        if (i >= front->own_definitions || !symbol->is_resolved || symbol->kind != PS_SYMBOL_TYPE ||
            symbol->type->kind != PS_TYPE_STRUCT)
            continue;
        const ps_name *name = symbol->token->name;
        const ps_symbol *ordinary = name->global[PS_SPACE_ORDINARY];
        bool has_typedef = ordinary && ordinary->kind == PS_SYMBOL_TYPE;
        if (symbol == (has_typedef ? ordinary : name->global[PS_SPACE_TAG]))
            PS_APPEND(front->arena, front->unit->structs,
                      (ps_named_struct){name->text, symbol->type});
    }
}

static const ps_variable *find_parameter(const ps_function *function, unsigned roles) {
    for (int i = 0; i < function->parameter_count; i++)
        if (roles & 1U << function->variables[i]->role)
            return function->variables[i];
    return NULL;
}

enum { OUTPUT_ROLES = 1U << PS_ROLE_OUTPUT | 1U << PS_ROLE_SCATTER | 1U << PS_ROLE_VOUT };

// Assigning to an input is allowed, but in a kernel with no result it is a forgotten `out`.
static void warn_of_lost_writes(ps_context *context, const ps_function *function) {
    for (int i = 0; i < function->parameter_count; i++) {
        const ps_variable *input = function->variables[i];
        if (input->role == PS_ROLE_INPUT && input->is_written)
            ps_warn(context, input->where,
                    "'%s' is an input, so what is written to it is lost; declare it 'out'",
                    input->name);
    }
}

static void warn_of_unassigned_outputs(ps_context *context, const ps_function *function) {
    for (int i = 0; i < function->parameter_count; i++) {
        const ps_variable *output = function->variables[i];
        if (output->role == PS_ROLE_OUTPUT && !output->is_written)
            ps_warn(context, output->where, "the output '%s' is never assigned", output->name);
    }
}

static void check_entry_point(void *argument) {
    const ps_routine *routine = argument;
    ps_context *context = routine->context;
    const ps_function *function = &routine->function;
    if (routine->group_use && !function->group_size[0])
        ps_fail(context, &routine->group_use->pos,
                "'%s' needs groups: write Attribute[GroupSize(64, 1, 1)] before kernel '%s'",
                routine->group_use->name->text, function->name);
    const ps_variable *accumulator = find_parameter(function, 1U << PS_ROLE_ACCUMULATOR);
    const ps_variable *output = find_parameter(function, OUTPUT_ROLES);
    if (!accumulator && !output && !routine->is_called)
        warn_of_lost_writes(context, function);
    if (!accumulator && !routine->is_called)
        warn_of_unassigned_outputs(context, function);
    if (!accumulator)
        return;
    if (output)
        ps_fail(context, output->where,
                "output '%s' cannot stand beside the accumulator '%s'; use two kernels",
                output->name, accumulator->name);
    if (function->group_size[0])
        ps_fail(context, accumulator->where, "a reduction cannot have a GroupSize");
}

static ps_unit_kernel describe_text(const ps_routine *routine) {
    const ps_type *result = routine->function.result;
    return (ps_unit_kernel){.name = routine->function.name,
                            .is_entry_point = !result || result->kind == PS_TYPE_VOID,
                            .error = routine->item.error,
                            .comment = ps_comment_above(&routine->item.start->pos),
                            .text = ps_excerpt_of(routine->item.start, routine->item.end - 1)};
}

typedef struct {
    ps_parser parser; // First, for ps_try_parsing.
    ps_routine *routine;
    const ps_template_outline *outline;
} outline_job;

static void outline_template(void *argument) {
    outline_job *job = argument;
    const ps_symbol *first = job->routine->name->name->global[PS_SPACE_ORDINARY];
    if (first->other)
        ps_fail_redefinition(job->parser.context, first->other->token, first->token);
    job->outline = ps_outline_of(job->parser.front, job->routine->template);
}

static ps_unit_kernel describe_template(ps_front *front, ps_routine *routine) {
    ps_unit_kernel kernel = describe_text(routine);
    outline_job job = {*ps_new_parser(front, &routine->item, routine->item.start), routine, NULL};
    kernel.error = ps_try_parsing(&job.parser, outline_template);
    kernel.is_entry_point = ps_returns_void(routine);
    kernel.outline = kernel.is_entry_point ? job.outline : NULL;
    return kernel;
}

static ps_unit_kernel describe_kernel(ps_routine *routine) {
    ps_unit_kernel kernel = describe_text(routine);
    if (!kernel.error && kernel.is_entry_point) {
        kernel.error = ps_try(routine->context, check_entry_point, routine);
        // What cannot be launched may still be a sound helper.
        if (kernel.error && routine->is_called) {
            kernel.error = NULL;
            kernel.is_entry_point = false;
        }
    }
    kernel.function = kernel.error ? NULL : &routine->function;
    return kernel;
}

// Host functions take streams too, but nothing else has an `out` stream and is never named again.
static bool looks_like_kernel(const ps_routine *routine) {
    const ps_token *name = routine->name;
    bool has_output = false;
    bool has_stream = false;
    for (const ps_token *at = name; at < routine->item.end && at->kind != '{'; at++) {
        has_output |= (at->name->word == PS_WORD_OUT || at->name->word == PS_WORD_REDUCE) &&
                      ps_is_word(at + 1);
        has_stream |= at->kind == '<' && at[1].kind == '>';
    }
    return has_output && has_stream && name->name->mentions == 1;
}

static void report_unmarked_kernels(ps_front *front) {
    for (int i = 0; i < front->own_routines; i++) {
        const ps_routine *routine = front->routines.items[i];
        if (routine->is_kernel || !looks_like_kernel(routine))
            continue;
        const char *message =
            ps_format(front->arena, "'%s' has an output stream but is not marked 'kernel'",
                      routine->function.name);
        if (!front->unit->kernels.count)
            ps_fail(front->context, routine->function.where, "%s", message);
        ps_warn(front->context, routine->function.where, "%s", message);
    }
    if (!front->unit->kernels.count && front->unclosed_brace)
        ps_fail(front->context, front->unclosed_brace, "this '{' is never closed");
}

static void require_some_code(ps_context *context, ps_tokens tokens) {
    for (int i = 0; i < tokens.count; i++)
        if (strchr(";{(", tokens.items[i].kind))
            return;
    if (tokens.count > 1)
        ps_fail(context, &tokens.items->pos,
                "expected Brook source; to compile a file, pass its path to load()");
}

// A name has one entry. If it is defined twice, that holds the error.
static bool repeats_kernel(const ps_routine *routine) {
    const ps_symbol *first = routine->name->name->global[PS_SPACE_ORDINARY];
    const ps_routine *earlier = first && first->kind == PS_SYMBOL_FUNCTION ? first->routine : NULL;
    while (earlier && !earlier->is_kernel)
        earlier = earlier->next_overload;
    return earlier && earlier->name < routine->name;
}

static void list_kernels(ps_front *front) {
    for (int i = 0, count = 0; i < front->own_routines; i++) {
        ps_routine *routine = front->routines.items[i];
        if (!routine->is_kernel)
            continue;
        if (++count > PS_MAX_KERNELS)
            ps_fail(front->context, routine->function.where, "too many kernels (the limit is %d)",
                    PS_MAX_KERNELS);
        if (!routine->template)
            ps_check_calls(front, routine);
    }
    for (int i = 0; i < front->own_routines; i++) {
        ps_routine *routine = front->routines.items[i];
        if (!routine->is_kernel || repeats_kernel(routine))
            continue;
        ps_unit_kernel kernel =
            routine->template ? describe_template(front, routine) : describe_kernel(routine);
        PS_APPEND(front->arena, front->unit->kernels, kernel);
    }
}

static void list_instance(ps_front *front, ps_tokens request) {
    front->unit->kernels.count = 0;
    ps_routine *routine = ps_parse_requested_instance(front, request);
    if (!routine)
        return;
    ps_check_calls(front, routine);
    PS_APPEND(front->arena, front->unit->kernels, describe_kernel(routine));
}

static bool is_included(ps_location where) {
    return ps_outermost(where)->file->included_from != NULL;
}

static bool has_main(const ps_front *front) {
    for (int i = 0; i < front->own_routines; i++)
        if (strcmp(front->routines.items[i]->function.name, "main") == 0)
            return true;
    return false;
}

// A later cell may use anything that this one defines, and the error belongs here. A pasted program
// with a main() is exempt, since its host code need not be valid.
static void check_unused(ps_front *front) {
    for (int i = 0; i < front->own_definitions; i++) {
        ps_symbol *symbol = front->definitions.items[i];
        if (is_included(&symbol->token->pos))
            continue;
        const ps_diagnostic *error = ps_try_to_resolve(front, symbol, symbol->token);
        if (error)
            ps_rethrow(front->context, error);
    }
    for (int i = 0; i < front->own_routines; i++) {
        ps_routine *routine = front->routines.items[i];
        if (is_included(routine->function.where) || routine->template)
            continue;
        ps_check_calls(front, routine);
        if (routine->item.error)
            ps_rethrow(front->context, routine->item.error);
    }
}

static void check_declaration(ps_front *front, ps_item *item) {
    if (!ps_starts_type(ps_new_parser(front, item, item->start), item->start))
        ps_fail(front->context, &item->start->pos,
                "expected a kernel, a function or a declaration; Python code goes in a cell "
                "without %%%%brook");
    const ps_symbol *first = item->first_symbol;
    if (first && first->kind == PS_SYMBOL_HOST_VARIABLE)
        ps_warn(front->context, &first->token->pos,
                "kernels cannot use '%s' unless it is declared const", first->token->name->text);
    else if (ps_try_declaration(front, item))
        ps_rethrow(front->context, item->error);
}

// In a file these would be host code and its headers. In a cell they are mistakes.
static void check_passed_over(ps_front *front) {
    for (int i = 0; i < front->own_declarations; i++) {
        const ps_token *start = front->declarations.items[i]->start;
        if (start->kind != ';' && start->kind != PS_TOKEN_EXTERN && !is_included(&start->pos))
            check_declaration(front, front->declarations.items[i]);
    }
}

static bool has_faulty_kernel(const ps_unit *unit) {
    for (int i = 0; i < unit->kernels.count; i++)
        if (unit->kernels.items[i].error)
            return true;
    return false;
}

static void report_lost_text(ps_front *front, const ps_preprocessed *text) {
    front->unread_include = text->unread.count ? text->unread.items[0] : NULL;
    front->commented_include = text->commented_include;
    for (int i = 0; i < text->unread.count; i++) {
        const ps_token *name = text->unread.items[i];
        if (name->kind != PS_TOKEN_STRING)
            ps_warn(front->context, &name->pos, "%s", ps_describe_unread(front->arena, name));
        else
            ps_warn(front->context, &name->pos,
                    "the included file was not found; name its folder %s",
                    front->is_cell ? "with -I" : "in include_dirs");
    }
    for (int i = 0; i < text->commented_kernels.count && i < PS_MAX_KERNELS; i++) {
        const ps_name *name = text->commented_kernels.items[i];
        const ps_symbol *defined = name->global[PS_SPACE_ORDINARY];
        if (defined && defined->kind == PS_SYMBOL_FUNCTION)
            continue;
        const ps_diagnostic *error =
            ps_diagnose(front->arena, &name->left_out->where, "error", name->left_out->message);
        PS_APPEND(front->arena, front->unit->kernels,
                  (ps_unit_kernel){.name = name->text, .is_entry_point = true, .error = error});
    }
}

const ps_unit *ps_parse_unit(ps_context *context, const ps_source *source) {
    ps_arena *arena = context->arena;
    ps_front front = {.context = context, .arena = arena, .unit = PS_NEW(arena, ps_unit)};
    ps_names_init(&front.names, arena);
    ps_predeclare(&front.names);
    ps_preprocessed preprocessed = ps_preprocess(context, &front.names, source);
    ps_index_top_level(&front, preprocessed.tokens);
    front.own_routines = front.routines.count;
    front.own_definitions = front.definitions.count;
    front.own_declarations = front.declarations.count;
    front.is_cell = preprocessed.is_cell;
    if (front.is_cell) {
        ps_list_exports(&front);
        ps_join_cells(&front, source);
    }
    report_lost_text(&front, &preprocessed);
    resolve_definitions(&front);
    if (preprocessed.instance.count) {
        list_instance(&front, preprocessed.instance);
        return front.unit;
    }
    list_kernels(&front);
    report_unmarked_kernels(&front);
    // A kernel's error is left with it, so that the others can be used.
    if (front.is_cell && !has_main(&front) && !has_faulty_kernel(front.unit)) {
        check_unused(&front);
        check_passed_over(&front);
    }
    require_some_code(context, preprocessed.tokens);
    return front.unit;
}
