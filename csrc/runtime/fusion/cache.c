// Merged kernels, kept by their members and links: never by sizes or the values of constants.
#include <stdlib.h>
#include <string.h>

#include "runtime/fusion/state.h"

enum { MAX_ENTRIES = 512 };

typedef struct entry {
    struct entry *next; // Most recently used first.
    ps_module *module;
    int count, link_count;
    const ir_kernel *members[PS_MAX_MEMBERS];
    ir_link links[];
} entry;

static entry *entries;

// Nobody could call one of its members again.
static bool is_obsolete(const entry *known) {
    for (int i = 0; i < known->module->part_count; i++)
        if (known->module->parts[i]->references == known->module->parts[i]->merged_references)
            return true;
    return false;
}

static void evict(void) {
    int kept = 0;
    for (entry **link = &entries; *link;) {
        entry *known = *link;
        if (kept < MAX_ENTRIES && !is_obsolete(known)) {
            kept++;
            link = &known->next;
            continue;
        }
        *link = known->next;
        ps_module_release(known->module);
        free(known);
    }
}

static ps_status merge(entry *added, ps_set members, ps_error *err) {
    ps_translation *translation = ir_merge_kernels(added->members, added->count, added->links);
    if (!translation)
        return ps_error_no_host_memory(err);
    PS_TRY(ps_module_create(translation, &added->module, err));
    ps_module *module = added->module;
    module->parts = calloc((size_t)ps_count(members), sizeof(ps_module *));
    if (!module->parts)
        return ps_error_no_host_memory(err);
    PS_FOR_EACH_SLOT (slot, members) {
        const ps_record *record = ps_fusion.records[slot];
        ps_module *part = ps_module_retain(record->launch.kernel->module);
        part->merged_references++;
        module->parts[module->part_count++] = part;
        if (record->traits->can_fault)
            module->faulting_member = record->signature->name;
    }
    return PS_OK;
}

static ps_status create_entry(const entry *wanted, ps_set members, const ir_link *links,
                              entry **out, ps_error *err) {
    size_t link_bytes = (size_t)wanted->link_count * sizeof *links;
    entry *added = malloc(sizeof *added + link_bytes);
    if (!added)
        return ps_error_no_host_memory(err);
    *added = *wanted;
    memcpy(added->links, links, link_bytes);
    ps_status status = merge(added, members, err);
    if (status == PS_OK) {
        *out = added;
    } else {
        ps_module_release(added->module);
        free(added);
    }
    return status;
}

static bool matches(const entry *known, const entry *wanted, const ir_link *links) {
    return known->count == wanted->count && known->link_count == wanted->link_count &&
           memcmp((const void *)known->members, (const void *)wanted->members,
                  (size_t)wanted->count * sizeof(ir_kernel *)) == 0 &&
           memcmp(known->links, links, (size_t)wanted->link_count * sizeof *links) == 0;
}

ps_status ps_find_merged_kernel(ps_set members, const ir_link *links, int link_count,
                                ps_kernel **found, ps_error *err) {
    entry wanted = {.link_count = link_count};
    PS_FOR_EACH_SLOT (slot, members)
        wanted.members[wanted.count++] = ps_fusion.records[slot]->launch.kernel->ir;
    entry **link = &entries;
    while (*link && !matches(*link, &wanted, links))
        link = &(*link)->next;
    entry *known = *link;
    if (known) {
        *link = known->next;
    } else {
        evict();
        ps_status status = create_entry(&wanted, members, links, &known, err);
        if (!known)
            return status;
    }
    known->next = entries;
    entries = known;
    *found = ps_module_retain(known->module)->kernels;
    return PS_OK;
}
