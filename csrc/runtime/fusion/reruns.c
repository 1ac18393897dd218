// A merged map that is laid out as it was the last time needs no new plan, only its old dispatch.
#include "runtime/fusion/state.h"

enum { WORDS_PER_DOMAIN_AXIS = 4, WORDS_PER_PLANE = 2, WORDS_PER_PLANE_AXIS = 2 };

typedef struct {
    int64_t *next;
    const int64_t *end;
    int64_t differences;
} overwriter;

static void put(overwriter *self, int64_t word) {
    self->differences |= *self->next ^ word;
    *self->next++ = word;
}

static void put_domain(overwriter *self, const ps_domain *domain) {
    _Static_assert(1 + WORDS_PER_DOMAIN_AXIS * PS_MAX_RANK <= PS_LAYOUT_WORDS, "any domain fits");
    put(self, domain->rank);
    for (int axis = 0; axis < domain->rank; axis++) {
        put(self, domain->shape[axis]);
        put(self, domain->start[axis]);
        put(self, domain->step[axis]);
        put(self, domain->count[axis]);
    }
}

static bool put_plane(overwriter *self, const ps_plane *plane) {
    if (self->end - self->next < WORDS_PER_PLANE + WORDS_PER_PLANE_AXIS * plane->rank)
        return false;
    put(self, (int64_t)plane->scalar << 32 | plane->rank);
    put(self, plane->offset);
    for (int axis = 0; axis < plane->rank; axis++) {
        put(self, plane->shape[axis]);
        put(self, plane->strides[axis]);
    }
    return true;
}

// A fresh output with gaps takes a fill before the dispatch, and the alignment of host memory is
// part of a plan.
static bool takes_only_a_dispatch(const ps_launch *launch, int index) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    const ps_param *param = &signature->params[index];
    const ps_argument *argument = &launch->arguments[index];
    for (int i = 0; argument->is_fresh && i < param->field_count; i++)
        if (signature->fields[param->first_field + i].is_subscripted ||
            !ps_domain_is_whole(&launch->domain))
            return false;
    return !argument->buffer || !argument->buffer->host_memory;
}

static bool put_argument(overwriter *self, const ps_launch *launch, int index) {
    const ps_argument *argument = &launch->arguments[index];
    if (self->next == self->end || !takes_only_a_dispatch(launch, index))
        return false;
    bool has_planes = argument->planes && !argument->value, has_buffer = argument->buffer;
    put(self, has_planes | has_buffer << 1 | argument->is_fresh << 2 | argument->is_aliased << 3 |
                  argument->is_resized << 4);
    int count = has_planes ? launch->kernel->signature->params[index].field_count : 0;
    for (int i = 0; i < count; i++)
        if (!put_plane(self, &argument->planes[i]))
            return false;
    return true;
}

void ps_prepare_rerun(ps_rerun *last, ps_launch *launch, ps_submission *how) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    if (signature->form != PS_FORM_MAP || how->allocate ||
        signature->param_count > PS_REPLAY_PARAMETERS)
        return;
    overwriter layout = {.next = last->layout, .end = last->layout + PS_LAYOUT_WORDS};
    put_domain(&layout, &launch->domain);
    bool is_described = true;
    for (int i = 0; is_described && i < signature->param_count; i++)
        is_described = put_argument(&layout, launch, i);
    launch->replay = is_described ? &last->replay : NULL;
    if (is_described && !layout.differences && ps_replay_is_ready(&last->replay, launch->device))
        how->run_alone = ps_replay_run;
    else
        last->replay.dispatch_count = 0;
}
