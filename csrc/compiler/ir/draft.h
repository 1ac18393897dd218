// A kernel that is still being made. Lowering and the passes change it; once they hand it over as a
// const ir_kernel, any thread may read it.
#ifndef PS_COMPILER_IR_DRAFT_H
#define PS_COMPILER_IR_DRAFT_H

#include "base/text.h"
#include "compiler/ir/kernel.h"

// A request for the IR as one pass leaves it.
typedef struct {
    const char *pass;
    ps_text text;
} ir_dump;

typedef struct {
    ps_context *context;
    ps_arena *arena;
    ir_kernel *kernel;
    ir_dump *dump; // Most often NULL.
    // The kernel's own arrays, to change. Adding to one may move it.
    ps_param *params;
    ps_field *fields;
    const ir_memory **memories;
    ir_site *sites;
    int param_room, field_room, memory_room, site_room;
} ir_draft;

// A copy of `model`, with which it shares only what never changes.
ir_draft ir_start_draft(ps_context *context, const ir_kernel *model);

// Each returns the index of what it adds. A parameter starts with no fields, and a field joins the
// last parameter.
int ir_add_param(ir_draft *draft, ps_param param);
int ir_add_field(ir_draft *draft, ps_field field, const char *name);
int ir_add_site(ir_draft *draft, ir_site site);
// Gives a field a new memory, to suit its shape and its parameter's role.
void ir_renew_memory(ir_draft *draft, int field, const char *name);

#endif
