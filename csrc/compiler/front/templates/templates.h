// Templates. An instance is made by parsing the template's tokens with its parameters declared, so
// it is checked and lowered as if it had been written out.
#ifndef PS_COMPILER_FRONT_TEMPLATES_TEMPLATES_H
#define PS_COMPILER_FRONT_TEMPLATES_TEMPLATES_H

#include "compiler/front/parse/parser.h"

typedef struct {
    const ps_type *type; // NULL for an integer.
    int64_t value;
} ps_template_argument;

typedef PS_LIST(ps_template_argument) ps_template_arguments;

// A type or a length as a template spells it, as far as that can show the template's arguments.
typedef struct ps_pattern {
    enum {
        PS_PATTERN_OTHER,     // Shows nothing. A type has `number` axes of its own.
        PS_PATTERN_PARAMETER, // The template's parameter `number`.
        PS_PATTERN_COMPLEX,   // [0] complex
        PS_PATTERN_VECTOR,    // vec<[0], [1]>
        PS_PATTERN_MATRIX,    // mat<[0], [1], [2]>
        PS_PATTERN_STRUCT,    // `template`, with the parts as its arguments.
        PS_PATTERN_ARRAY      // Of [0], with the length [1].
    } kind;
    int number;
    ps_template *template;
    PS_LIST(const struct ps_pattern *) parts;
} ps_pattern;

// A parameter of a function template, or a member of a struct template.
typedef struct {
    const ps_token *start, *name, *end;
    const ps_pattern *pattern;
    ps_role role;
} ps_slot;

struct ps_template {
    const ps_item *item;
    const ps_token *keyword, *name;
    const ps_token *rest; // After its parameters. Set once they are read.
    PS_LIST(ps_template_parameter) parameters;
    PS_LIST(ps_slot) slots;
    bool has_slots;
    PS_LIST(ps_instance *) instances;
};

struct ps_instance {
    const ps_template *template;
    const ps_template_argument *arguments;
    const char *name;    // As in "norms<float, 3>".
    const ps_token *use; // The first. NULL for a kernel that Python asks for.
    int depth;           // Instances in the chain of calls that made it.
    ps_routine *routine; // One of these two.
    const ps_type *type;
};

// arguments.c
// Fills in the template's parameters, unless that has been done.
void ps_read_template(ps_front *front, ps_template *template);
// The template of a type, if the token names one and '<' follows. Else NULL.
const ps_symbol *ps_find_type_template(const ps_parser *p, const ps_token *token);
void ps_close_angle(ps_parser *p);
ps_template_arguments ps_parse_template_arguments(ps_parser *p);
// Why these cannot be the template's first arguments, or NULL.
const char *ps_misfit_of(ps_arena *arena, const ps_template *template,
                         ps_template_arguments arguments);
const char *ps_argument_text(ps_arena *arena, ps_template_argument argument);
// Reads `name<arguments>`.
const ps_type *ps_parse_type_instance(ps_parser *p, const ps_symbol *symbol);

// instances.c. The template has been read, and the arguments fit it.
const ps_type *ps_struct_instance(ps_parser *p, const ps_token *use, ps_template *template,
                                  const ps_template_argument *arguments);
// Nothing of it has been parsed, if it is new.
ps_routine *ps_function_instance(ps_parser *p, const ps_token *use, const ps_routine *routine,
                                 const ps_template_argument *arguments);
// Opens a scope in which the template's parameters stand for the instance's arguments.
void ps_bind_instance(ps_parser *p, const ps_instance *instance);
// The error, with a note that names the instance's arguments.
const ps_diagnostic *ps_blame_instance(ps_arena *arena, const ps_diagnostic *error,
                                       const ps_instance *instance);
// Reads `name<arguments>` of a pragma. Gives the kernel, or NULL for a struct, which
// becomes the unit's only one.
ps_routine *ps_parse_requested_instance(ps_front *front, ps_tokens request);

// patterns.c. Fills in the template's parameters and slots, unless that has been done.
void ps_read_slots(ps_front *front, ps_template *template);
// Greater for a template that takes fewer types.
int ps_specificity(const ps_template *template);

// deduction.c. Fills in `found` for a call, or else returns why it cannot.
const char *ps_deduce(ps_parser *p, ps_template *template, ps_template_arguments named,
                      ps_expr *const *arguments, int count, ps_template_argument *found);

// outline.c
const ps_template_outline *ps_outline_of(ps_front *front, ps_template *template);

#endif
