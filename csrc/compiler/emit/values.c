// Pure operations as OpenCL C expressions.
#include "compiler/emit/emitter.h"

// How tightly an expression binds. A reader is not asked to know the order of the loosest
// operators.
typedef enum { LOOSE, SUM, PRODUCT, PREFIX, PRIMARY } binding;

const char *ps_cl_type_of(const ps_emitter *self, const ir_inst *inst) {
    return ps_cl_type(self->arena, inst->type, inst->lanes);
}

const char *ps_name_of(ps_emitter *self, const ir_inst *inst) {
    const char **name = &ps_note_of(self, inst)->name, *wanted = inst->name;
    if (*name)
        return *name;
    if (!wanted && inst->op == IR_LOAD)
        wanted = inst->memory->name;
    if (!wanted && (inst->op == IR_GROUP_MEMBER || inst->op == IR_GROUP_NUMBER))
        wanted = inst->op == IR_GROUP_MEMBER ? "thread" : "group";
    return *name = wanted ? ps_new_name(self, wanted)
                          : ps_format(self->arena, "t%d", ++self->temporary_count);
}

static bool is_spelt_out(const ps_emitter *self, const ir_inst *inst) {
    return ir_is_constant(inst) || ps_note_of(self, inst)->is_inline;
}

// Signed overflow is undefined in OpenCL C, so what may wrap is worked out unsigned.
static bool needs_wrapping(const ir_inst *inst) {
    return ps_is_signed(inst->type) && inst->may_wrap && inst->detail.kind != IR_CANNOT_WRAP;
}

static binding binding_of(const ps_emitter *self, const ir_inst *inst) {
    if (!is_spelt_out(self, inst))
        return PRIMARY;
    switch (inst->op) {
    case IR_BIND:
        return binding_of(self, inst->args[0]);
    case IR_ADD:
    case IR_SUB:
        return needs_wrapping(inst) ? PRIMARY : SUM;
    case IR_MUL:
        return needs_wrapping(inst) ? PRIMARY : PRODUCT;
    case IR_DIV:
    case IR_REM:
        return PRODUCT;
    case IR_MIN:
    case IR_MAX:
        return inst->detail.kind == IR_CANNOT_WRAP ? PRIMARY : LOOSE;
    case IR_NEG:
    case IR_NOT:
    case IR_CONVERT:
    case IR_BROADCAST:
    case IR_UNZIP:
    case IR_LOAD:
    case IR_GROUP_NUMBER:
    case IR_GROUP_COUNT:
    case IR_GROUP_MEMBER:
    case IR_GROUP_SIZE:
        return PREFIX;
    default:
        return inst->op >= IR_AND && inst->op <= IR_SELECT ? LOOSE : PRIMARY;
    }
}

const char *ps_value(ps_emitter *self, const ir_inst *inst) {
    return is_spelt_out(self, inst) ? ps_expression(self, inst) : ps_name_of(self, inst);
}

// The value, in a form that binds at least as tightly as `needed`, and as a vector unless `lanes`
// is 0.
static const char *bound(ps_emitter *self, const ir_inst *inst, int lanes, binding needed) {
    const char *text = NULL;
    binding own = binding_of(self, inst);
    if (lanes && !inst->lanes) {
        bool is_bool = inst->type == PS_BOOL;
        text = ps_format(self->arena, "(%s)(%s%s)", ps_cl_type(self->arena, inst->type, lanes),
                         is_bool ? "-(int)" : "", bound(self, inst, 0, is_bool ? PREFIX : LOOSE));
        own = PREFIX;
    } else {
        text = ps_value(self, inst);
    }
    return own >= needed ? text : ps_format(self->arena, "(%s)", text);
}

const char *ps_operand(ps_emitter *self, const ir_inst *inst) {
    return bound(self, inst, 0, PREFIX);
}

const char *ps_vector(ps_emitter *self, const ir_inst *inst, int lanes) {
    return bound(self, inst, lanes, PREFIX);
}

static const char *argument(ps_emitter *self, const ir_inst *inst, int index, binding needed) {
    return bound(self, inst->args[index], inst->lanes, needed);
}

// The signed integer that an OpenCL vector comparison of `type` gives, and its ?: takes.
static ps_scalar mask_type_for(ps_scalar type) {
    static const ps_scalar by_bytes[] = {[1] = PS_I8, [2] = PS_I16, [4] = PS_I32, [8] = PS_I64};
    return type == PS_BOOL ? PS_I32 : by_bytes[ps_scalar_bytes(type)];
}

static const char *convert_vector(ps_emitter *self, ps_scalar to, ps_scalar from,
                                  const char *text) {
    if (to == from)
        return text;
    bool is_at_risk = self->target.quirks & PS_QUIRK_WIDENING && to == PS_F64;
    return ps_format(self->arena, is_at_risk ? "convert_%s(%s)" : "PS_CONVERT(%s, %s)",
                     ps_cl_type(self->arena, to, self->unit->strategy.width), text);
}

const char *ps_blend(ps_emitter *self, ps_scalar type, const char *mask, const char *a,
                     const char *b) {
    return ps_format(self->arena, "%s ? %s : %s",
                     convert_vector(self, mask_type_for(type), PS_I32, mask), a, b);
}

static const char *call(ps_emitter *self, const char *function, const ir_inst *inst) {
    ps_text text = {.arena = self->arena};
    ps_text_printf(&text, "%s(", function);
    for (int i = 0; i < inst->arg_count; i++)
        ps_text_printf(&text, "%s%s", i ? ", " : "", argument(self, inst, i, LOOSE));
    ps_text_add(&text, ")");
    return ps_text_string(&text);
}

static const char *infix(ps_emitter *self, const ir_inst *inst, const char *symbol, binding left,
                         binding right) {
    const char *first = argument(self, inst, 0, left);
    return ps_format(self->arena, "%s %s %s", first, symbol, argument(self, inst, 1, right));
}

static const char *wrapped(ps_emitter *self, const ir_inst *inst, const char *symbol) {
    const char *type = ps_cl_type_of(self, inst);
    const char *first =
        inst->op == IR_NEG ? ps_format(self->arena, "(%s)0", type) : argument(self, inst, 0, LOOSE);
    return ps_format(self->arena, "PS_WRAP(%s, %s, %s, %s)", type, first, symbol,
                     argument(self, inst, inst->arg_count - 1, LOOSE));
}

// Whether the driver might reduce it to a plain negation, as it would i - x once it knows that i is
// 0.
static bool may_be_negation(const ir_inst *inst, bool trusts_variables, int depth) {
    if (inst->op == IR_ADD || inst->op == IR_CONVERT)
        return !ps_is_float(inst->args[0]->type) &&
               (!depth || may_be_negation(inst->args[0], trusts_variables, depth - 1) ||
                may_be_negation(inst->args[inst->arg_count - 1], trusts_variables, depth - 1));
    if (inst->op == IR_GET || inst->op == IR_COUNTER || inst->op == IR_LOAD)
        return !trusts_variables && !ir_is_pure(inst);
    if (inst->op == IR_BIND)
        return inst->detail.kind == IR_OPERAND;
    return inst->arg_count && inst->op != IR_MIN && inst->op != IR_MAX && inst->type != PS_BOOL;
}

// For PS_QUIRK_NEGATION: adding a zero that only the launch knows keeps a negation out of a
// minimum, and out of a comparison that could become one. A loop's counter is left alone where
// speed matters, or the driver could not count the loop's rounds.
const char *ps_compared(ps_emitter *self, const ir_inst *user, const ir_inst *operand) {
    bool is_kernels =
        user->op == IR_FOR ? !user->detail.index : user->detail.kind != IR_CANNOT_WRAP;
    bool trusts_variables = user->op != IR_MIN && user->op != IR_MAX && self->kernel->optimize;
    const char *text = bound(self, operand, user->lanes, SUM);
    if (!(self->target.quirks & PS_QUIRK_NEGATION) || !is_kernels ||
        !ps_is_integer(operand->type) || !may_be_negation(operand, trusts_variables, 4))
        return text;
    return ps_format(self->arena, "(%s)(%s + (%s)%s)",
                     ps_cl_type(self->arena, operand->type, user->lanes), text,
                     ps_scalar_name(operand->type), ps_use_param(self, PS_LAUNCH_ZERO));
}

static const char *comparison(ps_emitter *self, const ir_inst *inst, const char *symbol) {
    const char *text = NULL;
    if (inst->op == IR_EQ || inst->op == IR_NE) {
        text = infix(self, inst, symbol, SUM, SUM);
    } else if (ir_is_constant(inst->args[0])) {
        text = ps_format(self->arena, "%s >%s %s", ps_compared(self, inst, inst->args[1]),
                         symbol + 1, ps_compared(self, inst, inst->args[0]));
    } else {
        text = ps_compared(self, inst, inst->args[0]);
        text = ps_format(self->arena, "%s %s %s", text, symbol,
                         ps_compared(self, inst, inst->args[1]));
    }
    return inst->lanes ? convert_vector(self, PS_I32, mask_type_for(inst->args[0]->type), text)
                       : text;
}

static bool uses_native_math(const ps_emitter *self, ps_scalar type) {
    return self->kernel->fast_math && type == PS_F32 && self->target.schedule == PS_SCHEDULE_GPU;
}

// OpenCL's fmin and fmax may return either zero. NVIDIA's put -0 below +0, as we do.
static const char *extremum(ps_emitter *self, const ir_inst *inst) {
    bool is_min = inst->op == IR_MIN;
    if (inst->detail.kind == IR_CANNOT_WRAP)
        return call(self, is_min ? "min" : "max", inst);
    if (ps_is_float(inst->type) && (self->target.has_ptx || uses_native_math(self, inst->type)))
        return call(self, is_min ? "fmin" : "fmax", inst);
    const char *a = ps_compared(self, inst, inst->args[0]),
               *b = ps_compared(self, inst, inst->args[1]);
    if (!ps_is_float(inst->type))
        return ps_format(self->arena, "%s %c %s ? %s : %s", b, is_min ? '<' : '>', a, b, a);
    return ps_format(self->arena, "PS_FLOAT_%s(%s, %s, %s, %s)", is_min ? "MIN" : "MAX",
                     ps_cl_type_of(self, inst),
                     ps_cl_type(self->arena, mask_type_for(inst->type), inst->lanes), a, b);
}

static const char *selection(ps_emitter *self, const ir_inst *inst) {
    const char *condition = ps_operand(self, inst->args[0]);
    const char *a = argument(self, inst, 1, SUM), *b = argument(self, inst, 2, SUM);
    return inst->args[0]->lanes ? ps_blend(self, inst->type, condition, a, b)
                                : ps_format(self->arena, "%s ? %s : %s", condition, a, b);
}

static const char *conversion(ps_emitter *self, const ir_inst *inst) {
    ps_scalar from = inst->args[0]->type;
    const char *value = argument(self, inst, 0, PREFIX);
    if (!inst->lanes)
        return ps_format(self->arena, "(%s)%s", ps_cl_type_of(self, inst), value);
    return from == PS_BOOL
               ? convert_vector(self, inst->type, PS_I32, ps_format(self->arena, "(-%s)", value))
               : convert_vector(self, inst->type, from, value);
}

static bool is_in_lanes_exponential(ir_math math, ps_scalar type) {
    return math == IR_MATH_EXP || math == IR_MATH_LOG ||
           (type == PS_F64 && (math == IR_MATH_EXPM1 || math == IR_MATH_LOG1P));
}

// Our own vector form of a function, or NULL. The .cl files say why there is one.
static const char *own_function(ps_emitter *self, ir_math math, ps_scalar type, const char *name) {
    const char *scalar = ps_scalar_name(type);
    bool is_at_risk = math == IR_MATH_FMOD || (type == PS_F64 && math == IR_MATH_POW);
    if (math == IR_MATH_SIN || math == IR_MATH_COS || math == IR_MATH_TAN)
        ps_instantiate(self, "PS_DEFINE_TRIGONOMETRY_%s", scalar);
    else if (is_at_risk && !self->target.has_steady_maths)
        ps_instantiate(self, "PS_DEFINE_BY_LANE(%s, %s)", name, scalar);
    else if (type == PS_F32 && math == IR_MATH_RSQRT)
        name = self->kernel->fast_math ? "quick_rsqrt" : name;
    else if (!is_in_lanes_exponential(math, type))
        return NULL;
    return ps_format(self->arena, "ps_%s_%s", name, scalar);
}

static const char *native_function(ps_emitter *self, ir_math math, const char *name) {
    bool is_in_ptx = math == IR_MATH_RSQRT || math == IR_MATH_SQRT || math == IR_MATH_EXP ||
                     math == IR_MATH_EXP2 || math == IR_MATH_LOG || math == IR_MATH_LOG2;
    if (is_in_ptx && self->target.has_ptx)
        return ps_format(self->arena, "ps_ptx_%s", name);
    bool is_native = is_in_ptx || math == IR_MATH_SIN || math == IR_MATH_COS ||
                     math == IR_MATH_TAN || math == IR_MATH_LOG10;
    return is_native ? ps_format(self->arena, "native_%s", name) : name;
}

// A lane that is off may well be outside the function's domain, which would send the whole vector
// down a slow path.
static const char *vector_call(ps_emitter *self, const char *function, const ir_inst *inst) {
    ir_math math = (ir_math)inst->detail.kind;
    bool has_slow_path = !ir_is_cheap_math(math) && math != IR_MATH_SQRT && math != IR_MATH_RSQRT &&
                         math != IR_MATH_EXP;
    if (!has_slow_path || !inst->is_varying || !ps_is_masked(inst))
        return call(self, function, inst);
    const char *harmless = ps_format(self->arena, "(%s)0.5f", ps_cl_type_of(self, inst));
    ps_text text = {.arena = self->arena};
    for (int i = 0; i < inst->arg_count; i++)
        ps_text_printf(
            &text, "%s%s", i ? ", " : "",
            ps_blend(self, inst->type, ps_mask(self), argument(self, inst, i, SUM), harmless));
    return ps_format(self->arena, "%s(%s)", function, ps_text_string(&text));
}

// Where the device's maths is steady, ours is too: a scalar is one lane of the vector form.
static const char *math_call(ps_emitter *self, const ir_inst *inst) {
#define X(id, name, is_cheap) name,
    static const char *const names[] = {IR_MATHS(X)};
#undef X
    ir_math math = (ir_math)inst->detail.kind;
    if (!inst->lanes && uses_native_math(self, inst->type))
        return call(self, native_function(self, math, names[math]), inst);
    const char *own = inst->lanes || self->target.has_steady_maths
                          ? own_function(self, math, inst->type, names[math])
                          : NULL;
    if (inst->lanes)
        return vector_call(self, own ? own : names[math], inst);
    if (!own)
        return call(self, names[math], inst);
    return ps_format(self->arena, "%s(%s).s0", own,
                     bound(self, inst->args[0], ps_library_lanes(self), LOOSE));
}

// A driver has a quick way only for a constant divisor.
static bool is_divided_by_one_number(const ir_inst *division) {
    return division->lanes && !division->args[1]->lanes && !ir_is_constant(division->args[1]) &&
           (division->type == PS_I32 || division->type == PS_U32);
}

static const char *operator_expression(ps_emitter *self, const ir_inst *inst) {
    static const char *const symbols[] = {
        [IR_ADD] = "+",  [IR_SUB] = "-", [IR_MUL] = "*", [IR_DIV] = "/", [IR_REM] = "%",
        [IR_NEG] = "-",  [IR_AND] = "&", [IR_OR] = "|",  [IR_XOR] = "^", [IR_SHL] = "<<",
        [IR_SHR] = ">>", [IR_EQ] = "==", [IR_NE] = "!=", [IR_LT] = "<",  [IR_LE] = "<="};
    ir_op op = inst->op;
    if (((op >= IR_ADD && op <= IR_MUL) || op == IR_NEG || op == IR_SHL) && needs_wrapping(inst))
        return wrapped(self, inst, symbols[op]);
    if (op == IR_NEG)
        return ps_format(self->arena, "-%s", argument(self, inst, 0, PRIMARY));
    if (op == IR_NOT)
        return ps_format(self->arena, "%c%s", inst->type == PS_BOOL && !inst->lanes ? '!' : '~',
                         argument(self, inst, 0, PREFIX));
    if (op == IR_DIV && uses_native_math(self, inst->type))
        return call(self, "native_divide", inst);
    if ((op == IR_DIV || op == IR_REM) && is_divided_by_one_number(inst))
        return ps_format(self->arena, "PS_%s(%s, %s, %s)", op == IR_DIV ? "DIVIDE" : "REMAINDER",
                         ps_cl_type_of(self, inst), argument(self, inst, 0, LOOSE),
                         ps_value(self, inst->args[1]));
    if (op >= IR_EQ)
        return comparison(self, inst, symbols[op]);
    if (op == IR_ADD && !inst->lanes && ps_is_signed(inst->type) &&
        ps_without_constant(inst) != inst && inst->args[1]->low < 0)
        return ps_format(self->arena, "%s - %d", argument(self, inst, 0, SUM),
                         (int)-inst->args[1]->low);
    if (op == IR_ADD || op == IR_SUB)
        return infix(self, inst, symbols[op], SUM, PRODUCT);
    return infix(self, inst, symbols[op], op <= IR_REM ? PRODUCT : PREFIX, PREFIX);
}

static const char *unzipped(ps_emitter *self, const ir_inst *inst) {
    const char *half = inst->detail.kind ? "odd" : "even",
               *first = argument(self, inst, 0, PRIMARY);
    return ps_format(self->arena, "(%s)(%s.%s, %s.%s)", ps_cl_type_of(self, inst), first, half,
                     argument(self, inst, 1, PRIMARY), half);
}

static const char *middles(ps_emitter *self, const ir_inst *inst) {
    ps_text text = {.arena = self->arena};
    int half = inst->detail.index;
    ps_text_printf(&text, "%s.s", argument(self, inst, 0, PRIMARY));
    for (int lane = 0; lane < inst->lanes; lane++)
        ps_text_printf(&text, "%X", (unsigned)(lane - lane % (2 * half) + half - 1));
    return ps_text_string(&text);
}

static const char *first_lane(ps_emitter *self, const ir_inst *inst) {
    return ps_format(self->arena, inst->type == PS_BOOL ? "(%s.s0 != 0)" : "%s.s0",
                     argument(self, inst, 0, PRIMARY));
}

// The arguments that end in an underscore are those of a function that a scan calls.
static const char *source(ps_emitter *self, const ir_inst *inst) {
    static const char *const queries[] = {[IR_GROUP_NUMBER] = "group_id",
                                          [IR_GROUP_COUNT] = "num_groups",
                                          [IR_GROUP_MEMBER] = "local_id",
                                          [IR_GROUP_SIZE] = "local_size"};
    ir_detail detail = inst->detail;
    switch (inst->op) {
    case IR_BIND:
        return ps_value(self, inst->args[0]);
    case IR_SLOT:
        return ps_use_slot(self, (ps_slot){.kind = (ps_slot_kind)detail.kind,
                                           .index = detail.index,
                                           .axis = detail.axis,
                                           .type = inst->type});
    case IR_LANE_NUMBERS:
        return "PS_LANE_NUMBERS";
    case IR_COORD:
        return ps_format(self->arena, "at_[%d]", detail.axis);
    case IR_OPERAND:
        return ps_format(self->arena, "tuple%d_.r%d", detail.kind, detail.index);
    default:
        return ps_format(self->arena, "(%s)get_%s(0)", ps_cl_type_of(self, inst),
                         queries[inst->op]);
    }
}

static const char *greatest_lane(ps_emitter *self, const ir_inst *inst) {
    const char *type = ps_cl_type_of(self, inst);
    const char *least =
        ps_cl_literal(self->arena, inst->type, (ir_detail){.integer = ir_type_low(inst->type)});
    ps_instantiate(self, "PS_DEFINE_GREATEST(%s)", type);
    return ps_format(self->arena, "ps_greatest_%s(%s ? %s : (%s%d)(%s))", type, ps_mask(self),
                     ps_vector(self, inst->args[0], self->lanes), type, self->lanes, least);
}

const char *ps_expression(ps_emitter *self, const ir_inst *inst) {
    switch (inst->op) {
    case IR_CONST:
        return ps_cl_literal(self->arena, inst->type, inst->detail);
    case IR_GET:
        return ps_name_of(self, inst->link);
    case IR_LOAD:
        return ps_load_expression(self, inst);
    case IR_FMA:
        return call(self, "fma", inst);
    case IR_MIN:
    case IR_MAX:
        return extremum(self, inst);
    case IR_SELECT:
        return selection(self, inst);
    case IR_CONVERT:
        return conversion(self, inst);
    case IR_BITCAST:
        return call(self, ps_format(self->arena, "as_%s", ps_cl_type_of(self, inst)), inst);
    case IR_MATH:
        return math_call(self, inst);
    case IR_FROM_HALF:
        return call(self, inst->lanes ? "ps_from_half_lanes" : "ps_from_half", inst);
    case IR_TO_HALF:
        return call(self, inst->lanes ? "ps_to_half_lanes" : "ps_to_half", inst);
    case IR_SHUFFLE_DOWN:
        return call(self, "ps_shuffle_down", inst);
    case IR_LIKELY:
        return ps_format(self->arena, "__builtin_expect(%s, 1)", argument(self, inst, 0, LOOSE));
    case IR_BROADCAST:
        return argument(self, inst, 0, PREFIX);
    case IR_UNZIP:
        return unzipped(self, inst);
    case IR_MIDDLES:
        return middles(self, inst);
    case IR_ALL_LANES:
        return ps_format(self->arena, "ps_all(%s)", argument(self, inst, 0, LOOSE));
    case IR_LANES_MAX:
        return greatest_lane(self, inst);
    case IR_LANE:
        return first_lane(self, inst);
    default:
        return (ir_op_has(inst->op, IR_SOURCE) ? source : operator_expression)(self, inst);
    }
}
