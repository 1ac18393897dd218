// A line is `%value = operation type memory details operands`, with the parts that apply.
#include "compiler/ir/print.h"

#include <stdio.h>
#include <string.h>

// Beyond this, the spaces would take far more memory than the rest.
enum { MAX_INDENT = 32 };

typedef struct {
    ps_text *text;
    int *numbers; // By id, from 1.
    int count, depth;
} printer;

void ir_print_number(ps_text *text, ps_scalar type, ir_detail number, int digits) {
    if (!ps_is_float(type)) {
        ps_text_printf(text, type == PS_U64 ? "%llu" : "%lld", (long long)number.integer);
        return;
    }
    char spelt[40];
    (void)snprintf(spelt, sizeof spelt, "%.*g", digits, number.real);
    char *comma = strchr(spelt, ','); // The locale's decimal point.
    if (comma)
        *comma = '.';
    ps_text_add(text, spelt);
}

static void add_value(printer *self, const char *before, const ir_inst *value) {
    ps_text_add(self->text, before);
    if (!value) {
        ps_text_add(self->text, "(missing)");
    } else if (value->op == IR_CONST && value->type == PS_BOOL) {
        ps_text_add(self->text, value->detail.integer ? "true" : "false");
    } else if (value->op == IR_CONST) {
        ir_print_number(self->text, value->type, value->detail, value->type == PS_F32 ? 9 : 17);
    } else {
        int *number = &self->numbers[value->id];
        *number = *number ? *number : ++self->count;
        ps_text_printf(self->text, "%c%s%s%d", ir_is_construct(value) ? '@' : '%',
                       value->name ? value->name : "", value->name ? "." : "", *number);
    }
}

static void add_lower_case(ps_text *text, const char *name) {
    for (; *name; name++)
        ps_text_printf(text, "%c", *name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a' : *name);
}

static bool is_atomic(const ir_inst *inst) {
    return inst->op == IR_ATOMIC || inst->op == IR_ATOMIC_SCATTER;
}

static const char *operation_name(const ir_inst *inst) {
#define X(name, operands, flags) #name,
    static const char *const ops[] = {IR_OPS(X)};
#undef X
#define X(id, name, is_cheap) name,
    static const char *const maths[] = {IR_MATHS(X)};
#undef X
    return inst->op == IR_MATH ? maths[inst->detail.kind] : ops[inst->op];
}

static void add_details(printer *self, const ir_inst *inst) {
    static const char *const atomics[IR_ATOMIC_COUNT] = {"add", "min", "max",      "and",
                                                         "or",  "xor", "exchange", "cas"};
    ir_detail detail = inst->detail;
    if (is_atomic(inst) || ir_is_here(inst))
        ps_text_printf(self->text, " %s", is_atomic(inst) ? atomics[detail.kind] : "here");
    else if (detail.kind && inst->op != IR_MATH && inst->op != IR_FOR)
        ps_text_printf(self->text, " kind=%d", detail.kind);
    if (detail.axis)
        ps_text_printf(self->text, " axis=%d", detail.axis);
    if (ir_is_check(inst))
        ps_text_printf(self->text, " site=%d", detail.index);
    else if (detail.index && !ir_is_subscript_check(inst))
        ps_text_printf(self->text, " index=%d", detail.index);
}

static void add_type(printer *self, const ir_inst *inst) {
    if (!ir_op_has(inst->op, IR_VOID))
        ps_text_printf(self->text, " %s", ps_scalar_name(inst->type));
    if (inst->lanes)
        ps_text_printf(self->text, " x%d", inst->lanes);
}

static void add_operation(printer *self, const ir_inst *inst) {
    if (!ir_op_has(inst->op, IR_VOID) || inst->op == IR_BLOCK) {
        add_value(self, "", inst);
        ps_text_add(self->text, " = ");
    }
    add_lower_case(self->text, operation_name(inst));
    add_type(self, inst);
    if (inst->memory)
        ps_text_printf(self->text, " %s", inst->memory->name);
    for (int axis = 0; inst->op == IR_ARRAY && inst->memory && axis < inst->memory->rank; axis++)
        ps_text_printf(self->text, "[%lld]", (long long)inst->memory->lengths[axis]);
    add_details(self, inst);
    bool has_link = inst->link && inst->op != IR_VAR;
    if (has_link)
        add_value(self, " ", inst->link);
    for (int i = 0; i < inst->arg_count; i++)
        add_value(self, i || has_link ? ", " : " ", inst->args[i]);
}

static void add_for(printer *self, const ir_inst *loop) {
    static const char *const tests[] = {" < ", " > ", " <= ", " >= "};
    ps_text_add(self->text, "for");
    add_type(self, ir_counter(loop));
    add_value(self, " ", ir_counter(loop));
    add_value(self, " = ", loop->args[0]);
    add_value(self, "; ", ir_counter(loop));
    add_value(self, tests[loop->detail.kind & (IR_FOR_FALLS | IR_FOR_INCLUSIVE)], loop->args[1]);
    add_value(self, "; += ", loop->args[2]);
    add_details(self, loop);
}

static void start_line(printer *self) {
    for (int i = 0; i < self->depth && i < MAX_INDENT; i++)
        ps_text_add(self->text, "    ");
}

static void add_list(printer *self, const ir_inst *first);

static void add_braced(printer *self, const char *before, const ir_inst *first) {
    ps_text_printf(self->text, "%s {\n", before);
    add_list(self, first);
    start_line(self);
    ps_text_add(self->text, "}");
}

static void add_list(printer *self, const ir_inst *first) {
    self->depth++;
    for (const ir_inst *inst = first; inst; inst = inst->next) {
        start_line(self);
        bool has_counter = inst->op == IR_FOR && inst->body && inst->body->first;
        (has_counter ? add_for : add_operation)(self, inst);
        if (inst->body)
            add_braced(self, "", has_counter ? ir_counter(inst)->next : inst->body->first);
        if (inst->otherwise && inst->otherwise->first)
            add_braced(self, " else", inst->otherwise->first);
        ps_text_add(self->text, "\n");
    }
    self->depth--;
}

void ir_print(ps_text *text, const ir_function *function) {
    printer self = {.text = text, .numbers = PS_NEW_ARRAY(text->arena, int, function->id_count)};
    add_list(&self, function->body->first);
}

static void print_functions(ps_text *text, const ir_kernel *kernel, const char *part) {
    static const char *const names[IR_FUNCTION_COUNT] = {"element", "combine", "seed", "finish",
                                                         "compare"};
    for (int i = 0; kernel && i < IR_FUNCTION_COUNT; i++) {
        if (!kernel->functions[i])
            continue;
        ps_text_printf(text, "%s%s:\n", part, names[i]);
        ir_print(text, kernel->functions[i]);
    }
}

void ir_print_kernel(ps_text *text, const ir_kernel *kernel) {
    const ps_kernel_signature *signature = &kernel->signature;
    ps_text_printf(text, "kernel %s(", signature->name);
    for (int i = 0; i < signature->param_count; i++)
        ps_text_printf(text, "%s%s", i ? ", " : "",
                       signature->params[i].declaration ? signature->params[i].declaration
                                                        : signature->params[i].name);
    ps_text_add(text, ")\n");
    print_functions(text, kernel, "");
    print_functions(text, kernel->wide_scan, "scan's ");
    print_functions(text, kernel->counting, "counting ");
    print_functions(text, kernel->pushing, "pushing ");
}
