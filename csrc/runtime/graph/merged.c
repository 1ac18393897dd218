// Merged kernels, kept by their members and links: never by sizes or the values of constants.
#include <stdlib.h>
#include <string.h>

#include "runtime/graph/state.h"

enum { MAX_ENTRIES = 512 };

typedef struct entry {
    struct entry *next; // Most recently used first.
    ps_merged_kernel merged;
    int count;
    const ps_kernel *members[PS_MAX_MEMBERS];
    ir_link links[];
} entry;

static entry *entries;

// Nobody could call one of its members again.
static bool is_obsolete(const ps_module *module) {
    for (int i = 0; i < module->part_count; i++)
        if (module->parts[i]->references == module->parts[i]->merged_references)
            return true;
    return false;
}

static void evict(void) {
    int kept = 0;
    for (entry **link = &entries; *link;) {
        entry *known = *link;
        if (kept < MAX_ENTRIES && !is_obsolete(known->merged.kernel->module)) {
            kept++;
            link = &known->next;
            continue;
        }
        *link = known->next;
        ps_module_release(known->merged.kernel->module);
        free(known);
    }
}

// The merged kernel points into its members.
static bool retain_members(const entry *self, ps_module *module) {
    module->parts = (ps_module **)calloc(PS_MAX_MEMBERS, sizeof(ps_module *));
    for (int i = 0; module->parts && i < self->count; i++) {
        module->parts[module->part_count++] = ps_module_retain(self->members[i]->module);
        self->members[i]->module->merged_references++;
    }
    return module->parts != NULL;
}

static bool merge(entry *self) {
    const ir_kernel *members[PS_MAX_MEMBERS];
    for (int i = 0; i < self->count; i++)
        members[i] = self->members[i]->ir;
    ps_translation *translation =
        ir_merge_kernels(members, self->count, self->links, &self->merged.origins);
    ps_module *module = NULL;
    ps_error err;
    if (!translation || ps_module_create(translation, &module, &err) != PS_OK)
        return false;
    self->merged.kernel = module->kernels;
    if (retain_members(self, module))
        return true;
    ps_module_release(module);
    return false;
}

static entry *create_entry(const ps_command *launch) {
    size_t link_bytes = (size_t)launch->link_count * sizeof(ir_link);
    entry *added = calloc(1, sizeof *added + link_bytes);
    if (!added)
        return NULL;
    PS_FOR_EACH_NODE (node, launch->members)
        added->members[added->count++] = ps_graph.nodes[node]->launch.kernel;
    memcpy(added->links, launch->links, link_bytes);
    if (merge(added))
        return added;
    free(added);
    return NULL;
}

static bool matches(const entry *known, const ps_command *launch) {
    int count = 0;
    PS_FOR_EACH_NODE (node, launch->members)
        if (known->members[count++] != ps_graph.nodes[node]->launch.kernel)
            return false;
    return count == known->count &&
           memcmp(known->links, launch->links, (size_t)launch->link_count * sizeof(ir_link)) == 0;
}

const ps_merged_kernel *ps_find_merged_kernel(const ps_command *launch) {
    entry **link = &entries;
    while (*link && !matches(*link, launch))
        link = &(*link)->next;
    entry *found = *link;
    if (found) {
        *link = found->next;
    } else {
        evict();
        if (!(found = create_entry(launch)))
            return NULL;
    }
    found->next = entries;
    entries = found;
    return &found->merged;
}
