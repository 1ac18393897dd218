// What the host and an entry point agree on: the buffers, and the struct of scalar arguments.
#include <string.h>

#include "compiler/emit/emitter.h"

enum { POINTER_BYTES = 8, LINE_LENGTH = 100 };

// Adds a space and `item`, or starts a new line for it if this one is full.
static void add_wrapped(ps_text *text, const char *item) {
    size_t column = 0;
    while (column < text->length && text->data[text->length - 1 - column] != '\n')
        column++;
    ps_text_printf(text, column + strlen(item) + 3 > LINE_LENGTH ? "\n        %s" : " %s", item);
}

static void declare_members(ps_emitter *self, ps_scalar type, ps_variant *variant, ps_slot *slots,
                            ps_text *text) {
    int first = variant->slot_count;
    for (int i = 0; i < self->slots.count; i++) {
        ps_named_slot member = self->slots.items[i];
        if (member.slot.type != type)
            continue;
        ps_text_printf(text, variant->slot_count == first ? "    %s" : ",", ps_scalar_name(type));
        add_wrapped(text, member.name);
        member.slot.offset = variant->struct_bytes;
        slots[variant->slot_count++] = member.slot;
        variant->struct_bytes += ps_scalar_bytes(type);
    }
    if (variant->slot_count > first)
        ps_text_add(text, ";\n");
}

// The largest members come first, so no compiler has a reason to pad. A struct may not be empty.
void ps_emit_argument_struct(ps_emitter *self, ps_variant *variant, ps_text *text) {
    if (!self->slots.count)
        ps_use_param(self, PS_LAUNCH_ZERO);
    ps_slot *slots = PS_NEW_ARRAY(&variant->arena, ps_slot, self->slots.count);
    ps_text_add(text, "\ntypedef struct {\n");
    for (int bytes = 8; bytes; bytes /= 2)
        for (ps_scalar type = 0; type < PS_SCALAR_COUNT; type++)
            if (ps_scalar_bytes(type) == bytes)
                declare_members(self, type, variant, slots, text);
    ps_text_add(text, "} ps_args;\n");
    int alignment = ps_scalar_bytes(slots[0].type);
    variant->slots = slots;
    variant->struct_bytes = (variant->struct_bytes + alignment - 1) / alignment * alignment;
}

void ps_list_buffers(ps_emitter *self, ps_variant *variant) {
    int param_count = self->kernel->signature.param_count;
    int *used = PS_NEW_ARRAY(&variant->arena, int, param_count);
    for (int i = 0; i < param_count; i++)
        if (self->is_param_used[i])
            used[variant->buffer_count++] = i;
    variant->buffer_params = used;
    variant->can_fault = self->can_fault;
    variant->prints = self->prints;
    // Two more for the error buffer and for scratch memory.
    variant->spills = (variant->buffer_count + 2) * POINTER_BYTES + variant->struct_bytes >
                      self->target.argument_bytes;
}

// No pointer says restrict. With it, where a branch loads from either a read-only buffer or one
// that the kernel has just written, NVIDIA's compiler reads both through a cache that misses the
// write.
const char *ps_buffer_list(const ps_emitter *self, bool declares, const char *separator) {
    ps_text list = {.arena = self->arena};
    for (int i = 0; i < self->kernel->signature.param_count; i++) {
        const char *type =
            self->is_param_written[i] ? "__global uchar *" : "__global const uchar *";
        if (self->is_param_used[i])
            ps_text_printf(&list, "%s%s,%s", declares ? type : "", self->buffer_names[i],
                           separator);
    }
    if (self->can_fault)
        ps_text_printf(&list, "%sfaults,%s", declares ? "__global ps_fault_record *" : "",
                       separator);
    if (self->prints)
        ps_text_printf(&list, "%sps_log,%s", declares ? "__global ps_print_log *" : "", separator);
    if (self->unit->has_scratch)
        ps_text_printf(&list, "%sscratch,%s", declares ? "__global uchar *" : "", separator);
    return ps_text_string(&list);
}

// Intel's compiler would run neighbouring work-items as vectors, whose built-ins round differently
// from those of the work-items left over.
void ps_emit_entry_head(const ps_emitter *self, const ps_variant *variant, const char *name,
                        ps_text *text) {
    ps_text_add(text,
                "\n#ifdef cl_intel_vec_len_hint\n__attribute__((intel_vec_len_hint(1)))\n#endif\n");
    ps_text_printf(text, "__kernel void %s(", name);
    const char *list = ps_buffer_list(self, true, "\n");
    for (const char *item = list, *end = NULL; (end = strchr(item, '\n')); item = end + 1) {
        const char *buffer = ps_copy_string(self->arena, item, (size_t)(end - item));
        (item == list ? ps_text_add : add_wrapped)(text, buffer);
    }
    (*list ? add_wrapped : ps_text_add)(text, variant->spills ? "__global const ps_args *spilled) {"
                                                              : "const ps_args args) {");
    ps_text_add(text, variant->spills ? "\n    const ps_args args = *spilled;\n" : "\n");
}

void ps_emit_tables(ps_emitter *self, ps_text *text) {
    for (int i = 0; i < self->tables.count; i++) {
        const ir_memory *table = self->tables.items[i];
        ps_text_printf(text, "\n__constant %s %s[] = {", ps_scalar_name(table->type),
                       ps_memory_name(self, table));
        for (int64_t j = 0; j < ir_memory_span(table, 0); j++)
            ps_text_printf(text, "%s%s,", j % 8 ? " " : "\n    ",
                           ps_cl_literal(self->arena, table->type, table->values[j]));
        ps_text_add(text, "\n};\n");
    }
}
