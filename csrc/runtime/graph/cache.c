// Command lists, kept by the snapshots that they were planned from.
//
// The planner is pure, so an entry is never out of date. It refers to no kernel, value or buffer.
#include <stdlib.h>
#include <string.h>

#include "runtime/graph/state.h"

enum { BUCKETS = 64, BUCKET_ENTRIES = 4 };

typedef struct {
    uint64_t hash;
    ps_snapshot *key; // NULL in an empty entry.
    ps_command_list *list;
    bool has_run;
} entry;

static entry buckets[BUCKETS][BUCKET_ENTRIES]; // In each, the most recently used comes first.
static entry *latest;

static uint64_t hash_of(const ps_snapshot *snapshot) {
    uint64_t hash = 0;
    for (int64_t done = 0; done < snapshot->size; done += sizeof hash) {
        uint64_t word;
        memcpy(&word, (const char *)snapshot + done, sizeof word);
        hash = (hash << 5 | hash >> 59) + word;
    }
    return (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
}

static bool has_key(const entry *known, uint64_t hash, const ps_snapshot *snapshot) {
    return known->key && known->hash == hash && known->key->size == snapshot->size &&
           memcmp(known->key, snapshot, (size_t)snapshot->size) == 0;
}

static void replace(entry *old, uint64_t hash, const ps_snapshot *snapshot) {
    free(old->key);
    free(old->list);
    old->hash = hash;
    old->has_run = false;
    old->list = ps_plan_commands(snapshot);
    ps_snapshot *key = old->list ? malloc((size_t)snapshot->size) : NULL;
    old->key = key ? memcpy(key, snapshot, (size_t)snapshot->size) : NULL;
}

const ps_command_list *ps_find_commands(const ps_snapshot *snapshot) {
    uint64_t hash = hash_of(snapshot);
    entry *bucket = buckets[hash % BUCKETS];
    int place = 0;
    while (place < BUCKET_ENTRIES && !has_key(&bucket[place], hash, snapshot))
        place++;
    if (place == BUCKET_ENTRIES)
        replace(&bucket[--place], hash, snapshot);
    entry found = bucket[place];
    memmove(bucket + 1, bucket, (size_t)place * sizeof *bucket);
    bucket[0] = found;
    latest = bucket;
    return found.list;
}

bool ps_claim_first_run(void) {
    bool is_first = !latest->has_run;
    latest->has_run = true;
    return is_first;
}
