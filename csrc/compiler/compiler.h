// The translator's interface. It needs no device, keeps no global state, and never exits or prints.
#ifndef PS_COMPILER_COMPILER_H
#define PS_COMPILER_COMPILER_H

#include "compiler/front/front.h"
#include "compiler/types/signature.h"

typedef struct {
    bool fast_math, checked, optimize;
} ps_options;

typedef struct {
    const char *name;
    bool is_entry_point;
    const ps_diagnostic *error;           // NULL if it is sound.
    const ps_kernel_signature *signature; // These two are set for a sound entry point.
    const struct ir_kernel *ir;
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

// Returns NULL only when memory or threads run out. The caller owns the result. The work is done on
// another thread, but source->read_file is called on this one.
ps_translation *ps_translate(const ps_source *source, ps_options options);
void ps_translation_free(ps_translation *translation);

#endif
