// Reading and writing parts of variables. This is where every subscript gets its check.
#include "compiler/lower/lower.h"

// What a check counts for against the limit on operations, since it expands to several.
enum { CHECK_SIZE = 8 };

static int width_of(const ir_place *place) {
    return place->component_count ? place->component_count : place->type->width;
}

static int component_of(const ir_place *place, int i) {
    return place->component_count ? place->components[i] : i;
}

static const ir_subscript *new_subscript(ir_lowering *self, const ir_subscript *outer,
                                         ir_inst *value, ps_location where) {
    ir_subscript *subscript = PS_NEW(self->arena, ir_subscript);
    *subscript = (ir_subscript){outer, value, where};
    return subscript;
}

static ir_place swizzle(ir_lowering *self, ir_place base, const ps_expr *expr) {
    if (base.chooser && expr->type->width == 1)
        return base;
    if (base.chooser)
        base = ir_declare_with(self, base.type, NULL, ir_read(self, &base));
    ir_place place = base;
    place.type = expr->type;
    place.component_count = expr->type->width;
    for (int i = 0; i < place.component_count; i++)
        place.components[i] = (unsigned char)component_of(&base, expr->components[i]);
    return place;
}

static ir_place choose_component(ir_lowering *self, ir_place place, const ps_expr *expr,
                                 ir_inst *index) {
    if (place.chooser)
        place = ir_declare_with(self, place.type, NULL, ir_read(self, &place));
    int width = width_of(&place);
    for (int i = 0; i < width; i++)
        place.components[i] = (unsigned char)component_of(&place, i);
    place.component_count = width;
    place.chooser = new_subscript(self, NULL, index, expr->where);
    place.type = expr->type;
    return place;
}

static ir_place subscript(ir_lowering *self, ir_place place, const ps_expr *expr) {
    ir_value indices = ir_lower_value(self, expr->operands[1]);
    if (place.type->kind == PS_TYPE_NUMERIC)
        return choose_component(self, place, expr, indices.parts[0]);
    for (int i = indices.count - 1; i >= 0; i--)
        place.subscripts = new_subscript(self, place.subscripts, indices.parts[i], expr->where);
    place.depth += indices.count;
    place.type = expr->type;
    return place;
}

static ir_place member(ir_place place, const ps_expr *expr) {
    for (int i = 0; i < expr->number; i++)
        place.leaves += place.type->members[i].type->field_count;
    place.type = expr->type;
    return place;
}

ir_place ir_lower_place(ir_lowering *self, const ps_expr *expr) {
    if (expr->kind == PS_EXPR_VARIABLE)
        return expr->variable->role == PS_ROLE_GLOBAL ? ir_global_place(self, expr->variable)
                                                      : self->scope->places[expr->variable->index];
    if (expr->kind != PS_EXPR_MEMBER && expr->kind != PS_EXPR_SWIZZLE &&
        expr->kind != PS_EXPR_INDEX)
        return ir_declare_with(self, expr->type, NULL, ir_lower_value(self, expr));
    ir_enter(self, expr->where);
    ir_place place = ir_lower_place(self, expr->operands[0]);
    if (expr->kind == PS_EXPR_MEMBER)
        place = member(place, expr);
    else
        place = expr->kind == PS_EXPR_SWIZZLE ? swizzle(self, place, expr)
                                              : subscript(self, place, expr);
    ir_leave(self);
    return place;
}

void ir_fault_if(ir_lowering *self, ir_inst *condition, ir_site site, ir_inst *index,
                 ir_inst *extent) {
    ir_fault(&self->builder, condition, ir_add_site(&self->draft, site), index, extent);
}

// One subscript on its way to becoming an index.
typedef struct {
    ir_site site;
    const ir_memory *field; // NULL unless it is a field's.
    int axis;
    ir_inst *written, *index, *extent;
} axis_access;

static axis_access begin_access(ir_lowering *self, const ir_place *place,
                                const ir_subscript *subscript, int axis) {
    ir_builder *builder = &self->builder;
    const ir_memory *memory = subscript == place->chooser ? NULL : place->leaves->memory;
    int choices = subscript == place->chooser ? place->component_count
                  : memory                    ? 0
                                              : place->leaves->type->rows;
    axis_access access = {.site = {.where = subscript->where,
                                   .call = self->call,
                                   .name = place->name,
                                   .axis = memory && place->depth > 1 ? axis : -1},
                          .field = memory && memory->space == IR_FIELD ? memory : NULL,
                          .axis = axis,
                          .written = subscript->value,
                          .index = subscript->value,
                          .extent = memory ? ir_extent(builder, memory, axis)
                                           : ir_integer(builder, PS_I64, choices)};
    if (ps_is_float(access.written->type))
        access.index = ir_emit(builder, (ir_inst){.op = IR_SUBSCRIPT,
                                                  .type = PS_I64,
                                                  .memory = memory,
                                                  .detail.axis = (int16_t)axis,
                                                  IR_ARGS(access.written)});
    else if (access.written->type == PS_U64)
        access.index = ir_with_integer(builder, IR_MIN, access.written, INT64_MAX);
    access.index = ir_convert(builder, PS_I64, access.index);
    return access;
}

static bool is_plainly_inside(const axis_access *access) {
    return ir_is_constant(access->index) && ir_is_constant(access->extent) &&
           access->index->low >= 0 && access->index->low < access->extent->low;
}

static void report_fraction_unless(ir_lowering *self, axis_access access, ir_inst *is_usable) {
    ir_builder *builder = &self->builder;
    ir_inst *bits =
        ir_retype(builder, IR_BITCAST, PS_U32, ir_convert(builder, PS_F32, access.written));
    access.site.kind = IR_SITE_FRACTION;
    ir_fault_if(self, ir_unary(builder, IR_NOT, is_usable), access.site,
                ir_convert(builder, PS_I64, bits), access.extent);
}

// Every subscript of a read counts as an index until ir_mark_indices has seen it.
static ir_inst *emit_check(ir_lowering *self, ir_op op, axis_access access) {
    bool is_read = op == IR_CLAMP;
    ir_inst *args[] = {access.index, access.extent, ir_integer(&self->builder, PS_BOOL, 1)};
    access.site.kind = is_read ? IR_SITE_READ : IR_SITE_WRITE;
    ir_detail detail = {.axis = (int16_t)(access.field ? access.axis : 0),
                        .index = ir_add_site(&self->draft, access.site)};
    self->visits += CHECK_SIZE;
    return ir_emit(&self->builder, (ir_inst){.op = op,
                                             .type = is_read ? PS_I64 : PS_BOOL,
                                             .memory = access.field,
                                             .detail = detail,
                                             .args = args,
                                             .arg_count = is_read ? 3 : 2});
}

// Reports a bad subscript, and returns the condition that it is good.
static ir_inst *check_write(ir_lowering *self, axis_access access) {
    ir_inst *is_whole = NULL;
    if (ps_is_float(access.written->type)) {
        is_whole = ir_retype(&self->builder, IR_IS_WHOLE, PS_BOOL, access.written);
        report_fraction_unless(self, access, is_whole);
    }
    return ir_both(&self->builder, is_whole, emit_check(self, IR_IN_RANGE, access));
}

static ir_inst *clamp_read(ir_lowering *self, axis_access access) {
    if (ps_is_float(access.written->type) && self->kernel->checked)
        report_fraction_unless(self, access,
                               ir_binary(&self->builder, IR_EQ, access.written, access.written));
    return emit_check(self, IR_CLAMP, access);
}

// Gives an index for each subscript, and then one for the chooser. For a read they are clamped. For
// a write they are as they came, and *is_allowed becomes the condition to write under, or NULL.
static void find_indices(ir_lowering *self, const ir_place *place, ir_inst **indices,
                         ir_inst **is_allowed) {
    ir_builder *builder = &self->builder;
    const ir_subscript *in_order[PS_MAX_ELEMENT_RANK + 1] = {NULL};
    const ir_subscript *subscript = place->subscripts;
    for (int axis = place->depth - 1; axis >= 0; axis--, subscript = subscript->outer)
        in_order[axis] = subscript;
    in_order[place->depth] = place->chooser;
    for (int axis = 0; axis <= place->depth && in_order[axis]; axis++) {
        axis_access access = begin_access(self, place, in_order[axis], axis);
        indices[axis] = access.index;
        if (is_plainly_inside(&access))
            continue;
        if (is_allowed)
            *is_allowed = ir_both(builder, *is_allowed, check_write(self, access));
        else
            indices[axis] = clamp_read(self, access);
    }
}

// Scalars of `leaf` that the place covers.
static int scalars_in(const ir_place *place, const ir_leaf *leaf) {
    if (place->component_count)
        return place->component_count;
    if (leaf->memory)
        return (int)ir_memory_span(leaf->memory, place->depth);
    return place->depth ? leaf->type->width : ps_component_count(leaf->type);
}

static ir_element element_of(ir_lowering *self, const ir_place *place, const ir_leaf *leaf,
                             ir_inst *const *indices, int which) {
    ir_element element = ir_element_at(&self->builder, leaf->memory, indices, place->depth, which);
    element.is_here = leaf->is_positioned;
    return element;
}

// The rows of a matrix in registers that a subscript may name. Anything else has only row 0.
typedef struct {
    int first, last;
} row_range;

static row_range rows_named(const ir_place *place, const ir_leaf *leaf, ir_inst *const *indices) {
    const ir_inst *row = leaf->memory || !place->depth ? NULL : indices[0];
    if (!row)
        return (row_range){0, 0};
    if (ir_is_constant(row) && row->low >= 0 && row->low < leaf->type->rows)
        return (row_range){(int)row->low, (int)row->low};
    return (row_range){0, leaf->type->rows - 1};
}

static ir_inst *read_register(ir_builder *builder, const ir_place *place, const ir_leaf *leaf,
                              ir_inst *const *indices, int which) {
    row_range rows = rows_named(place, leaf, indices);
    ir_inst *value = NULL;
    for (int row = rows.first; row <= rows.last; row++) {
        ir_inst *holder = leaf->registers[row * leaf->type->width + which];
        ir_inst *held = ir_is_constant(holder) ? holder : ir_get(builder, holder);
        value = value ? ir_select(builder, ir_with_integer(builder, IR_EQ, indices[0], row), held,
                                  value)
                      : held;
    }
    return value;
}

static ir_inst *read_scalar(ir_lowering *self, const ir_place *place, const ir_leaf *leaf,
                            ir_inst *const *indices, int which) {
    ir_builder *builder = &self->builder;
    if (!leaf->memory)
        return read_register(builder, place, leaf, indices, which);
    ir_element element = element_of(self, place, leaf, indices, which);
    return ir_decode(builder, leaf->scalar, ir_gather(builder, &element));
}

ir_value ir_read(ir_lowering *self, const ir_place *place) {
    ir_inst *indices[PS_MAX_ELEMENT_RANK + 1] = {NULL};
    find_indices(self, place, indices, NULL);
    ir_value value = ir_new_value(
        self, place->component_count ? place->component_count : ir_scalar_count(self, place->type));
    int part = 0;
    for (const ir_leaf *leaf = place->leaves; part < value.count; leaf++)
        for (int i = 0; i < scalars_in(place, leaf); i++)
            value.parts[part++] = read_scalar(self, place, leaf, indices, component_of(place, i));
    if (!place->chooser)
        return value;
    for (int i = 1; i < value.count; i++) {
        ir_inst *is_chosen = ir_with_integer(&self->builder, IR_EQ, indices[place->depth], i);
        value.parts[0] = ir_select(&self->builder, is_chosen, value.parts[i], value.parts[0]);
    }
    value.count = 1;
    return value;
}

// Opens a branch for where `index` is `value`, if there is a choice. Else returns NULL.
static ir_inst *open_choice(ir_builder *builder, bool has_choice, ir_inst *index, int value) {
    return has_choice ? ir_open(builder, IR_IF, ir_with_integer(builder, IR_EQ, index, value))
                      : NULL;
}

static void close_if_open(ir_builder *builder, ir_inst *branch) {
    if (branch)
        ir_close(builder, branch);
}

typedef struct {
    const ir_place *place;
    ir_inst *indices[PS_MAX_ELEMENT_RANK + 1];
    ir_modifier *modify;
    void *state;
    int part; // The first of the next leaf.
} modification;

static void modify_row(ir_lowering *self, const modification *change, ir_leaf *leaf, int row) {
    const ir_place *place = change->place;
    for (int i = 0; i < scalars_in(place, leaf); i++) {
        ir_inst *choice =
            open_choice(&self->builder, place->chooser, change->indices[place->depth], i);
        int part = choice ? 0 : change->part + i, which = component_of(place, i);
        if (leaf->memory) {
            ir_element element = element_of(self, place, leaf, change->indices, which);
            change->modify(self, change->state, part, leaf, which, &element);
        } else {
            change->modify(self, change->state, part, leaf, row * leaf->type->width + which, NULL);
        }
        close_if_open(&self->builder, choice);
    }
}

void ir_modify(ir_lowering *self, const ir_place *place, ir_modifier *modify, void *state) {
    ir_builder *builder = &self->builder;
    modification change = {.place = place, .modify = modify, .state = state};
    ir_inst *is_allowed = NULL;
    find_indices(self, place, change.indices, &is_allowed);
    ir_inst *guard = is_allowed ? ir_open(builder, IR_IF, is_allowed) : NULL;
    for (ir_leaf *leaf = place->leaves; leaf < place->leaves + place->type->field_count; leaf++) {
        self->has_written_output_array |= leaf->is_positioned;
        row_range rows = rows_named(place, leaf, change.indices);
        for (int row = rows.first; row <= rows.last; row++) {
            ir_inst *choice = open_choice(builder, rows.first < rows.last, change.indices[0], row);
            modify_row(self, &change, leaf, row);
            close_if_open(builder, choice);
        }
        change.part += scalars_in(place, leaf);
    }
    close_if_open(builder, guard);
}

static void write_scalar(ir_lowering *self, void *state, int part, ir_leaf *leaf, int component,
                         const ir_element *element) {
    ir_builder *builder = &self->builder;
    ir_inst *value = ((const ir_value *)state)->parts[part];
    if (!value)
        return;
    if (element) {
        ir_scatter(builder, element, ir_encode(builder, leaf->scalar, value));
        return;
    }
    ir_set(builder, leaf->registers[component], value);
    leaf->assigned |= 1U << component;
}

void ir_write(ir_lowering *self, const ir_place *place, ir_value value) {
    ir_modify(self, place, write_scalar, &value);
}
