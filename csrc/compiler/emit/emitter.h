// Prints scheduled IR as OpenCL C. An instruction that has `lanes` is a vector, and the lanes of a
// bool are ints of 0 or -1.
#ifndef PS_COMPILER_EMIT_EMITTER_H
#define PS_COMPILER_EMIT_EMITTER_H

#include "base/text.h"
#include "compiler/ir/builder.h"
#include "compiler/schedule/schedule.h"

// An offset is within its array, so a constant below this cannot have wrapped it.
enum { PS_SMALL_OFFSET = 1 << 20 };

enum { PS_NAME_BUCKETS = 251, PS_SLOT_BUCKETS = 1021 };

// Loads or stores of one block, at consecutive offsets.
typedef struct {
    const ir_inst *base; // NULL if the offsets are constants.
    int64_t start;
    const ir_inst *members[PS_WIDE_ACCESS_BYTES];
    int count, emitted;
    const char *name;     // Of what the loads have fetched.
    struct ps_line *line; // If it is part of one, on a device with PTX.
} ps_access_group;

// PS_LINE_BYTES of loads in a loop.
typedef struct ps_line {
    const ps_access_group *first;
    const char *name; // NULL until it has been fetched.
} ps_line;

// How one instruction is printed.
typedef struct {
    bool is_inline; // Spelt out where it is used, if it is, so it has no statement.
    bool is_used;
    bool declares;    // Of a SET and of its VAR: the two are one statement.
    bool leaks;       // Of a construct: some lanes may jump out of it while others stay.
    bool needs_label; // Of a BLOCK.
    const char *name;
    ps_access_group *group;
} ps_note;

// A site whose bad index is kept in a variable of `type`, and its position, if any, in another.
typedef struct {
    int site;
    ps_scalar type, position_type;
    const char *index, *extent, *position;
} ps_deferred_fault;

typedef struct {
    struct ps_known_name *buckets[PS_NAME_BUCKETS];
    int scope; // The number of the function at hand.
} ps_namespace;

typedef struct {
    ps_slot slot;
    const char *name;
} ps_named_slot;

typedef struct {
    ps_arena *arena;
    const ps_scheduled *unit;
    const ir_kernel *kernel;
    ps_target target;

    // What the functions so far have turned out to need.
    ps_namespace names, member_names;
    const char **memory_names; // By memory id.
    const char **buffer_names; // By parameter.
    bool *is_param_used, *is_param_written, can_fault, prints;
    PS_LIST(ps_named_slot) slots;
    struct ps_known_slot *slot_buckets[PS_SLOT_BUCKETS];
    PS_LIST(const ir_memory *) tables;
    PS_LIST(const char *) instantiations; // Of the library's macros.

    // The function at hand.
    ps_note *notes;           // By id.
    bool *is_memory_declared; // By memory id.
    bool uses_shared_memory;
    ps_text declarations, body;
    int indent, temporary_count, label_count;

    // The INSTANCES at hand.
    int lanes;
    bool is_tile;
    const char *mask; // NULL until it is needed.
    PS_LIST(ps_deferred_fault) deferred_faults;
} ps_emitter;

static inline ps_note *ps_note_of(const ps_emitter *self, const ir_inst *inst) {
    return &self->notes[inst->id];
}

static inline const ir_inst *ps_without_constant(const ir_inst *offset) {
    bool has_one = offset->op == IR_ADD && ir_is_constant(offset->args[1]) &&
                   offset->args[1]->low > -PS_SMALL_OFFSET &&
                   offset->args[1]->low < PS_SMALL_OFFSET;
    return has_one ? offset->args[0] : offset;
}

// An access's offset, or the template's coordinate if it is just that. A constant in it then stays
// part of the address, even if the coordinate has other uses.
static inline const ir_inst *ps_offset_of(const ir_inst *access) {
    const ir_inst *offset = access->args[0];
    return offset->op == IR_BIND ? offset->args[0] : offset;
}

// Between the lanes' offsets, if ir_find_runs has found them likely to be even; otherwise 0.
static inline int ps_run_spacing(const ir_inst *access) {
    return ir_has_run(access) ? access->detail.index : 0;
}

static inline int ps_place_in_group(const ps_access_group *group, const ir_inst *member) {
    int place = 0;
    while (group->members[place] != member)
        place++;
    return place;
}

// Operand `number` of a FAULT, as an int if it was one.
static inline const ir_inst *ps_reported(const ir_inst *fault, int number) {
    const ir_inst *value = fault->args[number];
    return value->op == IR_CONVERT && value->args[0]->type == PS_I32 ? value->args[0] : value;
}

// names.c
const char *ps_cl_type(ps_arena *arena, ps_scalar type, int lanes);
const char *ps_cl_literal(ps_arena *arena, ps_scalar type, ir_detail value);
// As near to `wanted` as can be, and unlike any other name of the function, or of OpenCL's own.
const char *ps_new_name(ps_emitter *self, const char *wanted);
const char *ps_memory_name(ps_emitter *self, const ir_memory *memory);
void ps_name_arguments(ps_emitter *self);
// Each adds the slot if it is new, and gives the expression for it.
const char *ps_use_slot(ps_emitter *self, ps_slot slot);
const char *ps_use_param(ps_emitter *self, ps_launch_param param);
const char *ps_param_name(ps_launch_param param);

// library.c
// The width of the library's vectors.
int ps_library_lanes(const ps_emitter *self);
void ps_instantiate(ps_emitter *self, const char *format, ...) PS_PRINTF(2, 3);
bool ps_mentions(const char *text, const char *word);
// Adds the helpers that `code` needs, and no others.
void ps_emit_library(ps_emitter *self, const char *code, ps_text *text);

// interface.c
// These two fill in the variant's side of what they describe.
void ps_emit_argument_struct(ps_emitter *self, ps_variant *variant, ps_text *text);
void ps_list_buffers(ps_emitter *self, ps_variant *variant);
// Each buffer as a declaration, or else as a name, and then a comma and `separator`.
const char *ps_buffer_list(const ps_emitter *self, bool declares, const char *separator);
void ps_emit_entry_head(const ps_emitter *self, const ps_variant *variant, const char *name,
                        ps_text *text);
void ps_emit_tables(ps_emitter *self, ps_text *text);

// scans.c
// Gives the text of the scan's template, and adds its entry points and slots.
const char *ps_scan_template(ps_emitter *self, const char **entry_names, int *entry_count);
void ps_emit_scan_settings(ps_emitter *self, const ps_variant *variant, ps_text *text);
void ps_emit_scan_function(const ps_emitter *self, const ps_routine *routine, const char *body,
                           ps_text *text);

// wide.c. Fills in the notes' groups.
void ps_group_accesses(ps_emitter *self, const ir_function *function);

// temporaries.c. Fills in the rest of the notes, but for their names.
void ps_choose_temporaries(ps_emitter *self, const ir_function *function);
// Whether some active lanes may be switched off here.
bool ps_is_masked(const ir_inst *inst);
// Whether one of the kernel's own loops holds it, rather than only the template's.
bool ps_is_in_kernel_loop(const ir_inst *inst);
// Whether the lanes of an access are sure to be evenly spaced, or sure not to be.
bool ps_is_certain_run(const ir_inst *access);
bool ps_is_never_run(const ir_inst *access);
// Whether C's `break` goes where it does.
bool ps_is_break(const ir_inst *exit);

// statements.c
// Gives its statements, with no braces round them.
const char *ps_emit_function(ps_emitter *self, const ir_function *function);
void ps_emit_line(ps_emitter *self, const char *format, ...) PS_PRINTF(2, 3);
void ps_emit_definition(ps_emitter *self, const ir_inst *inst, const char *expression);
const char *ps_mask(ps_emitter *self);

// values.c
const char *ps_cl_type_of(const ps_emitter *self, const ir_inst *inst);
const char *ps_name_of(ps_emitter *self, const ir_inst *inst);
// A value's name, or its expression. The first stands alone; the second may be beside any operator.
const char *ps_value(ps_emitter *self, const ir_inst *inst);
const char *ps_operand(ps_emitter *self, const ir_inst *inst);
// The second, and it repeats a scalar unless `lanes` is 0.
const char *ps_vector(ps_emitter *self, const ir_inst *inst, int lanes);
// `mask` ? a : b, lane by lane, for vectors of `type`.
const char *ps_blend(ps_emitter *self, ps_scalar type, const char *mask, const char *a,
                     const char *b);
const char *ps_expression(ps_emitter *self, const ir_inst *inst);
// An operand of `user`, which compares integers or takes their minimum or maximum.
const char *ps_compared(ps_emitter *self, const ir_inst *user, const ir_inst *operand);

// memory.c
const char *ps_use_memory(ps_emitter *self, const ir_memory *memory);
const char *ps_address_space(const ir_memory *memory);
// For a load that is no more than an expression.
const char *ps_load_expression(ps_emitter *self, const ir_inst *load);
void ps_emit_access(ps_emitter *self, const ir_inst *inst);
// These three give statements, with no semicolon.
const char *ps_store_vector(ps_emitter *self, const ir_inst *store, const char *value,
                            const char *address);
const char *ps_scatter(ps_emitter *self, const ir_inst *store, const char *memory,
                       const ir_inst *offsets);
const char *ps_load_by_lane(ps_emitter *self, const ir_inst *load, const char *memory,
                            const ir_inst *offsets);
// The test of a run that is not certain, as the head of an `if`.
const char *ps_test_of_run(ps_emitter *self, const ir_inst *access);

// shuffles.c. Call these for each member of a group in turn.
void ps_emit_shuffled_load(ps_emitter *emitter, const ir_inst *load, ps_access_group *group);
void ps_emit_shuffled_store(ps_emitter *emitter, const ir_inst *store, ps_access_group *group);

// atomics.c
void ps_emit_atomic(ps_emitter *self, const ir_inst *inst);

// printing.c
void ps_emit_print(ps_emitter *self, const ir_inst *inst);

// faults.c
void ps_emit_fault(ps_emitter *self, const ir_inst *inst);
// At the start and at the end of an INSTANCES.
void ps_declare_deferred_faults(ps_emitter *self);
void ps_report_deferred_faults(ps_emitter *self);

#endif
