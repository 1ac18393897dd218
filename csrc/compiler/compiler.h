// The translator's interface. It needs no device, keeps no global state, and never exits or prints.
#ifndef PS_COMPILER_COMPILER_H
#define PS_COMPILER_COMPILER_H

#include "compiler/front/front.h"
#include "compiler/passes/fuse.h"
#include "compiler/passes/pipeline.h"

typedef struct {
    const char *name;
    bool is_entry_point;
    const ps_diagnostic *error;           // NULL if it is sound.
    const ps_kernel_signature *signature; // These two are set for a sound entry point.
    const ir_kernel *ir;
    const ps_template_outline *outline; // In their place, for a template.
    ps_excerpt comment, text;
} ps_translated_kernel;

// Immutable once made, so any thread may read it.
typedef struct {
    const ps_diagnostic *error; // An error outside any kernel; then there are no kernels.
    const ps_translated_kernel *kernels;
    const ps_named_struct *structs;
    const ps_diagnostic *const *warnings;
    const ps_export *exports;
    int kernel_count, struct_count, warning_count, export_count;
    ps_arena arena;
} ps_translation;

// Returns NULL only when memory or threads run out. The caller owns the result. The work may move
// to another thread, but source->read_file is called on this one.
ps_translation *ps_translate(const ps_source *source, ps_options options);
// A translation that holds the one kernel that `make` makes from others. The caller owns it. NULL
// if memory runs out.
typedef const ir_kernel *ps_kernel_maker(ps_context *context, const void *recipe);
ps_translation *ps_make_kernel(ps_kernel_maker *make, const void *recipe);
void ps_translation_free(ps_translation *translation);

// The IR of a kernel from ps_translate, as `pass` leaves it: empty if there is no such pass. The
// caller frees it. NULL if memory runs out.
char *ps_print_ir(const ir_kernel *kernel, const char *pass);

#endif
