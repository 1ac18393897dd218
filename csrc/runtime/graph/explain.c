// Says in words what each flush does, for whoever observes this thread.
#include <stdio.h>

#include "runtime/graph/state.h"
#include "runtime/launch/bands.h"

enum { NOTE_BYTES = 2048 };

static _Thread_local const ps_graph_observer *observer;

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
    [PS_APART_COLUMNS] = "a reduction joins the user of its result only along whole rows, whose "
                         "elements are neighbours in memory",
    [PS_APART_FEW_ROWS] = "the reduction's rows are too long and too few to take each in one piece",
    [PS_APART_SWEEPS] =
        "joined with the reduction, one would run several times for each element, "
        "and it is too costly for that, or has a long loop, a scatter, arrays or initial=",
    [PS_APART_SCATTER] = "a scatter cannot share a launch with another kernel that reduces, scans "
                         "or pushes",
    [PS_APART_REPEATS] = "a scan, a vout or a checked reduction may compute an element twice, so "
                         "it takes in only earlier maps that have no loop and store nothing",
    [PS_APART_LANES] = "one would take the other's math functions out of the CPU's vector lanes, "
                       "where they round differently",
    [PS_APART_PRODUCT] = "one is a long product, which is staged only in a map that has no scatter "
                         "and no local array",
    [PS_APART_SOLITARY] = "one has groups, an empty domain, or outputs beside its accumulators",
    [PS_APART_THREADS] = "different threads called them",
    [PS_APART_SIZE] = "the merged kernel would be too large, or too slow to build",
    [PS_APART_ORDER] = "another launch must run between them",
    [PS_APART_MEMORY] = "merged, they would need more memory at once than the plain calls do",
    [PS_APART_EFFECTS] =
        "one reads the other's results at other positions, but cannot compute them "
        "there: that kernel can fault, scatters, or has a stream of arrays, an "
        "open-ended loop or a flat position",
    [PS_APART_LAYOUT] = "one reads the other's results at other positions, but cannot compute them "
                        "there: the view is reshaped, reversed, transposed or far from the start, "
                        "or a call has a step in its domain, scans, pushes or is not optimised",
    [PS_APART_OVERWRITES] = "one reads the other's results at other positions, and overwrites "
                            "what it would need to compute them there",
    [PS_APART_STEPS] = "they are steps of a time loop, which a CPU keeps in its cache instead",
    [PS_APART_COST] = "one reads the other's results at other positions, and computing them again "
                      "at each would take longer than storing them",
    [PS_APART_FAILURE] = "the merged kernel could not be built or given its memory"};

static const char *const fates[] = {
    [PS_NEVER_STORED] = "is never stored",
    [PS_RECOMPUTED] = "is never stored, but recomputed where it is read",
    [PS_STORED_FOR_HOLDER] = "is stored too, because it is still referenced",
    [PS_STORED_FOR_LAUNCH] = "is stored too, because a later launch uses it"};

const ps_graph_observer *ps_graph_observe(const ps_graph_observer *new_observer) {
    const ps_graph_observer *old = observer;
    observer = new_observer;
    return old;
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

static const ps_kernel_signature *signature_of(int node) {
    return ps_graph.nodes[node]->signature;
}

static void note_members(ps_set members) {
    line note = {0};
    for (int node = ps_set_first(members); node >= 0;) {
        const ps_kernel_signature *signature = signature_of(node);
        int repeats = 0;
        add(&note, "%s%s", note.length ? " + " : "", signature->name);
        for (; node >= 0 && signature_of(node) == signature; node = ps_set_next(members, node + 1))
            repeats++;
        if (repeats > 1)
            add(&note, " (%d times)", repeats);
    }
    add_domain(&note, &ps_graph.nodes[ps_set_last(members)]->launch.domain);
    send(PS_NOTE_LAUNCH, ps_set_count(members), &note);
}

static void note_reason(const ps_reason *reason) {
    const ps_kernel_signature *signature = signature_of(reason->node);
    line note = {0};
    if (reason->obstacle)
        add(&note, "%s stays apart from %s: %s", signature->name, signature_of(reason->other)->name,
            obstacles[reason->obstacle]);
    else
        add(&note, "'%s' of %s %s", signature->params[reason->param].name, signature->name,
            fates[reason->fate]);
    send(PS_NOTE_DETAIL, 0, &note);
}

void ps_note_launch(const ps_command *launch) {
    if (!observer)
        return;
    note_members(launch->members);
    for (int i = 0; i < launch->reason_count; i++)
        note_reason(&launch->reasons[i]);
    if (ps_explain_bands())
        observer->note(observer->user, PS_NOTE_DETAIL, 0, ps_explain_bands());
}

void ps_note_time_tiles(const char *name, int calls, int rank, const int32_t *grid) {
    if (!observer)
        return;
    ps_domain domain = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        domain.count[axis] = grid[axis];
    line note = {0};
    add(&note, "%d calls of %s", calls, name);
    add_domain(&note, &domain);
    send(PS_NOTE_LAUNCH, calls, &note);
}

void ps_note_untiled(const ps_node *first, const char *reason) {
    if (!observer)
        return;
    line note = {0};
    add(&note, "the loop of %s is not tiled in time, because %s", first->signature->name, reason);
    send(PS_NOTE_REMARK, 0, &note);
}

void ps_note_retired(const ps_node *node) {
    if (!node->has_run && observer)
        observer->note(observer->user, PS_NOTE_DROPPED, 1, node->signature->name);
}

void ps_note_flush(const char *cause) {
    if (observer)
        observer->note(observer->user, PS_NOTE_FLUSH, 0, cause);
}
