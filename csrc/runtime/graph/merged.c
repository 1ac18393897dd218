// Merged kernels, kept by their members and how those are joined: never by sizes or the values of
// constants.
#include "runtime/graph/merged.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ENTRIES = 512 };

typedef struct entry {
    struct entry *next; // Most recently used first.
    ps_merged_kernel merged;
    ir_merge merge; // It points to what follows.
    const ir_kernel *members[PS_MAX_NODES];
    ir_recomputation recomputation;
    ir_link links[]; // And then any supplies.
} entry;

static entry *entries;

static void evict(void) {
    int kept = 0;
    for (entry **link = &entries; *link;) {
        entry *known = *link;
        if (kept < MAX_ENTRIES && !ps_module_is_obsolete(known->merged.kernel->module)) {
            kept++;
            link = &known->next;
            continue;
        }
        *link = known->next;
        ps_module_release(known->merged.kernel->module);
        free(known);
    }
}

typedef struct {
    const ir_merge *merge;
    const ir_origin **origins;
} recipe;

static const ir_kernel *make_kernel(ps_context *context, const void *argument) {
    const recipe *from = argument;
    const ir_merge *merge = from->merge;
    if (merge->recomputation)
        return ir_recompute(context, merge, from->origins);
    return ir_fuse(context, merge->members, merge->count, merge->links, from->origins);
}

static bool merge(entry *self, const ps_kernel *const *members) {
    ps_translation *translation =
        ps_make_kernel(make_kernel, &(recipe){&self->merge, &self->merged.origins});
    ps_module *module = NULL;
    ps_error err;
    if (!translation || ps_module_create(translation, &module, &err) != PS_OK)
        return false;
    self->merged.kernel = module->kernels;
    ps_module *parts[PS_MAX_NODES];
    for (int i = 0; i < self->merge.count; i++)
        parts[i] = members[i]->module;
    if (ps_module_retain_parts(module, parts, self->merge.count))
        return true;
    ps_module_release(module);
    return false;
}

static entry *create_entry(const ps_command *launch, const ps_kernel *const *members) {
    size_t links = (size_t)launch->link_count;
    entry *added = calloc(1, sizeof *added + links * (sizeof(ir_link) + sizeof(ir_supply)));
    if (!added)
        return NULL;
    added->merge =
        (ir_merge){.members = added->members,
                   .count = ps_set_count(launch->members),
                   .link_count = launch->link_count,
                   .links = memcpy(added->links, launch->links, links * sizeof(ir_link))};
    for (int i = 0; i < added->merge.count; i++)
        added->members[i] = members[i]->ir;
    if (launch->recomputation) {
        added->recomputation = launch->recomputation->plan;
        added->merge.recomputation = &added->recomputation;
        added->merge.supplies =
            memcpy(added->links + links, launch->supplies, links * sizeof(ir_supply));
    }
    if (merge(added, members))
        return added;
    free(added);
    return NULL;
}

static bool matches(const ir_merge *known, const ps_command *launch,
                    const ps_kernel *const *members) {
    size_t links = (size_t)launch->link_count;
    if (known->link_count != launch->link_count || known->count != ps_set_count(launch->members) ||
        !known->recomputation != !launch->recomputation)
        return false;
    for (int i = 0; i < known->count; i++)
        if (known->members[i] != members[i]->ir)
            return false;
    if (memcmp(known->links, launch->links, links * sizeof(ir_link)) != 0)
        return false;
    return !known->recomputation ||
           (!memcmp(known->recomputation, &launch->recomputation->plan, sizeof(ir_recomputation)) &&
            !memcmp(known->supplies, launch->supplies, links * sizeof(ir_supply)));
}

const ps_merged_kernel *ps_find_merged_kernel(const ps_command *launch,
                                              const ps_kernel *const *members) {
    entry **link = &entries;
    while (*link && !matches(&(*link)->merge, launch, members))
        link = &(*link)->next;
    entry *found = *link;
    if (found) {
        *link = found->next;
    } else {
        evict();
        if (!(found = create_entry(launch, members)))
            return NULL;
    }
    found->next = entries;
    entries = found;
    return &found->merged;
}
