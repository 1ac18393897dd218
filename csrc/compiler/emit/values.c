// Pure operations as OpenCL C expressions.
#include "compiler/emit/emitter.h"

const char *ps_cl_type_of(const ps_emitter *self, const ir_inst *inst) {
    return ps_cl_type(self->arena, inst->type, ps_is_vector(self, inst) ? self->lanes : 1);
}

bool ps_is_inline(const ir_inst *inst) {
    return inst->op == IR_CONST || inst->op == IR_SLOT;
}

const char *ps_operand(ps_emitter *self, const ir_inst *inst) {
    if (inst->op == IR_CONST)
        return ps_cl_literal(self->arena, inst->type, inst->detail);
    if (inst->op != IR_SLOT)
        return ps_cl_name(self->arena, 'v', inst->id, inst->name);
    ps_slot slot = {.kind = (ps_slot_kind)inst->detail.kind,
                    .index = inst->detail.index,
                    .axis = inst->detail.axis,
                    .type = inst->type};
    return ps_format(self->arena, "args.%s", ps_use_slot(self->generator, slot));
}

const char *ps_vector_operand(ps_emitter *self, const ir_inst *inst) {
    const char *text = ps_operand(self, inst);
    if (ps_is_vector(self, inst))
        return text;
    return ps_format(self->arena, "((%s)(%s%s))", ps_cl_type(self->arena, inst->type, self->lanes),
                     inst->type == PS_BOOL ? "-(int)" : "", text);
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
    return ps_format(self->arena, "PS_CONVERT(%s, %s)", ps_cl_type(self->arena, to, self->lanes),
                     text);
}

const char *ps_blend(ps_emitter *self, ps_scalar type, const char *mask, const char *a,
                     const char *b) {
    return ps_format(self->arena, "%s ? %s : %s",
                     convert_vector(self, mask_type_for(type), PS_I32, mask), a, b);
}

typedef struct {
    const ir_inst *inst;
    bool is_vector;
    const char *type, *args[3];
} operation;

// Signed overflow is undefined in OpenCL C, so what may wrap is worked out unsigned.
static const char *arithmetic(ps_emitter *self, const operation *op, const char *symbol) {
    const char *a = op->inst->op == IR_NEG ? NULL : op->args[0], *b = op->args[a != NULL];
    if (ps_is_signed(op->inst->type) && op->inst->may_wrap)
        return ps_format(self->arena, "PS_WRAP(%s, %s, %s, %s)", op->type,
                         a ? a : ps_format(self->arena, "(%s)0", op->type), symbol, b);
    return a ? ps_format(self->arena, "%s %s %s", a, symbol, b) : ps_format(self->arena, "-%s", b);
}

static const char *infix(ps_emitter *self, const operation *op, const char *symbol) {
    return ps_format(self->arena, "%s %s %s", op->args[0], symbol, op->args[1]);
}

static const char *comparison(ps_emitter *self, const operation *op, const char *symbol) {
    const char *text = infix(self, op, symbol);
    return op->is_vector
               ? convert_vector(self, PS_I32, mask_type_for(op->inst->args[0]->type), text)
               : text;
}

static bool uses_native_math(const ps_emitter *self, ps_scalar type) {
    const ps_generator *generator = self->generator;
    return generator->kernel->fast_math && type == PS_F32 &&
           generator->key->target.schedule == PS_SCHEDULE_GPU;
}

// OpenCL's fmin and fmax may return either zero. NVIDIA's put -0 below +0, as we do.
static const char *extremum(ps_emitter *self, const operation *op) {
    const char *a = op->args[0], *b = op->args[1], *name = op->inst->op == IR_MIN ? "min" : "max";
    const ps_generator *generator = self->generator;
    if (!ps_is_float(op->inst->type))
        return ps_format(self->arena, "%s %c %s ? %s : %s", b, op->inst->op == IR_MIN ? '<' : '>',
                         a, b, a);
    if (generator->key->target.has_ptx || uses_native_math(self, op->inst->type))
        return ps_format(self->arena, "f%s(%s, %s)", name, a, b);
    const char *bits =
        ps_cl_type(self->arena, mask_type_for(op->inst->type), op->is_vector ? self->lanes : 1);
    return ps_format(self->arena, "PS_FLOAT_%s(%s, %s, %s, %s)", name, op->type, bits, a, b);
}

static const char *selection(ps_emitter *self, const operation *op) {
    const ir_inst *condition = op->inst->args[0];
    if (ps_is_vector(self, condition))
        return ps_blend(self, op->inst->type, op->args[0], op->args[1], op->args[2]);
    return ps_format(self->arena, "%s ? %s : %s", ps_operand(self, condition), op->args[1],
                     op->args[2]);
}

static const char *conversion(ps_emitter *self, const operation *op) {
    ps_scalar from = op->inst->args[0]->type;
    if (!op->is_vector)
        return ps_format(self->arena, "(%s)%s", op->type, op->args[0]);
    if (from == PS_BOOL)
        return convert_vector(self, op->inst->type, PS_I32,
                              ps_format(self->arena, "-%s", op->args[0]));
    return convert_vector(self, op->inst->type, from, op->args[0]);
}

// Some vector functions are our own; the .cl files say why.
static const char *lanes_function(ps_emitter *self, ir_math math, ps_scalar type,
                                  const char *name) {
    ps_generator *generator = self->generator;
    const char *scalar = ps_scalar_name(type);
    if (math == IR_MATH_SIN || math == IR_MATH_COS || math == IR_MATH_TAN) {
        generator->uses_trigonometry = true;
        ps_use_helper(generator, ps_format(self->arena, "PS_DEFINE_TRIGONOMETRY_%s", scalar));
    } else if (type == PS_F32 && (math == IR_MATH_EXP || math == IR_MATH_LOG)) {
        generator->uses_exponential = true;
    } else if (type == PS_F32 && math == IR_MATH_RSQRT) {
        ps_use_helper(generator, ps_cl_lanes_rsqrt);
        name = generator->kernel->fast_math ? "quick_rsqrt" : name;
    } else if (math == IR_MATH_FMOD || (type == PS_F64 && math == IR_MATH_POW)) {
        ps_use_helper(generator, ps_format(self->arena, "PS_DEFINE_BY_LANE(%s, %s)", name, scalar));
    } else {
        return name;
    }
    return ps_format(self->arena, "ps_%s_%s", name, scalar);
}

static const char *native_function(ps_emitter *self, ir_math math, const char *name) {
    bool is_in_ptx = math == IR_MATH_RSQRT || math == IR_MATH_SQRT || math == IR_MATH_EXP ||
                     math == IR_MATH_EXP2 || math == IR_MATH_LOG || math == IR_MATH_LOG2;
    if (is_in_ptx && self->generator->key->target.has_ptx) {
        ps_use_helper(self->generator, ps_cl_ptx_math);
        return ps_format(self->arena, "ps_ptx_%s", name);
    }
    bool is_native = is_in_ptx || math == IR_MATH_SIN || math == IR_MATH_COS ||
                     math == IR_MATH_TAN || math == IR_MATH_LOG10;
    return is_native ? ps_format(self->arena, "native_%s", name) : name;
}

static const char *math_call(ps_emitter *self, const operation *op) {
#define X(id, name, is_cheap) name,
    static const char *const names[] = {IR_MATHS(X)};
#undef X
    ir_math math = (ir_math)op->inst->detail.kind;
    const char *name = names[math];
    if (op->is_vector)
        name = lanes_function(self, math, op->inst->type, name);
    else if (uses_native_math(self, op->inst->type))
        name = native_function(self, math, name);
    if (op->inst->arg_count == 2)
        return ps_format(self->arena, "%s(%s, %s)", name, op->args[0], op->args[1]);
    return ps_format(self->arena, "%s(%s)", name, op->args[0]);
}

static const char *half_call(ps_emitter *self, const operation *op, const char *name) {
    self->generator->uses_half = true;
    return ps_format(self->arena, "%s%s(%s)", name, op->is_vector ? "_lanes" : "", op->args[0]);
}

static const char *frame_value(ps_emitter *self, const operation *op) {
    ir_detail detail = op->inst->detail;
    switch (op->inst->op) {
    case IR_COORD:
    case IR_FIRST_COORD:
        return ps_format(self->arena, op->is_vector ? "PS_COORDINATES(at[%d], active)" : "at[%d]",
                         detail.axis);
    case IR_IS_ACTIVE:
        return "PS_LANE_NUMBERS < active";
    case IR_ALL_ACTIVE:
        return "active == PS_LANES";
    case IR_GROUP_MEMBER:
        return "(int)get_local_id(0)";
    default:
        return ps_format(self->arena, "tuple%d.%s", detail.kind,
                         ps_cl_accumulator(self->generator, detail.index));
    }
}

static const char *spell(ps_emitter *self, const operation *op) {
    static const char *const symbols[] = {
        [IR_ADD] = "+",  [IR_SUB] = "-", [IR_MUL] = "*", [IR_DIV] = "/", [IR_REM] = "%",
        [IR_NEG] = "-",  [IR_AND] = "&", [IR_OR] = "|",  [IR_XOR] = "^", [IR_SHL] = "<<",
        [IR_SHR] = ">>", [IR_EQ] = "==", [IR_NE] = "!=", [IR_LT] = "<",  [IR_LE] = "<="};
    const ir_inst *inst = op->inst;
    switch (inst->op) {
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
    case IR_NEG:
    case IR_SHL:
        return arithmetic(self, op, symbols[inst->op]);
    case IR_DIV:
        if (uses_native_math(self, inst->type))
            return ps_format(self->arena, "native_divide(%s, %s)", op->args[0], op->args[1]);
        return infix(self, op, "/");
    case IR_REM:
    case IR_AND:
    case IR_OR:
    case IR_XOR:
    case IR_SHR:
        return infix(self, op, symbols[inst->op]);
    case IR_EQ:
    case IR_NE:
    case IR_LT:
    case IR_LE:
        return comparison(self, op, symbols[inst->op]);
    case IR_NOT:
        return ps_format(self->arena, "%c%s", inst->type == PS_BOOL && !op->is_vector ? '!' : '~',
                         op->args[0]);
    case IR_FMA:
        return ps_format(self->arena, "fma(%s, %s, %s)", op->args[0], op->args[1], op->args[2]);
    case IR_MIN:
    case IR_MAX:
        return extremum(self, op);
    case IR_SELECT:
        return selection(self, op);
    case IR_CONVERT:
        return conversion(self, op);
    case IR_BITCAST:
        return ps_format(self->arena, "as_%s(%s)", op->type, op->args[0]);
    case IR_MATH:
        return math_call(self, op);
    case IR_FROM_HALF:
        return half_call(self, op, "ps_from_half");
    case IR_TO_HALF:
        return half_call(self, op, "ps_to_half");
    default:
        return frame_value(self, op);
    }
}

// Whether the driver might reduce it to a plain negation, as it would i - x once it knows that i is
// 0.
static bool may_be_negation(const ir_inst *inst, bool trusts_variables, int depth) {
    if (inst->op == IR_ADD || inst->op == IR_CONVERT)
        return !ps_is_float(inst->args[0]->type) &&
               (!depth || may_be_negation(inst->args[0], trusts_variables, depth - 1) ||
                may_be_negation(inst->args[inst->arg_count - 1], trusts_variables, depth - 1));
    if (inst->op == IR_GET || inst->op == IR_LOAD)
        return !trusts_variables && !ir_is_pure(inst);
    return (inst->arg_count || inst->op == IR_OPERAND) && inst->op != IR_MIN &&
           inst->op != IR_MAX && inst->type != PS_BOOL;
}

// For PS_QUIRK_NEGATION: adding a zero that only the launch knows keeps a negation out of a
// minimum, and out of a comparison that could become one. A loop's counter is left alone where
// speed matters, or the driver could not count the loop's rounds.
static const char *hide_negation(ps_emitter *self, const operation *op, const ir_inst *operand,
                                 const char *text) {
    ps_generator *generator = self->generator;
    const ir_inst *user = op->inst;
    bool compares = user->op == IR_LT || user->op == IR_LE;
    if (!(generator->key->target.quirks & PS_QUIRK_NEGATION) ||
        !(compares || user->op == IR_MIN || user->op == IR_MAX) || !ps_is_integer(operand->type) ||
        !may_be_negation(operand, compares && generator->kernel->optimize, 4))
        return text;
    ps_slot zero = {
        .kind = PS_SLOT_LAUNCH_PARAM, .index = PS_LAUNCH_ZERO, .type = generator->index_type};
    return ps_format(self->arena, "(%s)(%s + (%s)args.%s)",
                     ps_cl_type(self->arena, operand->type, op->is_vector ? self->lanes : 1), text,
                     ps_scalar_name(operand->type), ps_use_slot(generator, zero));
}

// A scalar function rounds differently from its vector form, and a result must not depend on
// whether its operand happens to be the same in every lane.
static bool borrows_a_lane(const ps_emitter *self, const ir_inst *inst) {
    return self->lanes > 1 && inst->op == IR_MATH && !ps_is_vector(self, inst) &&
           !ir_is_cheap_math((ir_math)inst->detail.kind) && inst->detail.kind != IR_MATH_SQRT;
}

const char *ps_expression(ps_emitter *self, const ir_inst *inst) {
    bool borrows = borrows_a_lane(self, inst);
    operation op = {
        inst, borrows || ps_is_vector(self, inst), ps_cl_type_of(self, inst), {"", "", ""}};
    for (int i = 0; i < inst->arg_count; i++)
        op.args[i] =
            hide_negation(self, &op, inst->args[i],
                          (op.is_vector ? ps_vector_operand : ps_operand)(self, inst->args[i]));
    return borrows ? ps_format(self->arena, "(%s).s0", spell(self, &op)) : spell(self, &op);
}
