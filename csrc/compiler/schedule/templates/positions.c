// Finds and moves a work-item's position on the loop axes.
#include "compiler/schedule/templates/templates.h"

static const char *axis_name(int axis) {
    return axis == 0 ? "i" : axis == 1 ? "j" : "k";
}

// Some drivers cut get_global_id() to 32 bits.
ir_inst *ps_work_item(ps_writer *w) {
    if (w->strategy->group_size == 1)
        return GROUP_NUMBER;
    LET(item, ADD(MUL(GROUP_NUMBER, GROUP_SIZE), GROUP_MEMBER));
    return item;
}

ir_inst *ps_begin_tasks(ps_writer *w) {
    LET(start, MUL(ps_work_item(w), PARAM(BATCH)));
    LET(stop, MIN(ADD(start, PARAM(BATCH)), PARAM(TASKS)));
    return ps_begin_for(w, "task", start, stop, VALUE(1));
}

int ps_step_size(const ps_writer *w, int axis) {
    return axis == w->inner ? w->strategy->width : axis == w->inner - 1 ? w->strategy->height : 1;
}

static void locate(ps_writer *w, ps_coordinates *at, int first, int end, ir_inst *number,
                   bool counts_steps) {
    for (int axis = end - 1; axis >= first; axis--) {
        int size = counts_steps ? ps_step_size(w, axis) : 1;
        ir_inst *steps = DIV_UP(COUNT(axis), size);
        ir_inst *outer = axis > first ? DIV(number, steps) : INDEX(0);
        at->on[axis] = INDEX(MUL(SUB(number, MUL(outer, steps)), size));
        number = outer;
    }
    for (int axis = first; axis < end; axis++)
        ps_named(at->on[axis], axis_name(axis));
}

void ps_locate_step(ps_writer *w, ps_coordinates *at, int first, int end, ir_inst *step) {
    locate(w, at, first, end, step, true);
}

void ps_locate_position(ps_writer *w, ps_coordinates *at, int first, int end, ir_inst *number) {
    locate(w, at, first, end, number, false);
}

void ps_make_movable(ps_writer *w, ps_coordinates *at, int first) {
    for (int axis = first; axis < w->rank; axis++) {
        if (at->on[axis]->name == axis_name(axis))
            at->on[axis]->name = NULL;
        at->on[axis] = ps_start_variable(w, axis_name(axis), at->on[axis]);
    }
}

void ps_step_on(ps_writer *w, const ps_coordinates *at, int first) {
    ir_inst *carries = TRUTH(true);
    for (int axis = w->rank - 1; axis >= first; axis--) {
        INCREASE(at->on[axis], SELECT(carries, ps_step_size(w, axis), 0));
        if (axis == first)
            break;
        carries = ps_named(LE(COUNT(axis), at->on[axis]), "carries");
        SET(at->on[axis], SELECT(carries, 0, at->on[axis]));
    }
}

ps_coordinates ps_moved_to(ps_coordinates at, int axis, ir_inst *coordinate) {
    at.on[axis] = coordinate;
    return at;
}

ir_inst *ps_count_active(ps_writer *w, const ps_coordinates *at) {
    int width = w->strategy->width;
    LET(active, width > 1 ? INT(MIN(SUB(COUNT(w->inner), at->on[w->inner]), width)) : VALUE(1));
    return active;
}
