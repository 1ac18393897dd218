// How types, numbers and names are spelt in OpenCL C.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/emit/emitter.h"

enum { MAX_NAME_LENGTH = 40 };

const char *ps_cl_type(ps_arena *arena, ps_scalar type, int lanes) {
    if (!lanes)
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

struct ps_known_name {
    const char *stem;
    int scope, count;  // How many have been given out, as of that function.
    int lasting_count; // Those that every function sees.
    struct ps_known_name *next;
};

// Lower-case letters alone, and no word that OpenCL C or generated code has a use for.
static bool may_stand_alone(ps_arena *arena, const char *stem) {
#define X(id, name, is_cheap) " " name
    static const char reserved[] =
        " args asm auto barrier bool break case char complex const constant continue default do"
        " double else enum extern false faults float fma fmax fmin for generic global goto half if"
        " imaginary inline int kernel linux local long max min pipe private quad register"
        " restrict return scratch shared short signed sizeof spilled static struct switch true"
        " typedef typeof uchar uint ulong uniform union unix unsigned ushort void volatile while"
        " all any lane part" IR_MATHS(X) " ";
#undef X
    return !stem[strspn(stem, "abcdefghijklmnopqrstuvwxyz")] &&
           !strstr(reserved, ps_format(arena, " %s ", stem));
}

static const char *stem_of(ps_arena *arena, const char *wanted) {
    char *stem = ps_format(arena, "v%.*s", MAX_NAME_LENGTH, wanted);
    for (char *c = stem; *c; c++) {
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
        else if (!(*c >= '0' && *c <= '9') && !(*c >= 'a' && *c <= 'z'))
            *c = '_';
    }
    bool needs_prefix =
        stem[1] < 'a' || strncmp(stem, "vps_", 4) == 0 || strncmp(stem, "vcl_", 4) == 0;
    return needs_prefix ? stem : stem + 1;
}

static struct ps_known_name *find_stem(ps_arena *arena, ps_namespace *names, const char *stem) {
    unsigned hash = 0;
    for (const char *c = stem; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    struct ps_known_name **link = &names->buckets[hash % PS_NAME_BUCKETS];
    while (*link && strcmp((*link)->stem, stem) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = PS_NEW(arena, struct ps_known_name);
        (*link)->stem = stem;
        (*link)->count = (*link)->lasting_count = !may_stand_alone(arena, stem);
    }
    return *link;
}

// A name is a stem of letters, or any stem, an underscore and a number. So one that ends otherwise,
// or has digits and no underscore, is free for the emitter's own use.
static const char *new_name(ps_arena *arena, ps_namespace *names, const char *wanted, bool lasts) {
    struct ps_known_name *known = find_stem(arena, names, stem_of(arena, wanted));
    if (known->scope != names->scope)
        known->count = known->lasting_count;
    known->scope = names->scope;
    int number = known->count++;
    if (lasts)
        known->lasting_count = known->count;
    return number ? ps_format(arena, "%s_%d", known->stem, number) : known->stem;
}

const char *ps_new_name(ps_emitter *self, const char *wanted) {
    return new_name(self->arena, &self->names, wanted, false);
}

// A table is declared outside any function, where it could not hide a built-in of the same name.
const char *ps_memory_name(ps_emitter *self, const ir_memory *memory) {
    const char **name = &self->memory_names[memory->id];
    if (*name)
        return *name;
    *name = new_name(self->arena, &self->names, memory->name ? memory->name : "array", true);
    if (memory->space == IR_TABLE)
        *name = ps_format(self->arena, "%s_table", *name);
    return *name;
}

const char *ps_param_name(ps_launch_param param) {
#define X(id, name) #name,
    static const char *const names[] = {PS_LAUNCH_PARAMS(X)};
#undef X
    return names[param];
}

// Fields come first, so that they keep their own names.
void ps_name_arguments(ps_emitter *self) {
    const ps_kernel_signature *signature = &self->kernel->signature;
    ps_arena *arena = self->arena;
    self->memory_names = PS_NEW_ARRAY(arena, const char *, self->unit->memory_count);
    self->buffer_names = PS_NEW_ARRAY(arena, const char *, signature->param_count);
    self->is_param_used = PS_NEW_ARRAY(arena, bool, signature->param_count);
    self->is_param_written = PS_NEW_ARRAY(arena, bool, signature->param_count);
    ps_namespace *buffers = PS_NEW(arena, ps_namespace);
    for (int i = 0; i < signature->param_count; i++)
        self->buffer_names[i] =
            ps_format(arena, "%s_bytes", new_name(arena, buffers, signature->params[i].name, true));
    for (int i = 0; i < signature->field_count; i++)
        ps_memory_name(self, self->kernel->field_memories[i]);
    for (ps_launch_param param = 0; param < PS_LAUNCH_PARAM_COUNT; param++)
        new_name(arena, &self->member_names, ps_param_name(param), true);
}

static const char *slot_name(ps_emitter *self, ps_slot slot) {
    static const char *const kinds[] = {
        [PS_SLOT_BYTE_OFFSET] = "offset", [PS_SLOT_START] = "start",
        [PS_SLOT_LOOP_STRIDE] = "step",   [PS_SLOT_EXTENT] = "extent",
        [PS_SLOT_STRIDE] = "stride",      [PS_SLOT_DOMAIN_EXTENT] = "domain",
        [PS_SLOT_COUNT] = "count",        [PS_SLOT_SIZE] = "size"};
    ps_arena *arena = self->arena;
    if (slot.kind == PS_SLOT_LAUNCH_PARAM)
        return ps_param_name((ps_launch_param)slot.index);
    if (slot.kind == PS_SLOT_VALUE)
        return new_name(arena, &self->member_names, self->kernel->signature.params[slot.axis].name,
                        true);
    if (slot.kind == PS_SLOT_COUNT || slot.kind == PS_SLOT_DOMAIN_EXTENT)
        return ps_format(arena, "%s%d", kinds[slot.kind], slot.axis);
    bool is_track = slot.kind == PS_SLOT_START || slot.kind == PS_SLOT_LOOP_STRIDE;
    int field = is_track ? slot.index - PS_TRACK_FIELDS : slot.index;
    const char *owner = field < 0 ? ps_format(arena, "position%d", slot.index)
                                  : ps_memory_name(self, self->kernel->field_memories[field]);
    if (slot.kind == PS_SLOT_BYTE_OFFSET || slot.kind == PS_SLOT_START || slot.kind == PS_SLOT_SIZE)
        return ps_format(arena, "%s_%s", owner, kinds[slot.kind]);
    return ps_format(arena, "%s_%s%d", owner, kinds[slot.kind], slot.axis);
}

struct ps_known_slot {
    ps_slot slot;
    const char *expression;
    struct ps_known_slot *next;
};

const char *ps_use_slot(ps_emitter *self, ps_slot slot) {
    unsigned hash = ((unsigned)slot.index * 31 + (unsigned)slot.axis) * 31 + slot.kind;
    struct ps_known_slot **link = &self->slot_buckets[hash % PS_SLOT_BUCKETS];
    for (; *link; link = &(*link)->next) {
        const ps_slot *known = &(*link)->slot;
        if (known->kind == slot.kind && known->index == slot.index && known->axis == slot.axis)
            return (*link)->expression;
    }
    const char *name = slot_name(self, slot);
    PS_APPEND(self->arena, self->slots, (ps_named_slot){slot, name});
    *link = PS_NEW(self->arena, struct ps_known_slot);
    **link = (struct ps_known_slot){slot, ps_format(self->arena, "args.%s", name), NULL};
    return (*link)->expression;
}

const char *ps_use_param(ps_emitter *self, ps_launch_param param) {
    return ps_use_slot(self, (ps_slot){.kind = PS_SLOT_LAUNCH_PARAM,
                                       .index = (int)param,
                                       .type = self->unit->index_type});
}
