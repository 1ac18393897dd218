// The parts of the folds along rows that a joined fold uses too, so that both group terms alike.
#ifndef PS_COMPILER_SCHEDULE_TEMPLATES_FOLD_ROWS_H
#define PS_COMPILER_SCHEDULE_TEMPLATES_FOLD_ROWS_H

#include "compiler/schedule/templates/templates.h"

// folds.c. Whether an element may run twice: not if a map that stores has been merged into it.
bool ps_may_repeat(const ps_writer *w);

// fold_team.c
typedef struct {
    ps_array exchange;
    ir_inst *size, *member; // Of the team.
    ir_inst *warp, *place;  // The members that the team has in a warp, and this one's number there.
    ir_inst *task, *fold, *segment, *first;
    ir_inst *end; // A member has something to fold exactly where its step is before this.
    ir_inst *takes_partials;
    ps_coordinates at;
} ps_team;

// It has no `exchange` yet.
ps_team ps_locate_team(ps_writer *w, bool has_whole_row);
// Every member gets the total. Every work-item of the group must reach this.
ps_tuple ps_fold_for_team(ps_writer *w, ps_team team);

// fold_serial.c
// Whether lanes go along rows that are sure to fill them.
bool ps_has_roomy_rows(const ps_writer *w);
// It moves `at` on by so many steps.
ps_tuple ps_fold_serially(ps_writer *w, const ps_coordinates *at, ir_inst *steps);

#endif
