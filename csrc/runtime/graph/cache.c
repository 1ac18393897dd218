// Merged kernels, kept by their members and links: never by sizes or the values of constants.
#include <stdlib.h>
#include <string.h>

#include "runtime/graph/state.h"

enum { MAX_ENTRIES = 512 };

typedef struct entry {
    struct entry *next; // Most recently used first.
    ps_merged_kernel kernel;
    ps_recipe recipe;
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
        if (kept < MAX_ENTRIES && !is_obsolete(known->kernel.module)) {
            kept++;
            link = &known->next;
            continue;
        }
        *link = known->next;
        ps_module_release(known->kernel.module);
        free(known);
    }
}

static bool merge(const ps_recipe *recipe, ps_merged_kernel *merged) {
    const ir_kernel *members[PS_MAX_MEMBERS];
    for (int i = 0; i < recipe->count; i++)
        members[i] = recipe->members[i]->ir;
    ps_translation *translation =
        ir_merge_kernels(members, recipe->count, recipe->links, &merged->origins);
    ps_error err;
    if (!translation || ps_module_create(translation, &merged->module, &err) != PS_OK)
        return false;
    ps_module *module = merged->module;
    module->parts = calloc(PS_MAX_MEMBERS, sizeof(ps_module *));
    for (int i = 0; module->parts && i < recipe->count; i++) {
        const ps_kernel *member = recipe->members[i];
        module->parts[module->part_count++] = ps_module_retain(member->module);
        member->module->merged_references++;
    }
    return module->parts != NULL;
}

ps_merged_kernel *ps_add_merged_kernel(const ps_recipe *recipe) {
    ps_forget_routines(); // They point to entries, and would hide from this list which are in use.
    evict();
    entry *added = malloc(sizeof *added);
    if (!added)
        return NULL;
    *added = (entry){.next = entries, .recipe = *recipe};
    if (!merge(recipe, &added->kernel)) {
        ps_module_release(added->kernel.module);
        free(added);
        return NULL;
    }
    entries = added;
    return &added->kernel;
}

static bool are_equal(const ps_recipe *a, const ps_recipe *b) {
    if (a->count != b->count)
        return false;
    for (int i = 0; i < a->count; i++)
        if (a->members[i] != b->members[i])
            return false;
    return memcmp(a->links, b->links, (size_t)a->link_count * sizeof *a->links) == 0;
}

ps_merged_kernel *ps_find_merged_kernel(const ps_recipe *recipe) {
    entry **link = &entries;
    while (*link && !are_equal(&(*link)->recipe, recipe))
        link = &(*link)->next;
    entry *known = *link;
    if (!known)
        return NULL;
    *link = known->next;
    known->next = entries;
    entries = known;
    return &known->kernel;
}
