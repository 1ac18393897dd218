// SIMD accesses to neighbouring scalars, such as a vector's components. They move whole stretches
// of memory and sort the scalars into lanes in registers, which beats moving each by itself.
#include "compiler/emit/emitter.h"

enum { MAX_LANES = 16 };

typedef struct {
    int vector, lane;
} pick;

typedef struct {
    ps_emitter *emitter;
    const ps_access_group *group;
    const char *memory, *scalar, *vector, *unsigned_vector;
    const char *prefix; // Of its parts' names.
    int lanes;
} shuffler;

static shuffler new_shuffler(ps_emitter *emitter, const ps_access_group *group) {
    const ir_inst *first = group->members[0];
    ps_scalar type = first->memory->type;
    static const ps_scalar by_bytes[] = {[1] = PS_U8, [2] = PS_U16, [4] = PS_U32, [8] = PS_U64};
    return (shuffler){.emitter = emitter,
                      .group = group,
                      .memory = ps_use_memory(emitter, first->memory),
                      .scalar = ps_scalar_name(type),
                      .vector = ps_cl_type(emitter->arena, type, first->lanes),
                      .unsigned_vector =
                          ps_cl_type(emitter->arena, by_bytes[ps_scalar_bytes(type)], first->lanes),
                      .prefix = ps_format(emitter->arena, "w%d", ++emitter->temporary_count),
                      .lanes = first->lanes};
}

static const char *part_name(const shuffler *self, int round, int index) {
    return ps_format(self->emitter->arena, "%s%c%d", self->prefix, 'a' + round, index);
}

// The picks from the `count` sources from `first` on. Other lanes are left to the caller.
static const char *shuffled_from(const shuffler *self, const char *const *sources, int first,
                                 int count, const pick *picks) {
    if (count == 1)
        return sources[first];
    int lanes = self->lanes, left = (count + 1) / 2;
    ps_text text = {.arena = self->emitter->arena};
    const char *a = shuffled_from(self, sources, first, left, picks);
    ps_text_printf(&text, "PS_SHUFFLE(%s, %s, %s, (", self->unsigned_vector, a,
                   shuffled_from(self, sources, first + left, count - left, picks));
    for (int lane = 0; lane < lanes; lane++) {
        bool is_left = picks[lane].vector < first + left;
        bool is_in_place = (is_left ? left : count - left) > 1;
        ps_text_printf(&text, lane ? ", %d" : "%d",
                       (is_left ? 0 : lanes) + (is_in_place ? lane : picks[lane].lane));
    }
    ps_text_add(&text, "))");
    return ps_text_string(&text);
}

static const char *member_memory(const shuffler *self, int place) {
    return ps_format(self->emitter->arena, "(%s + %lld)", self->memory,
                     (long long)self->group->start + place);
}

static void open_run(ps_emitter *emitter, const ir_inst *access) {
    if (ps_is_certain_run(access))
        return;
    ps_emit_line(emitter, "%s {", ps_test_of_run(emitter, access));
    emitter->indent++;
}

// Adds the other arm, which takes each member a lane at a time.
static void close_run(const shuffler *self, const ir_inst *access) {
    ps_emitter *emitter = self->emitter;
    if (ps_is_certain_run(access))
        return;
    emitter->indent--;
    ps_emit_line(emitter, "} else {");
    for (int i = 0; i < self->group->count; i++)
        ps_emit_line(
            emitter, "    %s;",
            (access->op == IR_LOAD ? ps_load_by_lane : ps_scatter)(
                emitter, self->group->members[i], member_memory(self, i), self->group->base));
    ps_emit_line(emitter, "}");
}

// Of the `index`th whole vector in the stretch that the group covers.
static const char *block_address(const shuffler *self, const ir_inst *access, int index) {
    return ps_format(self->emitter->arena, "%s + (%s + %d)", self->memory,
                     ps_operand(self->emitter, access->args[access->arg_count - 2]),
                     index * self->lanes - ps_place_in_group(self->group, access));
}

static void load_block(const shuffler *self, const ir_inst *leader) {
    ps_emitter *emitter = self->emitter;
    const ps_access_group *group = self->group;
    const char *blocks[PS_MAX_WIDTH];
    for (int i = 0; i < group->count; i++)
        ps_emit_line(emitter, "%s %s;", self->vector, ps_name_of(emitter, group->members[i]));
    open_run(emitter, leader);
    for (int i = 0; i < group->count; i++) {
        blocks[i] = part_name(self, 0, i);
        ps_emit_line(emitter, "const %s %s = PS_LOAD(__global, %s, %d, %s);", self->vector,
                     blocks[i], self->scalar, self->lanes, block_address(self, leader, i));
    }
    for (int i = 0; i < group->count; i++) {
        pick picks[MAX_LANES] = {{0}};
        for (int lane = 0, at = i; lane < self->lanes; lane++, at += group->count)
            picks[lane] = (pick){at / self->lanes, at % self->lanes};
        ps_emit_line(emitter, "%s = %s;", ps_name_of(emitter, group->members[i]),
                     shuffled_from(self, blocks, 0, group->count, picks));
    }
    close_run(self, leader);
}

// One round of transposing the squares of `side` lanes in the `side` vectors from `first` on.
static void interleave(const shuffler *self, int round, int first, int side) {
    ps_emitter *emitter = self->emitter;
    int half = side / 2;
    for (int i = 0; i < side; i++) {
        const char *sources[] = {part_name(self, round - 1, first + i / 2),
                                 part_name(self, round - 1, first + i / 2 + half)};
        pick picks[MAX_LANES] = {{0}};
        for (int lane = 0; lane < self->lanes; lane++)
            picks[lane] = (pick){lane % 2, lane / side * side + i % 2 * half + lane % side / 2};
        ps_emit_line(emitter, "const %s %s = %s;", self->vector, part_name(self, round, first + i),
                     shuffled_from(self, sources, 0, 2, picks));
    }
}

// `side` scalars from `first` on, for every `side`th lane from `lane` on. Being volatile, they stay
// in order: rows a power of two apart would otherwise evict a line between its pieces.
static void load_pieces(const shuffler *self, int first, int side, int lane) {
    ps_emitter *emitter = self->emitter;
    ps_text pieces = {.arena = emitter->arena};
    for (int each = lane; each < self->lanes; each += side)
        ps_text_printf(&pieces, "%sPS_LOAD(volatile __global, %s, %d, %s + (%s).s%X)",
                       each > lane ? ", " : "", self->scalar, side, member_memory(self, first),
                       ps_value(emitter, self->group->base), (unsigned)each);
    ps_emit_line(emitter, "const %s %s = (%s)(%s);", self->vector, part_name(self, 0, first + lane),
                 self->vector, ps_text_string(&pieces));
}

// Squares are at most 16 bytes wide, within which a CPU's shuffles are cheap.
static void load_stretches(const shuffler *self) {
    const ps_access_group *group = self->group;
    int side = PS_WIDE_ACCESS_BYTES / ps_scalar_bytes(group->members[0]->type);
    side = side < group->count ? side : group->count;
    for (int lane = 0; lane < side; lane++)
        for (int first = 0; first < group->count; first += side)
            load_pieces(self, first, side, lane);
    int rounds = __builtin_ctz((unsigned)side);
    for (int first = 0; first < group->count; first += side)
        for (int round = 1; round <= rounds; round++)
            interleave(self, round, first, side);
    for (int i = 0; i < group->count; i++)
        ps_note_of(self->emitter, group->members[i])->name = part_name(self, rounds, i);
}

void ps_emit_shuffled_load(ps_emitter *emitter, const ir_inst *load, ps_access_group *group) {
    if (group->emitted++)
        return;
    shuffler self = new_shuffler(emitter, group);
    if (ps_run_spacing(load) == group->count && group->count <= PS_MAX_WIDTH)
        load_block(&self, load);
    else
        load_stretches(&self);
}

// Transposes the members, so that each lane's scalars lie together, and stores those at once.
static void store_stretches(const shuffler *self, const ir_inst *store, const char *const *values) {
    ps_emitter *emitter = self->emitter;
    int side = self->group->count, rounds = __builtin_ctz((unsigned)side);
    for (int i = 0; i < side; i++)
        ps_emit_line(emitter, "const %s %s = %s;", self->vector, part_name(self, 0, i), values[i]);
    for (int round = 1; round <= rounds; round++)
        interleave(self, round, 0, side);
    for (int lane = 0; lane < self->lanes; lane++) {
        const char *part = part_name(self, rounds, lane % side);
        const char *address = ps_format(emitter->arena, "%s + (%s).s%X", member_memory(self, 0),
                                        ps_value(emitter, self->group->base), (unsigned)lane);
        const char *statement =
            side == self->lanes
                ? ps_store_vector(emitter, store, part, address)
                : ps_format(emitter->arena, "PS_AT(__global, %s%d, %s) = %s.s%.*s", self->scalar,
                            side, address, part, side, &"0123456789ABCDEF"[lane - lane % side]);
        ps_emit_line(emitter, "if (%s.s%X) %s;", ps_mask(emitter), (unsigned)lane, statement);
    }
}

void ps_emit_shuffled_store(ps_emitter *emitter, const ir_inst *store, ps_access_group *group) {
    if (++group->emitted < group->count)
        return;
    shuffler self = new_shuffler(emitter, group);
    const char *values[MAX_LANES];
    for (int i = 0; i < group->count; i++)
        values[i] = ps_vector(emitter, group->members[i]->args[1], self.lanes);
    if (ps_run_spacing(store) != group->count || group->count > PS_MAX_WIDTH) {
        store_stretches(&self, store, values);
        return;
    }
    open_run(emitter, store);
    for (int i = 0; i < group->count; i++) {
        pick picks[MAX_LANES] = {{0}};
        for (int lane = 0, at = i * self.lanes; lane < self.lanes; lane++, at++)
            picks[lane] = (pick){at % group->count, at / group->count};
        ps_emit_line(emitter, "%s;",
                     ps_store_vector(emitter, store,
                                     shuffled_from(&self, values, 0, group->count, picks),
                                     block_address(&self, store, i)));
    }
    close_run(&self, store);
}
