// How types, numbers and names are spelt in OpenCL C.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/builder.h"
#include "compiler/schedule/generator.h"

enum { MAX_NAME_LENGTH = 40 };

const char *ps_cl_type(ps_arena *arena, ps_scalar type, int lanes) {
    if (lanes == 1)
        return ps_scalar_name(type);
    return ps_format(arena, "%s%d", ps_scalar_name(type == PS_BOOL ? PS_I32 : type), lanes);
}

// The fewest digits that read back as the same number, with a point whatever the locale.
static const char *decimal(ps_arena *arena, ps_scalar type, double value) {
    char local[64];
    for (int digits = 6; digits <= 17; digits++) {
        (void)snprintf(local, sizeof local, "%.*g", digits, value);
        if ((type == PS_F32 ? strtof(local, NULL) : strtod(local, NULL)) == value)
            break;
    }
    size_t whole = strspn(local, "-0123456789");
    const char *rest = local + whole + strcspn(local + whole, "0123456789e");
    bool has_fraction = *rest && *rest != 'e';
    return ps_format(arena, "%.*s.%s%s%s", (int)whole, local, has_fraction ? "" : "0", rest,
                     type == PS_F32 ? "f" : "");
}

static const char *float_literal(ps_arena *arena, ps_scalar type, double value) {
    if (isfinite(value)) {
        const char *text = decimal(arena, type, value);
        return *text == '-' ? ps_format(arena, "(%s)", text) : text;
    }
    if (isinf(value))
        return ps_format(arena, "((%s)%sINFINITY)", ps_scalar_name(type), value < 0 ? "-" : "");
    return type == PS_F32 ? "as_float(0x7fc00000)" : "as_double(0x7ff8000000000000L)";
}

const char *ps_cl_literal(ps_arena *arena, ps_scalar type, ir_detail value) {
    static const char *const suffixes[] = {
        [PS_I32] = "", [PS_U32] = "u", [PS_I64] = "L", [PS_U64] = "UL"};
    long long integer = value.integer;
    if (ps_is_float(type))
        return float_literal(arena, type, value.real);
    if (type == PS_BOOL)
        return integer ? "true" : "false";
    if (type < PS_I32)
        return ps_format(arena, "((%s)%lld)", ps_scalar_name(type), integer);
    if (!ps_is_signed(type) || integer >= 0)
        return ps_format(arena, "%llu%s", (unsigned long long)integer, suffixes[type]);
    if (integer == ir_type_low(type))
        return ps_format(arena, "(%lld%s - 1)", integer + 1, suffixes[type]);
    return ps_format(arena, "(%lld%s)", integer, suffixes[type]);
}

const char *ps_cl_name(ps_arena *arena, char prefix, int number, const char *name) {
    char *text = ps_format(arena, "%c%d%s%.*s", prefix, number, name ? "_" : "", MAX_NAME_LENGTH,
                           name ? name : "");
    for (char *c = text; *c; c++)
        if (!(*c >= '0' && *c <= '9') && !(*c >= 'a' && *c <= 'z') && !(*c >= 'A' && *c <= 'Z'))
            *c = '_';
    return text;
}

const char *ps_cl_memory(const ps_generator *self, const ir_memory *memory) {
    return ps_cl_name(self->arena, 'm', memory->id, memory->name);
}

const char *ps_cl_accumulator(const ps_generator *self, int index) {
    return ps_cl_name(self->arena, 'r', index, self->kernel->accumulators[index].name);
}

static const char *slot_name(const ps_generator *self, ps_slot slot) {
#define X(id, name) #name,
    static const char *const params[] = {PS_LAUNCH_PARAMS(X)};
#undef X
    static const char *const kinds[] = {
        [PS_SLOT_BYTE_OFFSET] = "offset", [PS_SLOT_START] = "start",
        [PS_SLOT_LOOP_STRIDE] = "step",   [PS_SLOT_EXTENT] = "extent",
        [PS_SLOT_STRIDE] = "stride",      [PS_SLOT_DOMAIN_EXTENT] = "domain",
        [PS_SLOT_COUNT] = "count",        [PS_SLOT_SIZE] = "size"};
    ps_arena *arena = self->arena;
    if (slot.kind == PS_SLOT_LAUNCH_PARAM)
        return params[slot.index];
    if (slot.kind == PS_SLOT_VALUE)
        return ps_cl_name(arena, 'c', self->slots.count,
                          self->kernel->signature.params[slot.axis].name);
    if (slot.kind == PS_SLOT_COUNT || slot.kind == PS_SLOT_DOMAIN_EXTENT)
        return ps_format(arena, "%s%d", kinds[slot.kind], slot.axis);
    bool is_track = slot.kind == PS_SLOT_START || slot.kind == PS_SLOT_LOOP_STRIDE;
    int field = is_track ? slot.index - PS_TRACK_FIELDS : slot.index;
    const char *owner = field < 0 ? ps_format(arena, "position%d", slot.index)
                                  : ps_cl_memory(self, self->kernel->field_memories[field]);
    if (slot.kind == PS_SLOT_BYTE_OFFSET || slot.kind == PS_SLOT_START || slot.kind == PS_SLOT_SIZE)
        return ps_format(arena, "%s_%s", owner, kinds[slot.kind]);
    return ps_format(arena, "%s_%s%d", owner, kinds[slot.kind], slot.axis);
}

struct ps_known_slot {
    ps_slot slot;
    struct ps_known_slot *next;
};

const char *ps_use_slot(ps_generator *self, ps_slot slot) {
    unsigned hash = ((unsigned)slot.index * 31 + (unsigned)slot.axis) * 31 + slot.kind;
    struct ps_known_slot **link = &self->slot_buckets[hash % PS_SLOT_BUCKETS];
    for (; *link; link = &(*link)->next) {
        const ps_slot *known = &(*link)->slot;
        if (known->kind == slot.kind && known->index == slot.index && known->axis == slot.axis)
            return known->name;
    }
    slot.name = slot_name(self, slot);
    *link = PS_NEW(self->arena, struct ps_known_slot);
    (*link)->slot = slot;
    PS_APPEND(self->arena, self->slots, slot);
    return slot.name;
}

void ps_use_helper(ps_generator *self, const char *instantiation) {
    for (int i = 0; i < self->helpers.count; i++)
        if (strcmp(self->helpers.items[i], instantiation) == 0)
            return;
    PS_APPEND(self->arena, self->helpers, instantiation);
}
