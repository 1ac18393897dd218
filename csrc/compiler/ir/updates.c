// Finds spelt-out updates, by following each load of shared memory forward to the stores that use
// it.
#include "compiler/ir/updates.h"

#include "compiler/ir/addresses.h"
#include "compiler/ir/fit.h"
#include "compiler/ir/passes.h"

// Instructions after a load, which keeps the search linear.
enum { REACH = 2048 };

typedef struct {
    ir_rewriter rewriter;
    ps_arena *arena;
    ir_kernel *kernel;
    ps_param *params;
    // All by id.
    const unsigned *dependences;
    bool *is_guard;  // Of a condition: a fault is reported unless it holds.
    bool *is_judged; // Of a store.
    const ir_update **updates;
    bool has_updates;
    PS_LIST(ir_race) races;
} finder;

// The search from one load.
typedef struct {
    const ir_inst *load;
    unsigned char *roles;  // By id, from the load's on.
    const ir_inst *update; // The first store that updates the element.
    const ir_inst *racing; // The first that does so in no atomic's form.
    bool escapes;          // The old value decides something else too.
} search;

// What holds on one path from the load.
typedef struct {
    bool is_stale; // The instance may have written the element since.
    bool is_in_loop;
    bool is_conditional; // On the old value.
} path;

static unsigned char *role_of(const search *from, const ir_inst *inst) {
    int at = inst->id - from->load->id;
    return at >= 0 && at < REACH ? &from->roles[at] : NULL;
}

static bool is_from_old(const search *from, const ir_inst *inst) {
    return role_of(from, inst) && *role_of(from, inst);
}

// The role that an instruction has through its operands, or 0.
static unsigned char role_by_use(const search *from, const ir_inst *inst) {
    bool uses_old = inst->op == IR_GET && is_from_old(from, inst->link);
    bool is_pure = ir_op_has(inst->op, IR_PURE);
    for (int i = 0; i < inst->arg_count; i++)
        if (is_from_old(from, inst->args[i])) {
            uses_old = true;
            is_pure &= *role_of(from, inst->args[i]) != IR_DEPENDS_ON_OLD;
        }
    if (!uses_old)
        return 0;
    return is_pure ? IR_FROM_OLD : IR_DEPENDS_ON_OLD;
}

static void judge_store(finder *self, search *from, const ir_inst *store, path way) {
    ir_update update = {.store = store, .roles = from->roles, .first_id = from->load->id};
    bool is_from_value = is_from_old(from, store->args[1]);
    bool matches = ir_match_update(&update);
    if (self->is_judged[store->id] || !(matches || is_from_value) ||
        ir_role_in(&update, store->args[1]) == IR_OLD)
        return;
    self->is_judged[store->id] = true;
    from->update = from->update ? from->update : store;
    from->escapes |= way.is_conditional && is_from_value;
    if (!matches || way.is_stale || way.is_in_loop) {
        from->racing = from->racing ? from->racing : store;
        return;
    }
    ir_update *kept = PS_NEW(self->arena, ir_update);
    *kept = update;
    self->updates[store->id] = kept;
    self->has_updates = true;
}

static bool is_effect(const ir_inst *inst) {
    return inst->op == IR_STORE || inst->op == IR_ATOMIC || inst->op == IR_PUSH ||
           inst->op == IR_SET;
}

static void visit(finder *self, search *from, const ir_inst *inst, path *way) {
    bool is_same =
        (inst->op == IR_LOAD || inst->op == IR_STORE) && ir_is_same_element(from->load, inst);
    unsigned char role = role_by_use(from, inst);
    if (is_same && inst->op == IR_STORE)
        judge_store(self, from, inst, *way);
    else if (is_effect(inst))
        from->escapes |= way->is_conditional || role;
    if (is_same && inst->op == IR_LOAD && !way->is_stale && !way->is_in_loop)
        role = IR_OLD;
    unsigned char *holder = role_of(from, inst->op == IR_SET ? inst->link : inst);
    if (role && holder)
        *holder = role;
    bool writes = (inst->op == IR_STORE || inst->op == IR_ATOMIC) &&
                  inst->memory == from->load->memory && !ir_are_apart(from->load, inst);
    way->is_stale |= writes || inst->op == IR_BARRIER;
}

// Returns whether the load is stale at the end.
static bool follow(finder *self, search *from, const ir_inst *first, path way) {
    for (const ir_inst *inst = first; inst; inst = inst->next) {
        // The variables that merge paths, and their SETs, have later ids than their neighbours.
        if (!role_of(from, inst) && inst->op != IR_VAR && inst->op != IR_SET)
            return true;
        ps_charge_steps(self->arena, 1);
        if (!ir_is_construct(inst)) {
            visit(self, from, inst, &way);
            continue;
        }
        path inner = {way.is_stale, way.is_in_loop || inst->op == IR_LOOP,
                      way.is_conditional || role_by_use(from, inst)};
        way.is_stale = follow(self, from, inst->body->first, inner);
        way.is_stale |= inst->otherwise && follow(self, from, inst->otherwise->first, inner);
    }
    return way.is_stale;
}

static ps_param *param_of(const finder *self, const ir_memory *memory) {
    return memory->space == IR_FIELD
               ? &self->params[self->kernel->signature.fields[memory->field].param]
               : NULL;
}

static void note_race(finder *self, const search *from) {
    const ir_inst *store = from->racing ? from->racing : from->update;
    unsigned conditions = 0;
    for (const ir_inst *outer = ir_enclosing(store); outer; outer = ir_enclosing(outer)) {
        const ir_inst *decider = outer->op == IR_IF ? outer->args[0] : outer;
        if (!self->is_guard[decider->id] && !is_from_old(from, decider))
            conditions |= self->dependences[decider->id];
    }
    unsigned all = conditions | self->dependences[store->args[0]->id];
    const char *cause = ps_format(
        self->arena,
        from->racing ? "several instances update one element of '%s', in an order that would "
                       "decide the result; use one of +=, *=, |=, min, max and so on, or a "
                       "reduction"
                     : "several instances update one element of '%s' and use its old value, which "
                       "may have changed by then; use what atomic_add or atomic_max returns",
        param_of(self, store->memory)->name);
    const char *label = ps_format(self->arena, "in %s", self->kernel->signature.name);
    PS_APPEND(self->arena, self->races,
              (ir_race){ps_diagnose(self->arena, store->where, label, cause)->text,
                        store->memory->field, all & IR_ON_PATH ? PS_EVERY_AXIS : all,
                        !(conditions & (IR_ON_POSITIONS | IR_ON_PATH))});
}

// A group's instances keep to their own elements of a shared array, if positions subscript it.
static bool may_be_contended(const finder *self, const ir_inst *load) {
    if (load->memory->space == IR_SHARED) {
        unsigned dependences = self->dependences[load->args[0]->id];
        return dependences & IR_ON_DATA || !(dependences & IR_ON_POSITIONS);
    }
    const ps_param *param = param_of(self, load->memory);
    return param && param->role == PS_ROLE_SCATTER &&
           !(ir_fit_of(self->kernel, (int)(param - self->params)) & IR_FIT_UNCONTENDED);
}

static void search_from(finder *self, const ir_inst *load, unsigned char **spare_roles) {
    search from = {.load = load,
                   .roles = *spare_roles ? *spare_roles : ps_allocate(self->arena, REACH, 1)};
    for (int i = 0; i < REACH; i++)
        from.roles[i] = i ? 0 : IR_OLD;
    follow(self, &from, load->next, (path){0});
    *spare_roles = from.update ? NULL : from.roles;
    if ((from.racing || (from.update && from.escapes)) && load->memory->space == IR_FIELD)
        note_race(self, &from);
}

static void note_guard(finder *self, const ir_inst *inst) {
    if (inst->op == IR_FAULT && inst->args[0]->op == IR_NOT)
        self->is_guard[inst->args[0]->args[0]->id] = true;
    else if (inst->op == IR_AND)
        self->is_guard[inst->id] =
            self->is_guard[inst->args[0]->id] && self->is_guard[inst->args[1]->id];
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    finder *self = (finder *)rewriter;
    if (!self->updates[old->id])
        return ir_copy(rewriter, old);
    ps_param *param = param_of(self, old->memory);
    if (param) {
        param->has_spelt_updates = true;
        param->updates_words |= ps_scalar_bytes(old->memory->type) < 4;
    }
    ir_emit_update(rewriter, self->updates[old->id]);
    return NULL;
}

const ir_function *ir_make_updates_atomic(ps_arena *arena, ir_kernel *kernel,
                                          const ir_function *function, ps_param *params) {
    finder self = {.arena = arena,
                   .kernel = kernel,
                   .params = params,
                   .dependences = ir_find_dependences(arena, function),
                   .is_guard = PS_NEW_ARRAY(arena, bool, function->id_count),
                   .is_judged = PS_NEW_ARRAY(arena, bool, function->id_count),
                   .updates = PS_NEW_ARRAY(arena, const ir_update *, function->id_count)};
    IR_FOR_EACH (inst, function)
        note_guard(&self, inst);
    unsigned char *spare_roles = NULL;
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_LOAD && may_be_contended(&self, inst))
            search_from(&self, inst, &spare_roles);
    kernel->races = self.races.items;
    kernel->race_count = self.races.count;
    if (!self.has_updates)
        return function;
    return ir_simplify(arena, ir_rewrite(&self.rewriter, arena, function, true, rewrite));
}
