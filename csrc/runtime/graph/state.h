// What the files of fusion share. A set of held launches is a bit for each, oldest first.
#ifndef PS_RUNTIME_GRAPH_STATE_H
#define PS_RUNTIME_GRAPH_STATE_H

#include "runtime/device/pool.h"
#include "runtime/graph/fusion.h"
#include "runtime/shape/domain.h"

enum {
    PS_MAX_HELD = 64,
    // Limits of one merged kernel. Drivers build larger ones slowly, and they gain little more.
    PS_MAX_MEMBERS = 32,
    PS_MAX_MERGED_FIELDS = 192,
    PS_MAX_MERGED_STREAMS = 112 // OpenCL promises room for 128 pointers.
};

typedef uint64_t ps_set;

static inline ps_set ps_only(int slot) {
    return (ps_set)1 << slot;
}

static inline int ps_first(ps_set set) {
    return __builtin_ctzll(set);
}

static inline int ps_last(ps_set set) {
    return PS_MAX_HELD - 1 - __builtin_clzll(set);
}

static inline bool ps_is_single(ps_set set) {
    return !(set & (set - 1));
}

static inline int ps_count(ps_set set) {
    return __builtin_popcountll(set);
}

// The first slot of `set` from `start` on, or -1.
static inline int ps_next(ps_set set, int start) {
    return start < PS_MAX_HELD && set >> start ? start + ps_first(set >> start) : -1;
}

// The set is worked out again at each step, so slots may leave it meanwhile.
#define PS_FOR_EACH_SLOT(slot, set)                                                                \
    for (int(slot) = ps_next(set, 0); (slot) >= 0; (slot) = ps_next(set, (slot) + 1))

// Why two launches do not merge. notes.c has the words.
typedef enum {
    PS_NO_OBSTACLE,
    PS_APART_SUBSCRIPTS,
    PS_APART_RESULT,
    PS_APART_VIEWS,
    PS_DATA_OBSTACLES, // Those above come from the memory that they share.
    PS_APART_DOMAINS,
    PS_APART_OPTIONS,
    PS_APART_FOLDS,
    PS_APART_SCATTER,
    PS_APART_REPEATS,
    PS_APART_LANES,
    PS_APART_SOLITARY,
    PS_APART_THREADS,
    PS_APART_SIZE,
    PS_APART_ORDER,
    PS_APART_MEMORY,
    PS_APART_FAILURE
} ps_obstacle;

// How a held launch uses one field that is in a buffer.
typedef struct {
    ps_buffer *buffer;
    const ps_plane *plane;
    int field, element_rank;
    ps_obstacle obstacle; // None, if each instance touches just its own element.
    bool writes, is_fresh;
    // These three are set only without an obstacle.
    bool is_dense;     // Elements follow each other as the domain's positions do,
    bool fills_buffer; // and are all of the buffer.
    int64_t elements;
    int view; // During a flush.
} ps_access;

typedef struct {
    char *bytes;
    size_t size;
} ps_value_store;

// A held launch. It has references to its module and buffers, and copies of all else.
typedef struct ps_record {
    struct ps_record *next_spare; // Of its kernel, once it is no longer held.
    int64_t layout;               // A number that stands for its kernel and layout, for ever.
    ps_launch launch;
    ps_submission how;
    const ps_kernel_signature *signature;
    const ir_traits *traits;
    const void *thread;
    int64_t plain_peak;   // The most memory that streams would have taken so far, unfused.
    bool repeats;         // Its frame may run an instance more than once.
    bool is_novel;        // Its layout has just got its number.
    bool has_reported;    // It has run before, so a fault would be no news.
    ps_obstacle obstacle; // The first that kept it from an earlier launch,
    char kept_from[64];   // and that launch's kernel. Set only for an observer.

    // A routine needs none of these, so they wait for ps_survey_record.
    bool is_surveyed;
    bool is_whole; // Its domain is all of the enclosing shape, in order.
    bool is_flat;  // It means the same in any whole domain of that size.
    int64_t size;  // Positions in its domain.
    ps_access *accesses;
    int access_count;

    ps_plane *planes;       // One for each field.
    ps_value_store *values; // One for each parameter.
    ps_argument arguments[];
} ps_record;

#define PS_FOR_EACH_ACCESS(access, record)                                                         \
    for (ps_access * (access) = (record)->accesses;                                                \
         (access) < (record)->accesses + (record)->access_count; (access)++)

// Accesses that are alike: to the same elements of one buffer, in the same way.
typedef struct {
    const ps_access *first; // Until launches begin to run. The next four are copies from it.
    ps_buffer *buffer;
    ps_scalar scalar;
    ps_obstacle obstacle;
    bool fills_buffer;
    int next; // Of the same buffer, or -1.
    ps_set users, writers;

    // While a group's links are made.
    int head; // The first of the group's fields here, or -1.
    bool awaits_store;
} ps_view;

typedef struct {
    ps_record *records[PS_MAX_HELD];
    ps_set held;
    ps_buffer *tracked;    // A list of those that are promised or have users.
    bool knows_savings;    // The count that ps_bytes_saved keeps is up to date.
    bool expects_releases; // Of some buffer.

    // During a flush.
    const void *flusher;
    ps_set pending;    // Those that have yet to run.
    ps_set repeatable; // Those that may stay held afterwards, to fill a spared buffer.
    ps_set running;
    bool is_cancelled; // By a shutdown.
    bool has_views;
    ps_view *views; // Those of the pending launches.
    int view_count, view_capacity;
} ps_fusion_state;

extern ps_fusion_state ps_fusion;

#define PS_FOR_EACH_TRACKED(buffer)                                                                \
    for (ps_buffer * (buffer) = ps_fusion.tracked; (buffer); (buffer) = (buffer)->hold.next)

static inline bool ps_record_writes(const ps_record *record, int param) {
    return ps_role_writes(record->signature->params[param].role);
}

static inline bool ps_record_can_fault(const ps_record *record) {
    return record->traits->can_fault && !record->has_reported;
}

// How much more memory streams may take now, going by the plain calls up to this one.
static inline int64_t ps_headroom(const ps_record *record) {
    return record->plain_peak - record->launch.device->memory.live;
}

// Something other than a held launch refers to it.
static inline bool ps_is_referenced(const ps_buffer *buffer) {
    return buffer->references > buffer->hold.uses;
}

static inline bool ps_is_tracked(const ps_buffer *buffer) {
    return buffer->hold.is_promised || buffer->hold.uses > 0;
}

// Call before a buffer gains a user or a promise.
static inline void ps_track_buffer(ps_buffer *buffer) {
    if (ps_is_tracked(buffer))
        return;
    buffer->hold.is_spared = false;
    buffer->hold.next = ps_fusion.tracked;
    buffer->hold.link = &ps_fusion.tracked;
    if (ps_fusion.tracked)
        ps_fusion.tracked->hold.link = &buffer->hold.next;
    ps_fusion.tracked = buffer;
}

// Call after it loses one.
static inline void ps_untrack_buffer(ps_buffer *buffer) {
    if (ps_is_tracked(buffer))
        return;
    *buffer->hold.link = buffer->hold.next;
    if (buffer->hold.next)
        buffer->hold.next->hold.link = buffer->hold.link;
}

// Whether what the launches of `run` write to the buffer must reach memory.
static inline bool ps_must_store(const ps_buffer *buffer, ps_set run) {
    const ps_buffer_hold *hold = &buffer->hold;
    if (hold->users & ps_fusion.repeatable && hold->writers & ~ps_fusion.repeatable)
        return true;
    return (ps_is_referenced(buffer) && !hold->is_spared) || buffer->is_shared ||
           hold->users & ps_fusion.pending & ~run;
}

// Whether those launches must put something in memory through this view.
static inline bool ps_view_is_stored(const ps_view *view, ps_set run) {
    return view->writers & run && (view->obstacle || ps_must_store(view->buffer, run));
}

// fusion.c
const void *ps_fusion_thread(void);
ps_status ps_run_directly(const ps_launch *launch, const ps_submission *how, ps_error *err);

// layouts.c
// Checks a launch, and copies it to a record that must then be held.
ps_status ps_record_launch(const ps_launch *launch, const ps_submission *how, ps_record **out,
                           ps_error *err);
void ps_retire_record(ps_record *record);
void ps_copy_launch(ps_launch *to, const ps_launch *from);

// records.c
int ps_hold_record(ps_record *record); // Returns its slot. There must be room.
void ps_drop_records(ps_set records);
// Moves the records to the lowest slots.
void ps_pack_records(void);

// accesses.c
void ps_survey_record(ps_record *record);

// promises.c
// Gives a buffer its memory, if that is still only promised. Blocks.
ps_status ps_keep_promise(ps_buffer *buffer, ps_error *err);
ps_status ps_keep_own_promises(ps_error *err); // Blocks.
void ps_cancel_promise(ps_buffer *buffer);
void ps_inherit_memory(ps_buffer *heir, ps_buffer *donor);
// How much more memory streams would take now, had no launch been held.
int64_t ps_bytes_saved(const ps_device *device);
void ps_note_orphan(const ps_buffer *buffer);
// The most that they would have taken since the last ps_forget_plain_peak.
int64_t ps_update_plain_peak(const ps_device *device);
void ps_forget_plain_peak(void);

// flush.c. These block.
// Waits until no other thread is flushing.
ps_status ps_await_flush(ps_error *err);
// `urgent` is a record that must not stay held, or 0. With `spares`, it heeds expected releases.
ps_status ps_flush_held(const char *cause, bool spares, ps_set urgent, ps_error *err);
// The error, once, if another thread's flush had to give up this thread's launches.
ps_status ps_claim_failure(ps_error *err);

// liveness.c
// Drops those of the records that nothing needs. Ones that have run are needed only for buffers
// that they left unfilled.
void ps_drop_unneeded(ps_set records, bool have_run);
// Sets `is_spared` on buffers, and `repeatable`.
void ps_choose_spared(bool spares);

// views.c: how each pending launch relates to the earlier ones.
typedef struct {
    ps_set before[PS_MAX_HELD];   // They run first, or in the same kernel.
    ps_set siblings[PS_MAX_HELD]; // They read the same elements.
    ps_set apart[PS_MAX_HELD][PS_DATA_OBSTACLES];
} ps_relations;

// Finds the views, unless this flush has. False if memory runs out.
bool ps_find_views_once(void);
void ps_find_relations(ps_relations *relations);

// groups.c: fills `groups` in the order in which they are to run, and returns how many there are.
int ps_form_groups(const ps_relations *relations, ps_set urgent, ps_set *groups);
// Whether only their kernels could keep the pending launches from being one group.
bool ps_pending_look_mergeable(void);

// memory.c
// A new output takes over the memory of an input that nothing needs afterwards.
typedef struct {
    ps_buffer *heir, *donor;
} ps_bequest;

typedef struct {
    ps_bequest items[PS_MAX_MERGED_STREAMS];
    int count;
} ps_bequests;

// Chooses the bequests for one launch, and returns the bytes of streams that it needs besides.
int64_t ps_plan_memory(ps_set members, ps_bequests *bequests);
// Whether it would, if it ran by itself and every output got new memory.
bool ps_would_pass_plain_peak(const ps_record *record);
// Whether a promised buffer can have its memory while the launches stay held.
bool ps_fits_before_flush(const ps_buffer *buffer);
// Whether they can run next as one launch, within the plain calls' memory. Chooses the bequests
// too.
bool ps_fits_in_memory(ps_set members, ps_bequests *bequests);
// The longest start of a group that can be the next launch, given what it must store. It is empty
// only if the group does not begin with the first pending launch.
ps_set ps_runnable_part(ps_set group);

// cache.c
typedef struct {
    int count, link_count;
    const ps_kernel *members[PS_MAX_MEMBERS];
    ir_link links[PS_MAX_MERGED_FIELDS];
} ps_recipe;

// It lasts until another is added.
typedef struct {
    ps_module *module;
    const ir_origin *origins; // By parameter.
} ps_merged_kernel;

ps_merged_kernel *ps_find_merged_kernel(const ps_recipe *recipe);
ps_merged_kernel *ps_add_merged_kernel(const ps_recipe *recipe); // NULL if memory runs out.

// One launch of a flush, with all that has been decided for it.
typedef struct {
    ps_set members;
    int lead;                       // The slot of the one whose domain it has.
    const ps_merged_kernel *kernel; // NULL for a single member.
    ps_bequests bequests;
} ps_step;

// steps.c
// Succeeds only if these have been merged in the same way before, and fit in memory.
bool ps_plan_known_merge(ps_step *step, ps_set members);
bool ps_plan_step(ps_step *step, ps_set members); // False if memory runs out.

// run.c: gives the members' buffers what memory they need, and queues them as one launch. Blocks.
ps_status ps_run_step(const ps_step *step, ps_error *err);

// situation.c
enum { PS_SITUATION_WORDS = 2048, PS_SITUATION_BUFFERS = PS_SITUATION_WORDS / 2 };

typedef struct {
    int word_count, buffer_count;
    int64_t words[PS_SITUATION_WORDS];
    ps_buffer *buffers[PS_SITUATION_BUFFERS]; // By their `hold.number`.
    int64_t offsets[PS_SITUATION_BUFFERS];    // Of the first argument in each.
} ps_situation;

// Of a flush that is about to run the pending launches. False if it cannot be described.
bool ps_describe_situation(ps_situation *self, ps_set urgent);

// routines.c
// True if there is a routine to follow. Otherwise the steps that follow may be learnt as one.
bool ps_begin_routine(ps_set urgent);
// While launches are pending. False if the routine no longer fits, which is then forgotten.
bool ps_recall_step(ps_step *step);
void ps_learn_step(ps_step *step);
// Says that the steps still to come may not follow from the situation that the flush began in.
void ps_spoil_routine(void);
void ps_end_routine(void);
void ps_forget_routines(void); // Not while one is being followed.

// notes.c: these cost little when nobody is observing.
bool ps_is_observed(void);
void ps_note_direct_launch(const ps_launch *launch);
void ps_note_obstacle(int slot, int other, ps_obstacle obstacle);
void ps_note_run(ps_set members);
void ps_note_dropped(const ps_record *record);
void ps_note_flush(const char *cause);

#endif
