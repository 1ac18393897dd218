// What the files of this folder share.
#ifndef PS_COMPILER_PASSES_RECOMPUTE_STATE_H
#define PS_COMPILER_PASSES_RECOMPUTE_STATE_H

#include "compiler/ir/accesses.h"
#include "compiler/ir/draft.h"
#include "compiler/passes/recompute/recompute.h"

// An int, and what is known of it.
typedef struct {
    ir_inst *value;
    int axis, shift; // It is the launch's position on this axis plus this, unless that is IR_NONE.
    int within;      // A bound that it is below, while not below 0; or IR_NONE.
} ir_coordinate;

// The `within` of a vector's component, which has no bound at run time.
enum { IR_WITHIN_VECTOR = IR_MAX_BOUNDS };

typedef struct {
    ir_coordinate on[IR_MAX_AXES];
} ir_point;

typedef struct {
    const ir_part *shape;
    const ir_kernel *kernel;
    const ir_function *element; // With its short loops written out.
    ir_origin *origins;         // Among all the members.
    int *links;                 // By field: its number among those of all the members.
    const ir_memory **memories; // By id: what it is in the new kernel, once that has it.
    unsigned spread_axes;       // Along these, it or a producer of it reads neighbours.
    int first_site;
    struct ir_evaluation *evaluations;
} ir_part_body;

// Where a link's field has gone.
typedef struct {
    ir_part_body *part;
    int field;
} ir_part_field;

typedef struct {
    ir_rewriter rewriter;
    ir_draft draft;
    const ir_recomputation *plan;
    const ir_supply *supplies;
    ir_part_body *parts;
    ir_part_field *fields; // By link.
    PS_LIST(ir_origin) origins;
    int first_bound_field;
    struct ir_evaluation *current;
} ir_recomputer;

// NULL if its accesses are left alone.
static inline const ir_supply *ir_supply_of(const ir_recomputer *self, const ir_part_body *part,
                                            const ir_memory *memory) {
    const ir_supply *supply =
        memory && memory->space == IR_FIELD ? &self->supplies[part->links[memory->field]] : NULL;
    return supply && supply->kind != IR_SUPPLY_OWN ? supply : NULL;
}

// kernel.c. A part's memory in the new kernel, which gains a parameter for it if need be.
const ir_memory *ir_adopt_memory(ir_recomputer *self, ir_part_body *part, const ir_memory *old);

// reads.c
const ir_function *ir_inline_producers(ir_recomputer *self);

// coordinates.c
ir_inst *ir_bound_value(ir_recomputer *self, int bound); // A long.
ir_point ir_launch_position(ir_recomputer *self);
ir_coordinate ir_component(ir_recomputer *self, ir_inst *index, int width);
ir_coordinate ir_moved(ir_recomputer *self, ir_coordinate at, int scale, int shift);
// These two give NULL where that is certain. A `bound` of IR_NONE is 0 for the first.
ir_inst *ir_is_at_least(ir_recomputer *self, ir_coordinate at, int bound);
ir_inst *ir_is_below(ir_recomputer *self, ir_coordinate at, int bound);
ir_coordinate ir_clamped(ir_recomputer *self, ir_coordinate at, int extent);
// The reader's point, in the array that supplies it.
ir_point ir_supplied_point(ir_recomputer *self, const ir_supply *supply, const ir_point *at);

#endif
