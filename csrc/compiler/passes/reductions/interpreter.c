// Walks the instructions, with a value for each.
#include "compiler/passes/reductions/interpreter.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "compiler/ir/builder.h"

enum { MAX_OPERANDS = 3, SCALARS_ZEROED_PER_STEP = 8 };

struct ir_interpreter {
    const ir_function *function;
    ir_detail *values;  // By id.
    ir_detail **arrays; // By the id of a private memory.
    int step_limit;

    // Of the current run.
    ir_conditions *conditions;
    const ir_detail *tuples[2];
    ir_detail *results;
};

ir_interpreter *ir_new_interpreter(ps_arena *arena, const ir_function *function, int step_limit) {
    int memory_count = ir_count_memories(function);
    ir_interpreter *self = PS_NEW(arena, ir_interpreter);
    *self = (ir_interpreter){.function = function,
                             .values = PS_NEW_ARRAY(arena, ir_detail, function->id_count),
                             .arrays = PS_NEW_ARRAY(arena, ir_detail *, memory_count),
                             .step_limit = step_limit};
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_ARRAY)
            self->arrays[inst->memory->id] =
                PS_NEW_ARRAY(arena, ir_detail, ir_memory_span(inst->memory, 0));
    return self;
}

static double reciprocal_root(double x) {
    return 1 / sqrt(x);
}

static bool call_library(const ir_inst *inst, const ir_detail *args, ir_detail *result) {
    static double (*const unary[IR_MATH_COUNT])(double) = {[IR_MATH_ACOS] = acos,
                                                           [IR_MATH_ASIN] = asin,
                                                           [IR_MATH_ATAN] = atan,
                                                           [IR_MATH_CBRT] = cbrt,
                                                           [IR_MATH_COS] = cos,
                                                           [IR_MATH_COSH] = cosh,
                                                           [IR_MATH_ERF] = erf,
                                                           [IR_MATH_ERFC] = erfc,
                                                           [IR_MATH_EXP] = exp,
                                                           [IR_MATH_EXP2] = exp2,
                                                           [IR_MATH_EXPM1] = expm1,
                                                           [IR_MATH_LOG] = log,
                                                           [IR_MATH_LOG10] = log10,
                                                           [IR_MATH_LOG1P] = log1p,
                                                           [IR_MATH_LOG2] = log2,
                                                           [IR_MATH_SIN] = sin,
                                                           [IR_MATH_SINH] = sinh,
                                                           [IR_MATH_TAN] = tan,
                                                           [IR_MATH_ACOSH] = acosh,
                                                           [IR_MATH_ASINH] = asinh,
                                                           [IR_MATH_ATANH] = atanh,
                                                           [IR_MATH_LGAMMA] = lgamma,
                                                           [IR_MATH_TGAMMA] = tgamma,
                                                           [IR_MATH_TANH] = tanh,
                                                           [IR_MATH_RSQRT] = reciprocal_root};
    static double (*const binary[IR_MATH_COUNT])(double, double) = {[IR_MATH_ATAN2] = atan2,
                                                                    [IR_MATH_FMOD] = fmod,
                                                                    [IR_MATH_HYPOT] = hypot,
                                                                    [IR_MATH_POW] = pow};
    int math = inst->detail.kind;
    if (unary[math])
        result->real = unary[math](args[0].real);
    else if (binary[math])
        result->real = binary[math](args[0].real, args[1].real);
    else
        return ir_compute(inst, args, result);
    return true;
}

static uint64_t multiply_high(uint64_t a, uint64_t b, bool is_signed) {
    uint64_t a_low = (uint32_t)a, b_low = (uint32_t)b;
    uint64_t middle = (a >> 32) * b_low + (a_low * b_low >> 32);
    uint64_t high =
        (a >> 32) * (b >> 32) + (middle >> 32) + ((a_low * (b >> 32) + (uint32_t)middle) >> 32);
    return is_signed ? high - (a >> 63) * b - (b >> 63) * a : high;
}

// Lowering gives CLZ and POPCOUNT unsigned words, and MUL_HI longs.
static bool compute_on_bits(const ir_inst *inst, const ir_detail *args, ir_detail *result) {
    uint64_t bits = (uint64_t)args[0].integer;
    switch (inst->detail.kind) {
    case IR_MATH_CLZ:
        result->integer = 8 * ps_scalar_bytes(inst->type) - (bits ? 64 - __builtin_clzll(bits) : 0);
        return true;
    case IR_MATH_POPCOUNT:
        result->integer = __builtin_popcountll(bits);
        return true;
    case IR_MATH_MUL_HI:
        result->integer =
            (int64_t)multiply_high(bits, (uint64_t)args[1].integer, ps_is_signed(inst->type));
        return true;
    default:
        return false;
    }
}

static ir_detail reinterpret(ps_scalar to, ps_scalar from, ir_detail value) {
    union {
        float real;
        uint32_t bits;
    } word;
    if (from == PS_F32) {
        word.real = (float)value.real;
        value.integer = word.bits;
    }
    word.bits = (uint32_t)value.integer;
    if (to == PS_F32)
        return (ir_detail){.real = word.real};
    return to == PS_F64 ? value : (ir_detail){.integer = ir_wrap(to, (uint64_t)value.integer)};
}

static bool compute(const ir_inst *inst, const ir_detail *args, ir_detail *result) {
    switch (inst->op) {
    case IR_FMA:
        result->real = fma(args[0].real, args[1].real, args[2].real);
        return true;
    case IR_BITCAST:
        *result = reinterpret(inst->type, inst->args[0]->type, args[0]);
        return true;
    case IR_MATH:
        return (ps_is_float(inst->type) ? call_library : compute_on_bits)(inst, args, result);
    default:
        return inst->arg_count && ir_compute(inst, args, result);
    }
}

static double to_24_bits(double x) {
    int exponent = 0;
    double fraction = (float)frexp(x, &exponent);
    return ldexp(fraction, exponent);
}

static bool operate(ir_interpreter *self, const ir_inst *inst, const ir_detail *args) {
    ir_conditions *conditions = self->conditions;
    ir_detail *result = &self->values[inst->id];
    if (!compute(inst, args, result))
        return false;
    if (!ps_is_float(inst->type) || !isfinite(result->real))
        return true;
    if (inst->op == IR_ADD || inst->op == IR_SUB || inst->op == IR_FMA)
        conditions->largest_term =
            fmax(conditions->largest_term, fabs(args[inst->arg_count - 1].real));
    if (conditions->is_coarse)
        result->real = to_24_bits(result->real);
    if (inst->type == PS_F32 && fabs(result->real) > FLT_MAX) {
        result->real *= INFINITY;
        conditions->has_overflowed = true;
    }
    return true;
}

static bool load_or_store(ir_interpreter *self, const ir_inst *inst, const ir_detail *args) {
    const ir_memory *memory = inst->memory;
    int64_t offset = args[0].integer;
    if ((memory->space != IR_PRIVATE && memory->space != IR_TABLE) || offset < 0 ||
        offset >= ir_memory_span(memory, 0))
        return false;
    if (inst->op == IR_STORE)
        self->arrays[memory->id][offset] = args[1];
    else
        self->values[inst->id] =
            memory->space == IR_TABLE ? memory->values[offset] : self->arrays[memory->id][offset];
    return true;
}

static void clear_array(ir_interpreter *self, const ir_memory *memory) {
    int64_t span = ir_memory_span(memory, 0);
    memset(self->arrays[memory->id], 0, (size_t)span * sizeof(ir_detail));
    self->conditions->steps += span / SCALARS_ZEROED_PER_STEP;
}

static ir_detail value_of(const ir_interpreter *self, const ir_inst *inst) {
    return ir_is_constant(inst) ? inst->detail : self->values[inst->id];
}

// For anything but control flow.
static bool execute(ir_interpreter *self, const ir_inst *inst) {
    ir_detail args[MAX_OPERANDS] = {{0}}, *value = &self->values[inst->id];
    for (int i = 0; i < inst->arg_count && i < MAX_OPERANDS; i++)
        args[i] = value_of(self, inst->args[i]);
    switch (inst->op) {
    case IR_OPERAND:
        *value = self->tuples[inst->detail.kind][inst->detail.index];
        return true;
    case IR_RESULT:
        self->results[inst->detail.index] = args[0];
        return true;
    case IR_CONSTANT:
    case IR_EXTENT:
        *value = self->conditions->argument(inst, self->conditions->setting);
        return true;
    case IR_VAR:
    case IR_IS_LOST:
        value->integer = 0;
        return true;
    case IR_GET:
        *value = self->values[inst->link->id];
        return true;
    case IR_SET:
        self->values[inst->link->id] = args[0];
        return true;
    case IR_ARRAY:
        clear_array(self, inst->memory);
        return true;
    case IR_LOAD:
    case IR_STORE:
        return load_or_store(self, inst, args);
    case IR_FAULT:
        return !args[0].integer;
    default:
        return operate(self, inst, args);
    }
}

// Whether a FOR runs a round at the present value of its counter.
static bool goes_on(const ir_interpreter *self, const ir_inst *loop) {
    int64_t counter = self->values[ir_counter(loop)->id].integer;
    int64_t limit = value_of(self, loop->args[1]).integer;
    if (counter == limit)
        return loop->detail.kind & IR_FOR_INCLUSIVE;
    bool is_below =
        loop->args[1]->type == PS_U64 ? (uint64_t)counter < (uint64_t)limit : counter < limit;
    return is_below != (bool)(loop->detail.kind & IR_FOR_FALLS);
}

static bool counts_on(ir_interpreter *self, const ir_inst *loop) {
    int64_t *counter = &self->values[ir_counter(loop)->id].integer;
    *counter = ir_wrap(loop->args[0]->type,
                       (uint64_t)*counter + (uint64_t)value_of(self, loop->args[2]).integer);
    return goes_on(self, loop);
}

// What runs once `inst` is over, or NULL at the end of the function.
static const ir_inst *after(ir_interpreter *self, const ir_inst *inst) {
    while (inst && !inst->next) {
        inst = ir_enclosing(inst);
        if (inst && inst->op == IR_LOOP)
            return inst;
        if (inst && inst->op == IR_FOR && counts_on(self, inst))
            return ir_counter(inst);
    }
    return inst ? inst->next : NULL;
}

static const ir_inst *enter(ir_interpreter *self, const ir_inst *construct) {
    if (construct->op == IR_FOR) {
        self->values[ir_counter(construct)->id] = value_of(self, construct->args[0]);
        return goes_on(self, construct) ? ir_counter(construct) : after(self, construct);
    }
    bool takes_body = construct->op != IR_IF || value_of(self, construct->args[0]).integer;
    const ir_inst *first = (takes_body ? construct->body : construct->otherwise)->first;
    if (first)
        return first;
    return construct->op == IR_LOOP ? construct : after(self, construct);
}

bool ir_interpret(ir_interpreter *self, ir_conditions *conditions, const ir_detail *tuple0,
                  const ir_detail *tuple1, ir_detail *results) {
    self->conditions = conditions;
    self->tuples[0] = tuple0;
    self->tuples[1] = tuple1;
    self->results = results;
    int64_t last_step = conditions->steps + self->step_limit;
    for (const ir_inst *inst = self->function->body->first; inst;) {
        if (++conditions->steps > last_step)
            return false;
        if (ir_is_construct(inst))
            inst = enter(self, inst);
        else if (inst->op == IR_EXIT)
            inst = after(self, inst->link);
        else if (inst->op == IR_COUNTER || execute(self, inst))
            inst = after(self, inst);
        else
            return false;
    }
    return true;
}
