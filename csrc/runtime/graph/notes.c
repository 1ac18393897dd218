// Says in words what each flush does, for whoever observes this thread.
#include <stdio.h>

#include "runtime/graph/state.h"

enum { NOTE_BYTES = 2048 };

static _Thread_local const ps_fusion_observer *observer;

static const char *const obstacles[] = {
    [PS_APART_SUBSCRIPTS] = "one gathers from or scatters to a stream that the other uses, so "
                            "that stream must be complete in memory",
    [PS_APART_RESULT] = "one uses a stream that the other reduces, scans or writes into, which is "
                        "complete only when that launch ends",
    [PS_APART_VIEWS] = "one uses what the other writes at other positions: through another view, "
                       "broadcast, resized or as a constant",
    [PS_APART_DOMAINS] = "their domains differ",
    [PS_APART_OPTIONS] = "they were compiled with different fast_math or optimize",
    [PS_APART_FOLDS] = "both launches reduce, scan or push, and not in a way that can be joined",
    [PS_APART_SCATTER] = "a scatter cannot share a launch with another kernel that reduces, scans "
                         "or pushes",
    [PS_APART_REPEATS] = "a scan, a vout or a checked reduction may compute an element twice, so "
                         "it takes in only earlier maps that have no loop and store nothing",
    [PS_APART_LANES] = "one would take the other's math functions out of the CPU's vector lanes, "
                       "where they round differently",
    [PS_APART_SOLITARY] = "one has groups, an empty domain, or outputs beside its accumulators",
    [PS_APART_THREADS] = "different threads called them",
    [PS_APART_SIZE] = "the merged kernel would be too large",
    [PS_APART_ORDER] = "another launch must run between them",
    [PS_APART_MEMORY] = "merged, they would need more memory at once than the plain calls do",
    [PS_APART_FAILURE] = "the merged kernel could not be built or given its memory"};

const ps_fusion_observer *ps_fusion_observe(const ps_fusion_observer *new_observer) {
    const ps_fusion_observer *old = observer;
    observer = new_observer;
    return old;
}

bool ps_is_observed(void) {
    return observer != NULL;
}

typedef struct {
    char text[NOTE_BYTES];
    int length;
} line;

static void PS_PRINTF(2, 3) add(line *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int added = vsnprintf(self->text + self->length, (size_t)(NOTE_BYTES - self->length), format,
                          arguments);
    va_end(arguments);
    if (added > 0)
        self->length = self->length + added < NOTE_BYTES ? self->length + added : NOTE_BYTES - 1;
}

static void send(ps_note_kind kind, int count, const line *note) {
    observer->note(observer->user, kind, count, note->text);
}

static void add_domain(line *note, const ps_domain *domain) {
    add(note, ", over (");
    for (int axis = 0; axis < domain->rank; axis++)
        add(note, "%s%lld", axis ? ", " : "", (long long)domain->count[axis]);
    add(note, "%s)", domain->rank == 1 ? "," : "");
}

void ps_note_direct_launch(const ps_launch *launch) {
    if (!observer)
        return;
    line note = {0};
    add(&note, "%s", launch->kernel->signature->name);
    add_domain(&note, &launch->domain);
    send(PS_NOTE_LAUNCH, 1, &note);
}

void ps_note_obstacle(int slot, int other, ps_obstacle obstacle) {
    ps_record *record = ps_fusion.records[slot];
    if (!observer || record->obstacle)
        return;
    record->obstacle = obstacle;
    (void)snprintf(record->kept_from, sizeof record->kept_from, "%s",
                   ps_fusion.records[other]->signature->name);
}

static void note_members(ps_set members) {
    line note = {0};
    for (ps_set rest = members; rest;) {
        const ps_record *record = ps_fusion.records[ps_first(rest)];
        int repeats = 0;
        add(&note, "%s%s", rest == members ? "" : " + ", record->signature->name);
        for (; rest && ps_fusion.records[ps_first(rest)]->signature == record->signature;
             rest &= rest - 1)
            repeats++;
        if (repeats > 1)
            add(&note, " (%d times)", repeats);
    }
    add_domain(&note, &ps_fusion.records[ps_last(members)]->launch.domain);
    send(PS_NOTE_LAUNCH, ps_count(members), &note);
}

// Of an output that another member reads.
static void note_intermediate(const ps_record *record, int param, ps_set members) {
    const ps_buffer *buffer = record->arguments[param].buffer;
    const char *fate = "is never stored";
    if (ps_is_referenced(buffer) && !buffer->hold.is_spared)
        fate = "is stored too, because it is still referenced";
    else if (ps_must_store(buffer, members))
        fate = "is stored too, because a later launch uses it";
    line note = {0};
    add(&note, "'%s' of %s %s", record->signature->params[param].name, record->signature->name,
        fate);
    send(PS_NOTE_DETAIL, 0, &note);
}

// `said` is a bit set of the obstacles that have been given for this launch.
static void note_details(int slot, ps_set members, unsigned *said) {
    const ps_record *record = ps_fusion.records[slot];
    if (record->obstacle && !(*said >> record->obstacle & 1)) {
        *said |= 1U << record->obstacle;
        line note = {0};
        add(&note, "%s stays apart from %s: %s", record->signature->name, record->kept_from,
            obstacles[record->obstacle]);
        send(PS_NOTE_DETAIL, 0, &note);
    }
    for (int i = 0; i < record->signature->param_count; i++) {
        const ps_buffer *buffer = record->arguments[i].buffer;
        if (buffer && record->signature->params[i].role == PS_ROLE_OUTPUT &&
            ps_last(buffer->hold.users & members) > slot)
            note_intermediate(record, i, members);
    }
}

void ps_note_run(ps_set members) {
    if (!observer)
        return;
    note_members(members);
    unsigned said = 0;
    PS_FOR_EACH_SLOT (slot, members)
        note_details(slot, members, &said);
}

void ps_note_dropped(const ps_record *record) {
    if (observer && !record->has_reported)
        observer->note(observer->user, PS_NOTE_DROPPED, 1, record->signature->name);
}

void ps_note_flush(const char *cause) {
    if (observer)
        observer->note(observer->user, PS_NOTE_FLUSH, 0, cause);
}
