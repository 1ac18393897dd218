// A translated source file, with the programs that have been built from its kernels.
#ifndef PS_RUNTIME_LAUNCH_MODULE_H
#define PS_RUNTIME_LAUNCH_MODULE_H

#include "base/error.h"
#include "compiler/compiler.h"
#include "compiler/passes/fuse.h"

typedef struct ps_module ps_module;

enum { PS_KEPT_STENCILS = 8 };

// Lives as long as its module.
typedef struct ps_kernel {
    ps_module *module;
    const ps_kernel_signature *signature; // NULL unless it is a sound entry point.
    const struct ir_kernel *ir;
    struct ps_built_variant *variants;             // Most recently used first.
    struct ir_stencil *stencils[PS_KEPT_STENCILS]; // See stencils.h.

    struct ps_kernel *next_derived; // A chain of those that derived.c has made from it.
} ps_kernel;

struct ps_module {
    int references;
    uint64_t serial; // Unlike its address, never that of another module.
    ps_translation *translation;
    // A merged kernel has a module of its own, with a reference to each of its members' modules.
    ps_module **parts;
    int part_count;
    int merged_references; // How many of this one's references are of that kind.
    ps_kernel kernels[];   // One for each of translation->kernels.
};

// Takes over `translation`, on failure too. On success the caller owns a reference to *out.
ps_status ps_module_create(ps_translation *translation, ps_module **out, ps_error *err);
ps_module *ps_module_retain(ps_module *module);
void ps_module_release(ps_module *module); // NULL is allowed.
// For the module of a kernel that is made from others', and points into them.
bool ps_module_retain_parts(ps_module *module, ps_module *const *parts, int count);
bool ps_module_is_obsolete(const ps_module *module); // Nobody could call one of its parts again.

// The only kernel in `text`, which is Brook of the runtime's own. It is translated into *module if
// that is NULL, and kept there for the life of the process.
ps_status ps_builtin_kernel(ps_module **module, const char *text, ps_kernel **kernel,
                            ps_error *err);

#endif
