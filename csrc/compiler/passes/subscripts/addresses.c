// Analyses of the subscripts of gathers and scatters.
#include "compiler/passes/subscripts/addresses.h"

#include "compiler/ir/worklist.h"
#include "compiler/passes/passes.h"

// Values share their operands, so comparing all of two could take exponential time.
enum { MAX_COMPARED = 200 };

static unsigned mark_dependences(const void *state, const unsigned *marks, const ir_inst *inst) {
    const ir_divergence *divergence = state;
    const bool *is_varying = divergence->is_varying;
    unsigned found = ir_source_marks(marks, inst);
    if (ir_is_here(inst))
        found |= ir_on_stream(inst->memory->param);
    switch (inst->op) {
    case IR_POSITION:
    case IR_INPUT_POSITION:
        return ps_only_axis(inst->detail.axis);
    case IR_FLAT_POSITION:
    case IR_GROUP_MEMBER:
        return PS_EVERY_AXIS;
    case IR_SELECT:
        return found | marks[inst->args[0]->id];
    case IR_CLAMP:
        return marks[inst->args[0]->id];
    case IR_DIV:
    case IR_REM:
    case IR_SHR:
    case IR_AND:
    case IR_MATH:
        return found & IR_ON_POSITIONS && inst->type != PS_BOOL ? found | IR_ON_FOLD : found;
    case IR_CONVERT:
        return found & IR_ON_POSITIONS && ps_is_float(inst->args[0]->type) ? found | IR_ON_FOLD
                                                                           : found;
    case IR_LOAD:
    case IR_GATHER:
    case IR_ATOMIC_SCATTER:
        if (!inst->memory->is_stable)
            return PS_EVERY_AXIS | IR_ON_DATA | IR_ON_VARIABLE;
        return is_varying[inst->id] ? found | IR_ON_DATA : found;
    case IR_GET:
    case IR_COUNTER:
        return found | IR_ON_VARIABLE | (is_varying[inst->id] ? IR_ON_PATH : 0);
    case IR_BLOCK:
        return is_varying[inst->id] ? IR_ON_PATH : 0;
    case IR_LOOP:
    case IR_FOR:
        return ir_is_divergent_loop(divergence, inst) ? IR_ON_PATH : 0;
    default:
        return found;
    }
}

const unsigned *ir_find_dependences(ps_arena *arena, const ir_function *function) {
    ir_divergence divergence = ir_find_divergence(arena, function, 0);
    return ir_spread_marks(arena, function, mark_dependences, &divergence);
}

unsigned ir_address_dependences(const unsigned *dependences, const ir_inst *access) {
    unsigned all = 0;
    for (int axis = 0; axis < access->memory->rank; axis++)
        all |= dependences[access->args[axis]->id];
    return all;
}

static const ir_inst *unwidened(const ir_inst *value) {
    while (value->op == IR_CONVERT && ps_is_integer(value->type) &&
           ps_is_integer(value->args[0]->type) && ir_fits(value->args[0], value->type))
        value = value->args[0];
    return value;
}

static bool is_last_index(const ir_inst *value, const ir_memory *memory, int axis) {
    if (memory->lengths[axis])
        return ir_equals(value, memory->lengths[axis] - 1);
    if (!(value->op == IR_ADD && ir_equals(value->args[1], -1)) &&
        !(value->op == IR_SUB && ir_equals(value->args[1], 1)))
        return false;
    const ir_inst *extent = value->args[0];
    return extent->op == IR_EXTENT && extent->memory->param == memory->param &&
           extent->detail.axis == axis;
}

// Whether it is a clamp, the access's own or one in the source, that changes no index in range.
static bool clamps_to_axis(const ir_inst *index, const ir_memory *memory, int axis) {
    return index->op == IR_CLAMP || (index->op == IR_MAX && ir_equals(index->args[1], 0)) ||
           (index->op == IR_MIN && is_last_index(index->args[1], memory, axis));
}

static const ir_inst *unclamped(const ir_inst *access, int axis) {
    const ir_inst *index = unwidened(access->args[axis]);
    while (clamps_to_axis(index, access->memory, axis))
        index = unwidened(index->args[0]);
    return index;
}

// The builder has made equal values one, unless they are in different arms.
static bool are_equal(const ir_inst *a, const ir_inst *b, int *budget) {
    a = unwidened(a);
    b = unwidened(b);
    if (a == b || (ir_is_constant(a) && ps_is_integer(a->type) && ir_equals(b, a->detail.integer)))
        return true;
    if (--*budget < 0 || a->op != b->op || a->type != b->type || a->memory != b->memory ||
        (a->op != IR_CLAMP && (!ir_is_pure(a) || a->detail.integer != b->detail.integer)))
        return false;
    for (int i = 0; i < a->arg_count; i++)
        if (!are_equal(a->args[i], b->args[i], budget))
            return false;
    return true;
}

bool ir_is_same_element(const ir_inst *gather, const ir_inst *access) {
    int budget = MAX_COMPARED;
    bool is_same = access->memory == gather->memory;
    for (int axis = 0; is_same && axis < gather->memory->rank; axis++)
        is_same = are_equal(unclamped(gather, axis), unclamped(access, axis), &budget);
    return is_same;
}

bool ir_are_apart(const ir_inst *a, const ir_inst *b) {
    for (int axis = 0; axis < a->memory->rank; axis++)
        if (a->args[axis]->high < b->args[axis]->low || b->args[axis]->high < a->args[axis]->low)
            return true;
    return false;
}

// The axes of the position, if the index is one that has only been shifted and scaled.
static ps_axes axes_kept_by(const unsigned *dependences, const ir_inst *index) {
    while (ps_is_integer(index->type) && ps_scalar_bytes(index->type) >= 4) {
        if (index->op == IR_POSITION || index->op == IR_FLAT_POSITION)
            return dependences[index->id];
        bool is_sum = index->op == IR_ADD || index->op == IR_SUB;
        bool is_scaled = index->op == IR_MUL && ir_is_constant(index->args[1]);
        if (is_sum && !dependences[index->args[0]->id])
            index = index->args[1];
        else if (index->op == IR_CONVERT || is_scaled ||
                 (is_sum && !dependences[index->args[1]->id]))
            index = index->args[0];
        else
            break;
    }
    return 0;
}

typedef struct {
    const ir_inst *first_write;
    unsigned differing_axes; // Of the scatter: its writes have different subscripts there.
    bool is_by_position, is_partly_by_position, is_folded, is_written_by_data, has_atomics;
} scatter_use;

static void note_access(scatter_use *use, int rank, const unsigned *dependences,
                        const ir_inst *access) {
    ir_inst *const *indices = access->args;
    ps_axes own_rank = ((1U << rank) - 1) * (ps_only_axis(-1) | ps_only_axis(0));
    int by_position = 0;
    unsigned all = 0;
    for (int axis = 0; axis < rank; axis++) {
        by_position += (dependences[indices[axis]->id] & own_rank) != 0;
        all |= dependences[indices[axis]->id];
    }
    bool is_by_data = all & IR_ON_DATA;
    use->is_by_position |= by_position == rank && !is_by_data;
    use->is_partly_by_position |= by_position && !is_by_data;
    use->is_folded |= all & IR_ON_FOLD && access->op == IR_ATOMIC_SCATTER;
    if (access->op == IR_GATHER)
        return;
    use->is_written_by_data |= is_by_data;
    use->has_atomics |= access->op == IR_ATOMIC_SCATTER;
    use->first_write = use->first_write ? use->first_write : access;
    for (int axis = 0; axis < rank; axis++) {
        int budget = MAX_COMPARED;
        if (!are_equal(indices[axis], use->first_write->args[axis], &budget))
            use->differing_axes |= 1U << axis;
    }
}

// Updates are made by the wrong number of instances where an axis has no position, or where several
// positions share an element, as in `s[x / 250] += g[x]`.
static void describe(ps_param *param, const scatter_use *use, const unsigned *dependences) {
    bool has_its_shape =
        use->has_atomics ? use->is_by_position && !use->is_folded : use->is_partly_by_position;
    param->gives_domain = has_its_shape && !use->is_written_by_data;
    for (int axis = 0; use->first_write && axis < param->array_rank; axis++)
        if (!(use->differing_axes >> axis & 1))
            param->own_axes |= axes_kept_by(dependences, use->first_write->args[axis]);
}

void ir_describe_scatters(ir_draft *draft, const ir_function *function) {
    ps_arena *arena = draft->arena;
    const ir_kernel *kernel = draft->kernel;
    ps_param *params = draft->params;
    const unsigned *dependences = ir_find_dependences(arena, function);
    scatter_use *uses = PS_NEW_ARRAY(arena, scatter_use, kernel->signature.param_count);
    IR_FOR_EACH (inst, function) {
        if (!ir_is_subscripted(inst) || inst->memory->space != IR_FIELD)
            continue;
        int param = inst->memory->param;
        if (params[param].role == PS_ROLE_SCATTER)
            note_access(&uses[param], params[param].array_rank, dependences, inst);
    }
    for (int i = 0; i < kernel->signature.param_count; i++)
        describe(&params[i], &uses[i], dependences);
}
