// Finds spelt-out updates, by following each load forward to the stores that use it.
#include "compiler/passes/subscripts/updates.h"

#include "compiler/passes/passes.h"
#include "compiler/passes/subscripts/addresses.h"

// Instructions after a load, which keeps the search linear.
enum { REACH = 2048 };

typedef struct {
    ir_rewriter rewriter;
    ps_arena *arena;
    ir_kernel *kernel;
    ps_param *params;
    // All by id.
    const unsigned *dependences;
    bool *is_guard;   // Of a condition: a fault is reported unless it holds.
    bool *is_judged;  // Of a store.
    bool *is_dropped; // Of a load: its accumulation starts from zero, and is then added.
    // From the first of two rounds, in which any store to another element counts as an update.
    const ir_update *const *likely_updates;
    const ir_update **updates;
    bool has_updates;
    PS_LIST(ir_race) races;
} finder;

// The search from one load.
typedef struct {
    const ir_inst *load;
    unsigned char *roles;  // By id, from the load's on.
    const ir_inst *update; // The first store or atomic that updates the element.
    const ir_inst *racing; // The first store that does so in no atomic's form.
    int store_count;
    bool is_fresh_at_race, is_idempotent, is_cut_short;
    // What else the old value decides: any effect, a store's address, or whether a value is stored.
    bool is_used, gives_address, selects_values;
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

static ir_update start_update(const search *from, const ir_inst *store) {
    return (ir_update){.store = store, .roles = from->roles, .first_id = from->load->id};
}

static void keep_update(finder *self, ir_update update) {
    ir_update *kept = PS_NEW(self->arena, ir_update);
    *kept = update;
    self->updates[update.store->id] = kept;
    self->has_updates = true;
}

static void judge_store(finder *self, search *from, const ir_inst *store, path way) {
    ir_update update = start_update(from, store);
    int role = ir_role_in(&update, ir_scattered_value(store));
    bool matches = ir_match_update(&update), is_fresh = !way.is_stale && !way.is_in_loop;
    from->store_count += role != 0;
    if (self->is_judged[store->id] || !(matches || role > IR_OLD))
        return;
    self->is_judged[store->id] = true;
    from->update = from->update ? from->update : store;
    from->is_idempotent = update.is_idempotent;
    from->is_used |= way.is_conditional && role;
    if (matches && is_fresh) {
        keep_update(self, update);
    } else if (!from->racing) {
        from->racing = store;
        from->is_fresh_at_race = is_fresh;
    }
}

static bool is_scatter(const ir_inst *inst) {
    return inst->op == IR_SCATTER || inst->op == IR_ATOMIC_SCATTER;
}

// A flag that is set to a constant is the same whichever instance sets it.
static void note_effect(search *from, const ir_inst *inst, bool is_conditional) {
    bool is_write = is_scatter(inst) || inst->op == IR_STORE;
    if (is_write || inst->op == IR_PUSH)
        from->is_used |= role_by_use(from, inst) != 0;
    if (is_conditional && (is_write || inst->op == IR_PUSH || inst->op == IR_SET)) {
        from->is_used = true;
        from->selects_values |= !is_scatter(inst) || !ir_is_constant(ir_scattered_value(inst));
    }
    from->is_used |= is_conditional && inst->op == IR_EXIT;
    for (int axis = 0; is_scatter(inst) && axis < inst->memory->rank; axis++)
        from->gives_address |= is_from_old(from, inst->args[axis]);
}

// Another element's update may turn out to be this one's, in which case both count, as with `+=`.
static bool makes_stale(const finder *self, const search *from, const ir_inst *write,
                        bool is_same) {
    if (is_same || write->memory != from->load->memory)
        return is_same;
    bool is_update =
        write->op == IR_ATOMIC_SCATTER || !self->likely_updates || self->likely_updates[write->id];
    return !is_update && !ir_are_apart(from->load, write);
}

static void visit(finder *self, search *from, const ir_inst *inst, path *way) {
    bool is_same = ir_is_subscripted(inst) && ir_is_same_element(from->load, inst);
    unsigned char role = role_by_use(from, inst);
    if (is_same && inst->op == IR_SCATTER)
        judge_store(self, from, inst, *way);
    else
        note_effect(from, inst, way->is_conditional);
    if (is_same && inst->op == IR_ATOMIC_SCATTER && inst->detail.kind == IR_ATOMIC_ADD &&
        !from->update) {
        from->update = inst;
        from->racing = role ? inst : NULL;
    }
    if (is_same && inst->op == IR_GATHER && !way->is_stale && !way->is_in_loop)
        role = IR_OLD;
    unsigned char *holder = role_of(from, inst->op == IR_SET ? inst->link : inst);
    if (role && holder)
        *holder = role;
    way->is_stale |=
        inst->op == IR_BARRIER || (is_scatter(inst) && makes_stale(self, from, inst, is_same));
}

// Returns whether the load is stale at the end.
static bool follow(finder *self, search *from, const ir_inst *first, path way) {
    for (const ir_inst *inst = first; inst; inst = inst->next) {
        // The variables that merge paths, and their SETs, have later ids than their neighbours.
        if (!role_of(from, inst) && inst->op != IR_VAR && inst->op != IR_SET)
            return from->is_cut_short = true;
        ps_charge_steps(self->arena, 1);
        if (!ir_is_construct(inst)) {
            visit(self, from, inst, &way);
            continue;
        }
        path inner = {way.is_stale, way.is_in_loop || ir_is_loop(inst),
                      way.is_conditional || role_by_use(from, inst)};
        way.is_stale = follow(self, from, inst->body->first, inner);
        way.is_stale |= inst->otherwise && follow(self, from, inst->otherwise->first, inner);
    }
    return way.is_stale;
}

static ps_param *param_of(const finder *self, const ir_memory *memory) {
    return memory->space == IR_FIELD ? &self->params[memory->param] : NULL;
}

static void note_race(finder *self, const search *from) {
    const ir_inst *store = from->racing ? from->racing : from->update;
    unsigned conditions = 0;
    for (const ir_inst *outer = ir_enclosing(store); outer; outer = ir_enclosing(outer)) {
        const ir_inst *decider = outer->op == IR_IF ? outer->args[0] : outer;
        if (!self->is_guard[decider->id] && !is_from_old(from, decider))
            conditions |= self->dependences[decider->id];
    }
    unsigned all = conditions | ir_address_dependences(self->dependences, store);
    const unsigned alike = IR_ON_VARIABLE;
    unsigned subscripted = 0;
    for (int axis = 0; axis < store->memory->rank; axis++)
        subscripted |= (unsigned)!!(self->dependences[store->args[axis]->id] & ~alike) << axis;
    const char *cause = ps_format(
        self->arena,
        from->racing ? "several instances update one element of '%s', in an order that would "
                       "decide the result; update it once, by +=, |=, atomic_min or the like, with "
                       "a value that does not depend on it, or use a reduction"
                     : "several instances update one element of '%s' and use its old value, which "
                       "may have changed by then; use what atomic_add or atomic_max returns",
        param_of(self, store->memory)->name);
    const char *label = ps_format(self->arena, "in %s", self->kernel->signature.name);
    PS_APPEND(self->arena, self->races,
              (ir_race){ps_diagnose(self->arena, store->where, label, cause)->text,
                        store->memory->field, all & IR_ON_PATH ? PS_EVERY_AXIS : all,
                        conditions & ~alike ? 0 : subscripted});
}

// A group's instances keep to their own elements of a shared array, if positions subscript it.
static bool may_be_contended(const finder *self, const ir_inst *load) {
    if (load->memory->space == IR_SHARED) {
        unsigned dependences = ir_address_dependences(self->dependences, load);
        return dependences & IR_ON_DATA || !(dependences & IR_ON_POSITIONS);
    }
    const ps_param *param = param_of(self, load->memory);
    return param && param->role == PS_ROLE_SCATTER &&
           !(ir_fit_of(self->kernel, load->memory) & (IR_FIT_UNCONTENDED | IR_FIT_EMPTY));
}

// A program may well look at an element before an atomic of its own, to see if that is needed.
static bool is_race(const search *from) {
    if (from->racing || !from->update)
        return from->racing;
    if (from->update->op == IR_ATOMIC_SCATTER)
        return from->gives_address;
    return from->is_idempotent ? from->selects_values : from->is_used;
}

static void try_as_accumulation(finder *self, search *from) {
    ir_update update = start_update(from, from->racing);
    if (!from->is_fresh_at_race || from->store_count > 1 || from->is_used || from->is_cut_short ||
        !ir_is_accumulation(&update, from->load))
        return;
    keep_update(
        self,
        (ir_update){.store = from->racing, .kind = IR_ATOMIC_ADD, .first_id = from->racing->id});
    self->is_dropped[from->load->id] = true;
    from->racing = NULL;
}

static void search_from(finder *self, const ir_inst *load, unsigned char **spare_roles) {
    search from = {.load = load,
                   .roles = *spare_roles ? *spare_roles : ps_allocate(self->arena, REACH, 1)};
    for (int i = 0; i < REACH; i++)
        from.roles[i] = i ? 0 : IR_OLD;
    follow(self, &from, load->next, (path){0});
    *spare_roles = from.update ? NULL : from.roles;
    if (from.racing)
        try_as_accumulation(self, &from);
    if (is_race(&from) && load->memory->space == IR_FIELD && self->likely_updates)
        note_race(self, &from);
}

static void search_all(finder *self, const ir_function *function) {
    self->is_judged = PS_NEW_ARRAY(self->arena, bool, function->id_count);
    self->is_dropped = PS_NEW_ARRAY(self->arena, bool, function->id_count);
    self->likely_updates = self->updates;
    self->updates = PS_NEW_ARRAY(self->arena, const ir_update *, function->id_count);
    self->has_updates = false;
    unsigned char *spare_roles = NULL;
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_GATHER && may_be_contended(self, inst))
            search_from(self, inst, &spare_roles);
}

static void note_guard(finder *self, const ir_inst *inst) {
    if (inst->op == IR_FAULT && inst->args[0]->op == IR_NOT)
        self->is_guard[inst->args[0]->args[0]->id] = true;
    else if (inst->op == IR_IN_RANGE)
        self->is_guard[inst->id] = true;
    else if (inst->op == IR_AND)
        self->is_guard[inst->id] =
            self->is_guard[inst->args[0]->id] && self->is_guard[inst->args[1]->id];
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    finder *self = (finder *)rewriter;
    if (self->is_dropped[old->id])
        return ir_integer(&rewriter->builder, old->type, 0);
    if (!self->updates[old->id])
        return ir_copy(rewriter, old);
    ps_param *param = param_of(self, old->memory);
    if (param)
        param->has_spelt_updates = true;
    ir_emit_update(rewriter, self->updates[old->id]);
    return NULL;
}

const ir_function *ir_make_updates_atomic(ir_draft *draft, const ir_function *function) {
    ps_arena *arena = draft->arena;
    ir_kernel *kernel = draft->kernel;
    finder self = {.arena = arena,
                   .kernel = kernel,
                   .params = draft->params,
                   .dependences = ir_find_dependences(arena, function),
                   .is_guard = PS_NEW_ARRAY(arena, bool, function->id_count)};
    IR_FOR_EACH (inst, function)
        note_guard(&self, inst);
    search_all(&self, function);
    search_all(&self, function);
    kernel->races = self.races.items;
    kernel->race_count = self.races.count;
    if (!self.has_updates)
        return function;
    return ir_simplify(arena, ir_rewrite(&self.rewriter, arena, function, true, rewrite));
}
