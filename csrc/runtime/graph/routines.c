// A function that is called again mostly finds the same situation at each flush. The steps that
// were decided for it then are kept as a routine and taken again.
#include <stdlib.h>
#include <string.h>

#include "runtime/graph/state.h"

enum { MAX_ROUTINES = 64 };

typedef struct kept_step {
    struct kept_step *next;
    ps_set members;
    int lead, bequest_count;
    int64_t headroom; // When it was decided.
    const ps_merged_kernel *kernel;
    struct {
        int heir, donor; // As the situation numbers them.
    } bequests[];
} kept_step;

typedef struct {
    kept_step *steps;
    int word_count;
    int64_t words[];
} routine;

// Most recently used first. The digest of its words saves a visit to most that do not match.
static struct {
    uint64_t digest;
    routine *routine;
} known[MAX_ROUTINES];
static int known_count;

// One thread flushes at a time.
static ps_situation situation;
static uint64_t digest;
static kept_step *next_step; // Of the routine that is being followed, which is the first.
static routine *draft;       // The one that is being learnt,
static kept_step **draft_end;
static bool is_draft_spoilt;

static void free_routine(routine *self) {
    while (self->steps) {
        kept_step *step = self->steps;
        self->steps = step->next;
        free(step);
    }
    free(self);
}

static void move_to_front(int index, routine *self) {
    if (index > 0)
        memmove(known + 1, known, (size_t)index * sizeof *known);
    known->digest = digest;
    known->routine = self;
}

static routine *find_routine(void) {
    digest = 0;
    for (int i = 0; i < situation.word_count; i++)
        digest = 3 * digest + (uint64_t)situation.words[i];
    for (int i = 0; i < known_count; i++) {
        routine *self = known[i].routine;
        if (known[i].digest == digest && self->word_count == situation.word_count &&
            memcmp(self->words, situation.words, (size_t)self->word_count * sizeof(int64_t)) == 0) {
            move_to_front(i, self);
            return self;
        }
    }
    return NULL;
}

static void start_draft(void) {
    size_t word_bytes = (size_t)situation.word_count * sizeof(int64_t);
    if (!(draft = malloc(sizeof *draft + word_bytes)))
        return;
    *draft = (routine){.word_count = situation.word_count};
    memcpy(draft->words, situation.words, word_bytes);
    draft_end = &draft->steps;
    is_draft_spoilt = false;
}

bool ps_begin_routine(ps_set urgent) {
    if (ps_is_observed() || !ps_describe_situation(&situation, urgent))
        return false;
    const routine *found = find_routine();
    if (found)
        next_step = found->steps;
    else
        start_draft();
    return found != NULL;
}

bool ps_recall_step(ps_step *step) {
    kept_step *kept = next_step;
    // Streams that are none of the flush's may come and go while it blocks.
    if (kept->headroom != ps_headroom(ps_fusion.records[kept->lead])) {
        free_routine(known->routine);
        memmove(known, known + 1, (size_t)--known_count * sizeof *known);
        return false;
    }
    next_step = kept->next;
    step->members = kept->members;
    step->lead = kept->lead;
    step->kernel = kept->kernel;
    step->bequests.count = kept->bequest_count;
    for (int i = 0; i < kept->bequest_count; i++)
        step->bequests.items[i] = (ps_bequest){situation.buffers[kept->bequests[i].heir],
                                               situation.buffers[kept->bequests[i].donor]};
    return true;
}

void ps_learn_step(ps_step *step) {
    if (!draft || is_draft_spoilt)
        return;
    const ps_bequests *bequests = &step->bequests;
    kept_step *kept = malloc(sizeof *kept + (size_t)bequests->count * sizeof *kept->bequests);
    if (!kept) {
        is_draft_spoilt = true;
        return;
    }
    kept->next = NULL;
    kept->members = step->members;
    kept->lead = step->lead;
    kept->headroom = ps_headroom(ps_fusion.records[step->lead]);
    kept->kernel = step->kernel;
    kept->bequest_count = bequests->count;
    for (int i = 0; i < bequests->count; i++) {
        kept->bequests[i].heir = bequests->items[i].heir->hold.number;
        kept->bequests[i].donor = bequests->items[i].donor->hold.number;
    }
    *draft_end = kept;
    draft_end = &kept->next;
}

void ps_spoil_routine(void) {
    is_draft_spoilt = true;
}

void ps_end_routine(void) {
    if (!draft)
        return;
    if (is_draft_spoilt) {
        free_routine(draft);
    } else {
        if (known_count == MAX_ROUTINES)
            free_routine(known[--known_count].routine);
        move_to_front(known_count++, draft);
    }
    draft = NULL;
}

void ps_forget_routines(void) {
    while (known_count > 0)
        free_routine(known[--known_count].routine);
    is_draft_spoilt = true;
}
