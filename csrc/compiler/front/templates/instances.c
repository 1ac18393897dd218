// Making each instance of a template once, within bounds.
#include "base/text.h"
#include "compiler/front/check/checker.h"

static ps_instance *find_instance(ps_arena *arena, const ps_template *template,
                                  const ps_template_argument *arguments) {
    ps_charge_steps(arena, template->instances.count);
    for (int i = 0; i < template->instances.count; i++) {
        const ps_template_argument *known = template->instances.items[i]->arguments;
        int same = 0;
        while (same < template->parameters.count && known[same].type == arguments[same].type &&
               known[same].value == arguments[same].value)
            same++;
        if (same == template->parameters.count)
            return template->instances.items[i];
    }
    return NULL;
}

static ps_instance *new_instance(ps_parser *p, const ps_token *use, const ps_template *template,
                                 const ps_template_argument *arguments) {
    ps_charge_steps(p->arena, template->item->end - template->item->start);
    ps_text name = {.arena = p->arena};
    ps_text_add(&name, template->name->name->text);
    for (int i = 0; i < template->parameters.count; i++)
        ps_text_printf(&name, "%s%s", i ? ", " : "<", ps_argument_text(p->arena, arguments[i]));
    ps_text_add(&name, ">");
    ps_location where = use ? &use->pos : &template->name->pos;
    if (name.length > 2 * (size_t)PS_MAX_NAME_LENGTH)
        ps_fail(p->context, where, "the arguments of '%s' are nested too deeply",
                template->name->name->text);
    if (++p->front->instance_count > PS_MAX_INSTANCES)
        ps_fail(p->context, where, "the templates have too many instances (the limit is %d)",
                PS_MAX_INSTANCES);
    ps_instance *instance = PS_NEW(p->arena, ps_instance);
    *instance = (ps_instance){
        .template = template, .arguments = arguments, .name = ps_text_string(&name), .use = use};
    return instance;
}

void ps_bind_instance(ps_parser *p, const ps_instance *instance) {
    ps_open_scope(p);
    for (int i = 0; i < instance->template->parameters.count; i++) {
        ps_template_parameter parameter = instance->template->parameters.items[i];
        ps_template_argument argument = instance->arguments[i];
        ps_symbol *symbol = ps_declare(p, parameter.name, PS_SPACE_ORDINARY,
                                       argument.type ? PS_SYMBOL_TYPE : PS_SYMBOL_LITERAL);
        if (argument.type)
            symbol->type = argument.type;
        else
            symbol->literal = ps_new_literal(p, &parameter.name->pos,
                                             (ps_number){.scalar = parameter.integer->scalar,
                                                         .integer = (uint64_t)argument.value});
    }
}

const ps_diagnostic *ps_blame_instance(ps_arena *arena, const ps_diagnostic *error,
                                       const ps_instance *instance) {
    enum { LONGEST_NOTES = 2000 }; // A template that uses itself would otherwise fill pages.
    if (!instance->use || strlen(error->text) > LONGEST_NOTES)
        return error;
    return ps_with_note(arena, error, &instance->use->pos,
                        ps_format(arena, "in %s, which is first used here", instance->name));
}

typedef struct {
    ps_parser parser; // First, for ps_try_parsing.
    ps_instance *instance;
} struct_parser;

static void parse_struct(void *parser) {
    struct_parser *self = parser;
    ps_bind_instance(&self->parser, self->instance);
    self->instance->type = ps_parse_members(&self->parser, self->instance->name);
}

const ps_type *ps_struct_instance(ps_parser *p, const ps_token *use, ps_template *template,
                                  const ps_template_argument *arguments) {
    ps_instance *instance = find_instance(p->arena, template, arguments);
    if (instance)
        return instance->type;
    instance = new_instance(p, use, template, arguments);
    struct_parser *members = PS_NEW(p->arena, struct_parser);
    members->parser = *ps_new_parser(p->front, template->item, template->name + 1);
    members->instance = instance;
    const ps_diagnostic *error = ps_try_parsing(&members->parser, parse_struct);
    if (error)
        ps_rethrow(p->context, ps_blame_instance(p->arena, error, instance));
    PS_APPEND(p->arena, template->instances, instance);
    PS_APPEND(p->arena, p->front->unit->structs, (ps_named_struct){instance->name, instance->type});
    return instance->type;
}

ps_routine *ps_function_instance(ps_parser *p, const ps_token *use, const ps_routine *routine,
                                 const ps_template_argument *arguments) {
    ps_instance *instance = find_instance(p->arena, routine->template, arguments);
    if (instance)
        return instance->routine;
    instance = new_instance(p, use, routine->template, arguments);
    instance->depth = p->routine && p->routine->instance ? p->routine->instance->depth + 1 : 1;
    if (use && instance->depth > PS_MAX_CALL_DEPTH)
        ps_fail(p->context, &use->pos,
                "with %s, templates are nested too deeply (the limit is %d); kernels cannot "
                "recurse, so use a loop",
                instance->name, PS_MAX_CALL_DEPTH);
    instance->routine = PS_NEW(p->arena, ps_routine);
    *instance->routine = *routine;
    instance->routine->template = NULL;
    instance->routine->instance = instance;
    PS_APPEND(p->arena, routine->template->instances, instance);
    return instance->routine;
}

ps_routine *ps_parse_requested_instance(ps_front *front, ps_tokens request) {
    ps_item *item = PS_NEW(front->arena, ps_item);
    *item = (ps_item){.start = request.items, .end = request.items + request.count};
    ps_parser *p = ps_new_parser(front, item, item->start);
    const ps_symbol *symbol = ps_find_type_template(p, p->token);
    if (symbol) {
        const ps_type *type = ps_parse_type_instance(p, symbol);
        front->unit->structs.count = 0;
        if (type->kind == PS_TYPE_STRUCT)
            PS_APPEND(p->arena, front->unit->structs, (ps_named_struct){type->name, type});
        return NULL;
    }
    const ps_token *name = ps_advance(p);
    symbol = ps_find_callable(name->name);
    const ps_routine *routine =
        symbol && symbol->kind == PS_SYMBOL_FUNCTION ? symbol->routine : NULL;
    while (routine && !(routine->is_kernel && routine->template))
        routine = routine->next_overload;
    if (!routine)
        ps_fail(p->context, &name->pos, "'%s' is not the template of a kernel or a struct",
                name->name->text);
    ps_template_arguments arguments = ps_parse_template_arguments(p);
    ps_read_template(front, routine->template);
    const char *misfit = arguments.count < routine->template->parameters.count
                             ? "some arguments are missing"
                             : ps_misfit_of(p->arena, routine->template, arguments);
    if (misfit)
        ps_fail(p->context, routine->function.where, "cannot use '%s': %s", name->name->text,
                misfit);
    return ps_function_instance(p, NULL, routine, arguments.items);
}
