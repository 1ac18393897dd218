// The functions through which a tuned map takes several positions in one step.
#include "compiler/opencl/generator.h"

void ps_emit_map_tile(ps_generator *self, const ir_function *element) {
    const ps_layout *layout = &self->layout;
    if (layout->lanes * layout->rows == 1)
        return;
    int axis = ps_lane_axis(self->key);
    ir_inst pitch = ps_dial_model(self, PS_DIAL_PITCH);
    element = ir_tile(self->arena, element, (ir_tile_side){axis - 1, layout->rows, NULL},
                      (ir_tile_side){axis, layout->lanes, layout->is_pitched ? &pitch : NULL});
    ps_emit_function(
        self, element,
        (ps_function_form){.head = "ps_lanes(PS_PARAMS, const ps_index *at, int active)",
                           .is_tile = true});
}

// Two vectors' worth, interleaved.
void ps_emit_vector_block(ps_generator *self, const ir_function *element) {
    if (!self->layout.pairs_vectors)
        return;
    int axis = ps_lane_axis(self->key), lanes = self->layout.lanes;
    ir_inst pitch = {.op = IR_CONST, .type = self->index_type, .detail.integer = lanes};
    element = ir_tile(self->arena, element, (ir_tile_side){axis - 1, 1, NULL},
                      (ir_tile_side){axis, 2, &pitch});
    // Masks need to know which branch each variable merges, which tiling forgets.
    element = ir_simplify(self->arena, element);
    ps_emit_function(
        self, ir_find_runs(self->arena, element, axis, lanes),
        (ps_function_form){.head = "ps_pair(PS_PARAMS, const ps_index *at, int active)",
                           .is_simd = true});
}
