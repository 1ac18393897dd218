// Folds that are joined with the maps that use their results. A team on a GPU, or else one
// work-item, takes each of the TASKS rows through all its sweeps. Rows that are shorter than a
// CPU's vector go side by side in its lanes.
#include "compiler/schedule/sweeps.h"
#include "compiler/schedule/templates/folds/fold_rows.h"

typedef struct {
    ps_sweeps sweeps;
    ir_inst **operands; // They start with the totals so far.
    int total_count;
    ps_coordinates at; // Of the row's first element.
    ir_inst *active;   // The lanes that have a row. They are never none.
} row;

static void enter(ps_writer *w, const row *self, ps_scheduler *part) {
    part->operands = self->operands;
    w->scheduler = part;
    w->strategy = &part->strategy;
}

// In SIMD form too, so that math functions round as they do in a map of all the rows.
static ps_tuple run_once(ps_writer *w, const row *self, ps_scheduler *part) {
    enter(w, self, part);
    return w->strategy->is_simd ? ps_run_step(w, &self->at, self->active)
                                : ps_run_element(w, &self->at);
}

static void start_sweep(ps_writer *w, const row *self, const ps_sweep *sweep) {
    ps_tuple values = sweep->start ? run_once(w, self, sweep->start) : (ps_tuple){0};
    for (int i = 0; i < values.count; i++)
        self->operands[sweep->operands.items[i]] = VALUE(values.items[i]);
    enter(w, self, sweep->steps);
}

static void add_totals(ps_writer *w, row *self, ps_tuple totals) {
    for (int i = 0; i < totals.count; i++)
        self->operands[self->total_count++] = VALUE(totals.items[i]);
}

static void move_to_start(ps_writer *w, ps_coordinates *at) {
    for (int axis = w->kept_rank; axis < w->rank; axis++)
        at->on[axis] = INDEX(0);
}

// Neighbouring members take neighbouring steps.
static void map_in_team(ps_writer *w, const ps_team *team) {
    ir_inst *steps = DIV_UP(COUNT(w->inner), w->strategy->width);
    for (int axis = w->kept_rank; axis < w->inner; axis++)
        steps = MUL(steps, COUNT(axis));
    VAR(step, INDEX(team->member));
    WHILE (LT(step, steps)) {
        ps_coordinates at = team->at;
        ps_locate_step(w, &at, w->kept_rank, w->rank, VALUE(step));
        IF (EQ(ps_count_active(w, &at), w->strategy->width)) {
            ps_run_step(w, &at, NULL);
        }
        ELSE {
            FOR (column, at.on[w->inner], COUNT(w->inner), 1) {
                DO_NOT_UNROLL();
                ps_coordinates single = ps_moved_to(at, w->inner, column);
                ps_run_element(w, &single);
            }
        }
        INCREASE(step, team->size);
    }
}

// A team that has no row goes along with the last, and touches nothing.
static void take_row_in_team(ps_writer *w, row *self) {
    const ps_sweeps *sweeps = &self->sweeps;
    ps_team team = ps_locate_team(w, true);
    ir_inst *has_row = LT(team.task, PARAM(TASKS));
    self->at = team.at;
    move_to_start(w, &self->at);
    for (int i = 0; i < sweeps->folds.count; i++) {
        start_sweep(w, self, &sweeps->folds.items[i]);
        add_totals(w, self, ps_fold_for_team(w, team));
    }
    if (sweeps->map.steps)
        IF (has_row) {
            start_sweep(w, self, &sweeps->map);
            map_in_team(w, &team);
        }
    if (!sweeps->row)
        return;
    // The row's results may take the place of what the map has read.
    ps_write(w, (ir_inst){.op = IR_BARRIER});
    IF (AND(has_row, EQ(team.member, 0)))
        run_once(w, self, sweeps->row);
}

static ps_tuple fold_along(ps_writer *w, const row *self) {
    ps_coordinates at = self->at;
    ps_make_movable(w, &at, w->kept_rank);
    return ps_fold_serially(w, &at, INT(PARAM(LENGTH)));
}

// Where it can, the last step goes back over some positions so as to be whole.
static void map_along(ps_writer *w, const row *self) {
    int width = w->strategy->width;
    bool goes_back = ps_has_roomy_rows(w) && ps_is_idempotent(w->scheduler);
    ps_coordinates at = self->at;
    ps_make_movable(w, &at, w->kept_rank);
    ir_inst *column = at.on[w->inner], *end = COUNT(w->inner);
    WHILE (LT(at.on[w->kept_rank], COUNT(w->kept_rank))) {
        WHILE (goes_back ? LT(column, end) : LE(ADD(column, width), end)) {
            ps_coordinates step =
                goes_back ? ps_moved_to(at, w->inner, MIN(column, SUB(end, width))) : at;
            ps_run_step(w, &step, NULL);
            INCREASE(column, width);
        }
        IF (AND(TRUTH(width > 1 && !goes_back), LT(column, end)))
            ps_inline(
                w, ps_body_of(w->scheduler, PS_BODY_STEP),
                (ps_arguments){.at = &at, .active = INT(SUB(end, column)), .is_partial = true});
        ps_step_on(w, &at, w->kept_rank);
    }
}

// It returns the totals, if the sweep is a fold.
static ps_tuple sweep_across(ps_writer *w, const row *self, bool folds) {
    int lanes = w->strategy->is_simd ? w->strategy->width : 0;
    ps_tuple total = ps_accumulator(w, "total", folds, lanes);
    FOR (column, 0, COUNT(w->kept_rank), 1) {
        DO_NOT_UNROLL();
        ps_coordinates at = ps_moved_to(self->at, w->kept_rank, column);
        ps_tuple next = ps_run_step(w, &at, self->active);
        if (folds)
            ps_accumulate(w, total, NE(column, 0), next);
    }
    return total;
}

static void take_row_alone(ps_writer *w, row *self, ir_inst *task) {
    const ps_sweeps *sweeps = &self->sweeps;
    bool goes_across = ps_goes_across(w->scheduler->key);
    ps_locate_step(w, &self->at, 0, w->kept_rank, task);
    move_to_start(w, &self->at);
    self->active = goes_across ? ps_count_active(w, &self->at) : VALUE(1);
    for (int i = 0; i < sweeps->folds.count; i++) {
        start_sweep(w, self, &sweeps->folds.items[i]);
        add_totals(w, self, goes_across ? sweep_across(w, self, true) : fold_along(w, self));
    }
    if (sweeps->map.steps) {
        start_sweep(w, self, &sweeps->map);
        if (goes_across)
            sweep_across(w, self, false);
        else
            map_along(w, self);
    }
    if (sweeps->row)
        run_once(w, self, sweeps->row);
}

void ps_write_joined_fold(ps_writer *w) {
    const ir_kernel *kernel = w->scheduler->kernel;
    bool saves = w->strategy->group_size == 1 && w->scheduler->key->flags & PS_KEY_SAVES_ROWS;
    row self = {.sweeps = ps_find_sweeps(w->scheduler, saves),
                .operands = PS_NEW_ARRAY(w->builder.arena, ir_inst *,
                                         kernel->accumulator_count + kernel->element->id_count)};
    ps_choose_sweep_strategies(&self.sweeps);
    if (w->strategy->kind == PS_TEMPLATE_FOLD_TEAM)
        take_row_in_team(w, &self);
    else
        FOR_EACH_TASK (task)
            take_row_alone(w, &self, task);
}
