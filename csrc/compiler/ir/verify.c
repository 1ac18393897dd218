// The verifier. It takes nothing from an arena, so that budgets are the same with it and without.
#include "compiler/ir/verify.h"

#include <stdio.h>
#include <stdlib.h>

#include "compiler/ir/print.h"

typedef struct {
    const ir_inst *inst; // The one with this id, once it has been seen.
    bool is_in_scope;
} entry;

typedef struct {
    const ir_function *function;
    entry *entries;         // By id.
    const ir_inst **arrays; // By memory id: the latest declaration.
    const ir_inst *current;
} verifier;

static bool is_on;

static bool has_own_id(verifier *self, const ir_inst *inst) {
    if (inst->id < 0 || inst->id >= self->function->id_count)
        return false;
    const ir_inst **known = &self->entries[inst->id].inst;
    *known = *known ? *known : inst;
    return *known == inst;
}

static bool is_in_scope(verifier *self, const ir_inst *inst) {
    return inst && has_own_id(self, inst) &&
           (inst->op == IR_CONST || self->entries[inst->id].is_in_scope);
}

static bool has_its_operands(const ir_inst *inst) {
#define X(name, operands, flags) operands,
    static const int counts[] = {IR_OPS(X)};
#undef X
    int count = inst->arg_count;
    switch (inst->op) {
    case IR_MATH:
        return count == 1 || count == 2;
    case IR_OFFSET:
    case IR_GATHER:
        return count == inst->memory->rank;
    case IR_SCATTER:
        return count == inst->memory->rank + 1;
    case IR_ATOMIC_SCATTER:
        return count == inst->memory->rank + 1 + (inst->detail.kind == IR_ATOMIC_CAS);
    case IR_LOAD:
        return count == 1 || count == 3;
    case IR_STORE:
        return count == 2 || count == 4;
    case IR_ATOMIC:
        return count == 2 + (inst->detail.kind == IR_ATOMIC_CAS);
    default:
        return counts[inst->op] == IR_ANY_COUNT || count == counts[inst->op];
    }
}

static bool are_of_type(const ir_inst *inst, int first, ps_scalar type) {
    for (int i = first; i < inst->arg_count; i++)
        if (inst->args[i]->type != type)
            return false;
    return true;
}

static bool are_integers(const ir_inst *inst, int first, int end) {
    for (int i = first; i < end; i++)
        if (!ps_is_integer(inst->args[i]->type))
            return false;
    return true;
}

static bool has_access_types(const ir_inst *access) {
    ps_scalar type = access->memory->type;
    int first_value = ir_is_subscripted(access) ? access->memory->rank : 1;
    if (!are_integers(access, 0, first_value))
        return false;
    if (ir_op_has(access->op, IR_VOID))
        return access->args[first_value]->type == type;
    return access->type == type &&
           (access->op == IR_LOAD || are_of_type(access, first_value, type));
}

static bool has_its_types(const ir_inst *inst) {
    ir_inst *const *args = inst->args;
    if (inst->op >= IR_EQ && inst->op <= IR_LE)
        return inst->type == PS_BOOL && args[0]->type == args[1]->type;
    if (inst->op <= IR_SHR || inst->op == IR_MATH || inst->op == IR_COUNTER)
        return are_of_type(inst, 0, inst->type);
    if (ir_is_access(inst) || ir_is_subscripted(inst))
        return has_access_types(inst);
    switch (inst->op) {
    case IR_SELECT:
        return args[0]->type == PS_BOOL && are_of_type(inst, 1, inst->type);
    case IR_CONVERT:
        return inst->type != PS_BOOL;
    case IR_BITCAST:
        return ps_scalar_bytes(inst->type) == ps_scalar_bytes(args[0]->type);
    case IR_OFFSET:
        return are_integers(inst, 0, inst->arg_count);
    case IR_CLAMP:
    case IR_IN_RANGE:
        return args[0]->type == PS_I64 && args[1]->type == PS_I64 && are_of_type(inst, 2, PS_BOOL);
    case IR_FAULT:
    case IR_IF:
        return args[0]->type == PS_BOOL && are_integers(inst, 1, inst->arg_count);
    case IR_GET:
        return inst->type == inst->link->type;
    case IR_SET:
        return args[0]->type == inst->link->type;
    case IR_FOR:
        return are_integers(inst, 0, 3) && args[2]->type == args[0]->type &&
               (args[1]->type == args[0]->type || args[1]->type == PS_I64);
    default:
        return true;
    }
}

static const char *check_link(verifier *self, const ir_inst *inst) {
    const ir_inst *link = inst->link;
    switch (inst->op) {
    case IR_VAR:
        return !link || (ir_is_construct(link) && link->parent == inst->parent)
                   ? NULL
                   : "a merge variable must stand beside its construct";
    case IR_GET:
    case IR_SET:
        return is_in_scope(self, link) && link->op == IR_VAR ? NULL
                                                             : "no such variable is in scope";
    case IR_COUNTER:
        return link && link->op == IR_FOR && ir_counter(link) == inst &&
                       inst->args[0] == link->args[0] && inst->args[1] == link->args[2]
                   ? NULL
                   : "a COUNTER must be first in its FOR, and have the same start and step";
    case IR_EXIT:
        return link && link->op == IR_BLOCK && ir_lies_in(inst, link) && !inst->next
                   ? NULL
                   : "an EXIT must be last in its block, and leave a BLOCK that holds it";
    default:
        return NULL;
    }
}

static const char *check_memory(verifier *self, const ir_inst *inst) {
    const ir_memory *memory = inst->memory;
    bool is_access = ir_is_access(inst) || ir_is_subscripted(inst);
    if (!memory)
        return is_access || inst->op == IR_ARRAY || inst->op == IR_OFFSET ||
                       inst->op == IR_EXTENT || inst->op == IR_CONSTANT
                   ? "it has no memory"
                   : NULL;
    if (inst->op == IR_ARRAY)
        self->arrays[memory->id] = inst;
    else if (is_access && memory->space == IR_PRIVATE &&
             !is_in_scope(self, self->arrays[memory->id]))
        return "no such array is in scope";
    return NULL;
}

static const char *check_arms(const ir_inst *inst) {
    if ((inst->op == IR_IF || inst->op == IR_BLOCK || ir_is_loop(inst)) && !inst->body)
        return "a construct must have a body";
    if ((inst->op == IR_IF) != (inst->otherwise != NULL))
        return "an IF, and nothing else, has two arms";
    if (inst->op == IR_FOR && (!ir_counter(inst) || ir_counter(inst)->op != IR_COUNTER))
        return "a FOR must start with its COUNTER";
    return NULL;
}

static const char *check_instruction(verifier *self, const ir_inst *inst) {
    if (inst->op == IR_CONST || !has_own_id(self, inst))
        return "an instruction must have an id of its own, and be no constant";
    const char *problem = check_memory(self, inst);
    if (problem || !has_its_operands(inst))
        return problem ? problem : "it has the wrong number of operands";
    for (int i = 0; i < inst->arg_count; i++) {
        if (!is_in_scope(self, inst->args[i]))
            return "an operand is not in scope";
        if (ir_op_has(inst->args[i]->op, IR_VOID) || inst->args[i]->op == IR_VAR)
            return "an operand is not a value";
    }
    problem = check_link(self, inst);
    if (problem || !has_its_types(inst))
        return problem ? problem : "its types do not agree";
    return check_arms(inst);
}

static const char *check_block(verifier *self, const ir_block *block, const ir_inst *owner) {
    const ir_inst *previous = NULL;
    for (const ir_inst *inst = block->first; inst; previous = inst, inst = inst->next) {
        self->current = inst;
        if (inst->parent != block || inst->previous != previous)
            return "its block's list is broken";
        const char *problem = check_instruction(self, inst);
        if (!problem && inst->body)
            problem = check_block(self, inst->body, inst);
        if (!problem && inst->otherwise)
            problem = check_block(self, inst->otherwise, inst);
        if (problem)
            return problem;
        self->entries[inst->id].is_in_scope = true;
    }
    for (const ir_inst *inst = block->first; inst; inst = inst->next)
        self->entries[inst->id].is_in_scope = false;
    return block->last == previous && block->owner == owner ? NULL : "its block's list is broken";
}

const char *ir_verify(const ir_function *function, const ir_inst **culprit) {
    verifier self = {.function = function,
                     .entries = calloc((size_t)function->id_count + 1, sizeof(entry)),
                     .arrays = calloc((size_t)ir_count_memories(function) + 1, sizeof(ir_inst *))};
    const char *problem =
        self.entries && self.arrays ? check_block(&self, function->body, NULL) : NULL;
    free(self.entries);
    free(self.arrays);
    *culprit = self.current;
    return problem;
}

const ir_function *ir_checked(ps_arena *arena, const char *pass, const ir_function *function) {
    const ir_inst *culprit = NULL;
    const char *problem = is_on ? ir_verify(function, &culprit) : NULL;
    if (!problem)
        return function;
    int place = 1;
    for (const ir_inst *inst = function->body->first; inst && inst != culprit;
         inst = ir_following(inst))
        place++;
    (void)fprintf(stderr, "bad IR after %s, at instruction %d: %s\n", pass, place, problem);
    ps_text text = {.arena = arena};
    ir_print(&text, function);
    (void)fputs(ps_text_string(&text), stderr);
    abort();
}

void ir_start_verifying(void) {
    is_on = true;
}
