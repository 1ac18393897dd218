// SIMD accesses to neighbouring scalars, such as a vector's components. They move whole stretches
// of memory and sort the scalars into lanes in registers, which beats moving each by itself.
#include "compiler/opencl/emitter.h"

enum { MAX_LANES = 16 };

typedef struct {
    int vector, lane;
} pick;

typedef struct {
    ps_emitter *emitter;
    const ps_access_group *group;
    const char *memory, *scalar, *vector;
    int id;
} shuffler;

static shuffler new_shuffler(ps_emitter *emitter, const ps_access_group *group,
                             const char *memory) {
    ps_scalar type = group->members[0]->memory->type;
    return (shuffler){emitter,
                      group,
                      memory,
                      ps_scalar_name(type),
                      ps_cl_type(emitter->arena, type, emitter->lanes),
                      group->members[0]->id};
}

static const char *part_name(const shuffler *self, int round, int index) {
    return ps_format(self->emitter->arena, "w%d_%d_%d", self->id, round, index);
}

static const char *shuffled(const shuffler *self, const char *const *sources, const pick *picks) {
    ps_text text = {.arena = self->emitter->arena};
    ps_text_printf(&text, "(%s)(", self->vector);
    for (int lane = 0; lane < self->emitter->lanes; lane++)
        ps_text_printf(&text, "%s%s.s%X", lane ? ", " : "", sources[picks[lane].vector],
                       (unsigned)picks[lane].lane);
    ps_text_add(&text, ")");
    return ps_text_string(&text);
}

// Where, in its lane's stretch, `member` lies.
static int place_of(const ps_access_group *group, const ir_inst *member) {
    int place = 0;
    while (group->members[place] != member)
        place++;
    return place;
}

static const char *member_memory(const shuffler *self, int place) {
    return ps_format(self->emitter->arena, "(%s + %lld)", self->memory,
                     (long long)self->group->start + place);
}

static void load_block(const shuffler *self, const ir_inst *leader) {
    ps_emitter *emitter = self->emitter;
    const ps_access_group *group = self->group;
    const char *blocks[PS_MAX_WIDTH], *first = ps_operand(emitter, leader->args[1]);
    for (int i = 0; i < group->count; i++)
        ps_emit_line(emitter, "%s %s;", self->vector, ps_operand(emitter, group->members[i]));
    ps_emit_line(emitter, "if (__builtin_expect(%s, 1)) {", ps_operand(emitter, leader->args[2]));
    for (int i = 0; i < group->count; i++) {
        blocks[i] = part_name(self, 0, i);
        ps_emit_line(emitter, "    const %s %s = PS_LOAD(%d, %s + (%s - %d));", self->vector,
                     blocks[i], i, self->memory, first, place_of(group, leader));
    }
    for (int i = 0; i < group->count; i++) {
        pick picks[MAX_LANES] = {{0}};
        for (int lane = 0, at = i; lane < emitter->lanes; lane++, at += group->count)
            picks[lane] = (pick){at / emitter->lanes, at % emitter->lanes};
        ps_emit_line(emitter, "    %s = %s;", ps_operand(emitter, group->members[i]),
                     shuffled(self, blocks, picks));
    }
    ps_emit_line(emitter, "} else {");
    for (int i = 0; i < group->count; i++)
        ps_emit_line(emitter, "    PS_LOAD_BY_LANE(%s, %s, %s, %s);", self->scalar,
                     ps_operand(emitter, group->members[i]), member_memory(self, i),
                     ps_operand(emitter, group->base));
    ps_emit_line(emitter, "}");
}

// Each square of `count` lanes by `count` vectors is transposed by interleaving, as CPUs can.
static void interleave(const shuffler *self, int round) {
    ps_emitter *emitter = self->emitter;
    int count = self->group->count, half = count / 2;
    for (int i = 0; i < count; i++) {
        const char *sources[] = {part_name(self, round - 1, i / 2),
                                 part_name(self, round - 1, i / 2 + half)};
        pick picks[MAX_LANES] = {{0}};
        for (int lane = 0; lane < emitter->lanes; lane++)
            picks[lane] = (pick){lane % 2, lane / count * count + i % 2 * half + lane % count / 2};
        ps_emit_line(emitter, "const %s %s = %s;", self->vector, part_name(self, round, i),
                     shuffled(self, sources, picks));
    }
}

static void load_stretches(const shuffler *self) {
    ps_emitter *emitter = self->emitter;
    const ps_access_group *group = self->group;
    for (int i = 0; i < group->count; i++) {
        ps_text parts = {.arena = emitter->arena};
        for (int lane = i; lane < emitter->lanes; lane += group->count)
            ps_text_printf(&parts, "%svload%d(0, %s + %s.s%X)", lane > i ? ", " : "", group->count,
                           member_memory(self, 0), ps_operand(emitter, group->base),
                           (unsigned)lane);
        ps_emit_line(emitter, "const %s %s = (%s)(%s);", self->vector, part_name(self, 0, i),
                     self->vector, ps_text_string(&parts));
    }
    int rounds = __builtin_ctz((unsigned)group->count);
    for (int round = 1; round <= rounds; round++)
        interleave(self, round);
    for (int i = 0; i < group->count; i++)
        ps_emit_definition(emitter, group->members[i], part_name(self, rounds, i));
}

void ps_emit_shuffled_load(ps_emitter *emitter, const ir_inst *load, ps_access_group *group,
                           const char *memory) {
    shuffler self = new_shuffler(emitter, group, memory);
    if (group->emitted++)
        return;
    if (ps_run_spacing(load) == group->count && group->count <= PS_MAX_WIDTH)
        load_block(&self, load);
    else
        load_stretches(&self);
}

void ps_emit_shuffled_store(ps_emitter *emitter, const ir_inst *store, ps_access_group *group,
                            const char *memory, const char *bypasses_cache) {
    if (++group->emitted < group->count)
        return;
    shuffler self = new_shuffler(emitter, group, memory);
    const char *values[PS_MAX_WIDTH];
    for (int i = 0; i < group->count; i++)
        values[i] = ps_vector_operand(emitter, group->members[i]->args[1]);
    ps_emit_line(emitter, "if (__builtin_expect(%s%s, 1)) {", ps_operand(emitter, store->args[3]),
                 emitter->masked_depth ? " && ps_all(mask)" : "");
    for (int i = 0; i < group->count; i++) {
        pick picks[MAX_LANES] = {{0}};
        for (int lane = 0, at = i * emitter->lanes; lane < emitter->lanes; lane++, at++)
            picks[lane] = (pick){at % group->count, at / group->count};
        const char *block = part_name(&self, 0, i);
        ps_emit_line(emitter, "    const %s %s = %s;", self.vector, block,
                     shuffled(&self, values, picks));
        ps_emit_line(emitter, "    PS_STORE_BLOCK(%s, %s, %s + (%s + %d), %s);", self.scalar, block,
                     memory, ps_operand(emitter, store->args[2]),
                     i * emitter->lanes - place_of(group, store), bypasses_cache);
    }
    ps_emit_line(emitter, "} else {");
    for (int i = 0; i < group->count; i++)
        ps_emit_line(emitter, "    PS_SCATTER(%s, %s, %s, %s);", self.scalar, values[i],
                     member_memory(&self, i), ps_operand(emitter, group->base));
    ps_emit_line(emitter, "}");
}
