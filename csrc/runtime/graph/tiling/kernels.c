// The kernels of time tiles, kept by their tilings.
#include <stdlib.h>
#include <string.h>

#include "runtime/graph/tiling/state.h"

enum { MAX_ENTRIES = 64 };

typedef struct entry {
    struct entry *next; // Most recently used first.
    ps_module *module;
    bool has_failed;
    ps_tiling tiling;
    uint8_t outcomes[]; // Those of its stages.
} entry;

static entry *entries;

static size_t outcome_bytes(const ps_stage *stage) {
    return (size_t)stage->kernel->element->id_count;
}

static bool matches(const ps_tiling *a, const ps_tiling *b) {
    bool are_equal = memcmp(a, b, offsetof(ps_tiling, stages)) == 0;
    for (int i = 0; are_equal && i < a->stage_count; i++) {
        const ps_stage *ours = &a->stages[i], *theirs = &b->stages[i];
        are_equal = ours->kernel == theirs->kernel && ours->has_interior == theirs->has_interior &&
                    ours->tiled == theirs->tiled && ours->fresh == theirs->fresh &&
                    ours->by_value == theirs->by_value &&
                    memcmp(ours->outcomes, theirs->outcomes, outcome_bytes(ours)) == 0;
    }
    return are_equal;
}

static void evict(void) {
    int kept = 0;
    for (entry **link = &entries; *link;) {
        entry *known = *link;
        if (kept < MAX_ENTRIES && !ps_module_is_obsolete(known->module)) {
            kept++;
            link = &known->next;
            continue;
        }
        *link = known->next;
        ps_module_release(known->module);
        free(known);
    }
}

static const ir_kernel *write_kernel(ps_context *context, const void *tiling) {
    return ps_write_time_tiles(context, tiling);
}

static ps_module *create_module(void) {
    ps_module *parts[PS_MAX_STAGES], *module = NULL;
    for (int i = 0; i < ps_loop.tiling.stage_count; i++)
        parts[i] = ps_graph.nodes[ps_loop.stages[i].model]->launch.kernel->module;
    ps_translation *translation = ps_make_kernel(write_kernel, &ps_loop.tiling);
    ps_error ignored;
    if (!translation || ps_module_create(translation, &module, &ignored) != PS_OK)
        return NULL;
    if (ps_module_retain_parts(module, parts, ps_loop.tiling.stage_count))
        return module;
    ps_module_release(module);
    return NULL;
}

static entry *create_entry(const ps_tiling *tiling) {
    size_t bytes = sizeof(entry);
    for (int i = 0; i < tiling->stage_count; i++)
        bytes += outcome_bytes(&tiling->stages[i]);
    entry *added = malloc(bytes);
    ps_module *module = added ? create_module() : NULL;
    if (!module) {
        free(added);
        return NULL;
    }
    *added = (entry){.module = module, .tiling = *tiling};
    uint8_t *next = added->outcomes;
    for (int i = 0; i < tiling->stage_count; i++) {
        ps_stage *stage = &added->tiling.stages[i];
        stage->outcomes = memcpy(next, stage->outcomes, outcome_bytes(stage));
        next += outcome_bytes(stage);
    }
    return added;
}

ps_kernel *ps_find_tile_kernel(void) {
    entry **link = &entries;
    while (*link && !matches(&(*link)->tiling, &ps_loop.tiling))
        link = &(*link)->next;
    entry *found = *link;
    if (found) {
        *link = found->next;
    } else {
        evict();
        if (!(found = create_entry(&ps_loop.tiling)))
            return NULL;
    }
    found->next = entries;
    entries = found;
    return found->has_failed ? NULL : found->module->kernels;
}

void ps_give_up_tile_kernel(void) {
    entries->has_failed = true;
}
