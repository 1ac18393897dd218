// The calls that stand for parts of the whole one: a lane's residents, and each piece.
#include "python/pieces/job.h"

#include "python/stream/api.h"

static ps_call *start_part(ps_pieces *job, ps_device *device) {
    ps_call *part = ps_call_start(job->radix ? &job->partial : job->whole->plan, PS_CALL_RUN);
    if (part) {
        part->launch.device = device;
        part->launch.domain = job->whole->launch.domain;
    }
    return part;
}

// Takes over `given`, which may be NULL after a failure.
static int bind_given(ps_call *part, int index, PyObject *given) {
    part->operands[index].given = given;
    part->operands[index].is_vetted = true;
    return given ? ps_call_bind(part, index) : -1;
}

int ps_part_bind(ps_call *part, int index, PyArrayObject *array) {
    return bind_given(part, index, (PyObject *)array);
}

static PyObject *resident_for(const ps_pieces *job, const ps_lane_record *lane, int index) {
    ps_py_stream *stream = job->whole->operands[index].stream;
    if (stream && stream->device != lane->device)
        return (PyObject *)ps_py_stream_convert(stream, lane->device, stream->dtype,
                                                PS_PY_TEMPORARY);
    if (stream)
        return Py_NewRef(stream);
    if (lane->targets && ps_pieces_role(job, index) == PS_ROLE_SCATTER)
        return Py_NewRef(PyTuple_GET_ITEM(lane->targets, index));
    return Py_NewRef(job->shares[index].array);
}

static int settle_in(const ps_pieces *job, const ps_lane_record *lane, ps_call *residents) {
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        if (job->shares[index].kind == PS_SHARE_RESIDENT &&
            bind_given(residents, index, resident_for(job, lane, index)) < 0)
            return -1;
    return ps_call_place_given(residents);
}

ps_call *ps_pieces_settle_in(ps_pieces *job, int lane) {
    ps_call *residents = start_part(job, job->lanes[lane].device);
    if (residents && settle_in(job, &job->lanes[lane], residents) < 0) {
        ps_call_release(residents);
        return NULL;
    }
    return residents;
}

int ps_part_place(const ps_pieces *job, ps_call *part, const ps_call *residents, bool has_initial) {
    if (ps_call_place_given(part) < 0)
        return -1;
    part->result_rank = part->launch.domain.rank;
    for (int index = 0; index < ps_pieces_param_count(job); index++) {
        ps_argument *argument = &part->arguments[index];
        ps_share_kind kind = job->shares[index].kind;
        // A merger has no use for the kernel's inputs.
        if (ps_call_param(part, index)->role != ps_pieces_role(job, index))
            continue;
        if (kind == PS_SHARE_RESIDENT) {
            *argument = residents->arguments[index];
            ps_call_use_value(part, index, residents->values[index]);
        }
        if (kind == PS_SHARE_VALUE || (kind == PS_SHARE_FOLDED && has_initial))
            argument->value = job->whole->arguments[index].value;
        if (kind == PS_SHARE_FOLDED && ps_call_shape_accumulator(part, index) < 0)
            return -1;
    }
    return 0;
}

static int restore_rows(PyArrayObject *window, ps_interval rows, const ps_kept_rows *kept) {
    int64_t first = rows.first > kept->rows.first ? rows.first : kept->rows.first;
    int64_t end = rows.end < kept->rows.end ? rows.end : kept->rows.end;
    if (first >= end)
        return 0;
    PyArrayObject *to = ps_rows_of(window, 0, (ps_interval){first - rows.first, end - rows.first});
    PyArrayObject *from = ps_rows_of(
        kept->values, 0, (ps_interval){first - kept->rows.first, end - kept->rows.first});
    int result = to && from ? PyArray_CopyInto(to, from) : -1;
    Py_XDECREF(to);
    Py_XDECREF(from);
    return result;
}

// Any of its rows that earlier pieces have replaced were in the last window too. Takes over `view`.
static PyArrayObject *as_it_was(PyArrayObject *view, ps_interval rows, ps_kept_rows *kept) {
    PyArrayObject *window = (PyArrayObject *)PyArray_NewCopy(view, NPY_CORDER);
    Py_DECREF(view);
    if (window && restore_rows(window, rows, kept) < 0)
        Py_CLEAR(window);
    if (window) {
        Py_XSETREF(kept->values, (PyArrayObject *)Py_NewRef(window));
        kept->rows = rows;
    }
    return window;
}

typedef struct {
    ps_pieces *job;
    ps_piece piece;
    ps_kept_rows *kept;
    ps_call *part;
    ps_block block;
} cutting;

// The piece's own domain starts at its first row.
static void cut_domain(cutting *self) {
    const ps_pieces *job = self->job;
    ps_launch *launch = &self->part->launch;
    ps_domain *domain = &launch->domain;
    int axis = job->axis;
    memcpy(self->block.shape, domain->shape, sizeof domain->shape);
    int64_t start = domain->start[axis] + self->piece.first * domain->step[axis];
    ps_interval rows = ps_indices_taken(start, domain->step[axis], self->piece.count,
                                        domain->shape[axis], domain->shape[axis]);
    self->block.corner[axis] = rows.first;
    domain->shape[axis] = rows.end - rows.first;
    domain->start[axis] = start - rows.first;
    domain->count[axis] = self->piece.count;
    memcpy(launch->fold_shape, job->whole->launch.fold_shape, sizeof launch->fold_shape);
    launch->fold_shape[axis] = job->radix ? 1 : self->piece.count / ps_pieces_fold_rows(job);
}

// Its corner is at 0 so far.
static void describe_whole(const ps_pieces *job, int index, ps_region *region) {
    const ps_call *whole = job->whole;
    ps_shape shape = ps_domain_shape(&whole->launch.domain);
    if (ps_pieces_role(job, index) == PS_ROLE_INPUT)
        shape = ps_call_leading_shape(whole, index);
    else if (job->shares[index].kind == PS_SHARE_WINDOW)
        shape = (ps_shape){ps_call_param(whole, index)->array_rank,
                           whole->arguments[index].planes->shape};
    else if (ps_pieces_role(job, index) != PS_ROLE_OUTPUT)
        return;
    region->is_set = true;
    for (int axis = 0; axis < shape.rank; axis++) {
        region->shape[axis] = shape.extents[axis];
        region->depth[axis] = axis == 0 ? job->shares[index].depth : PS_ANY_DEPTH;
    }
}

static int cut_argument(cutting *self, int index) {
    const ps_share *share = &self->job->shares[index];
    ps_region *region = &self->block.regions[index];
    describe_whole(self->job, index, region);
    if (share->kind == PS_SHARE_FOLDED)
        return ps_part_bind(self->part, index,
                            ps_pieces_fold_target(self->job, index, self->piece));
    if (share->kind != PS_SHARE_CUT && share->kind != PS_SHARE_WINDOW)
        return 0;
    ps_interval rows = ps_pieces_rows(self->job, index, self->piece);
    region->corner[share->axis] = rows.first;
    PyArrayObject *view = ps_rows_of(share->array, share->axis, rows);
    if (view && share->is_overtaken)
        view = as_it_was(view, rows, &self->kept[index]);
    return ps_part_bind(self->part, index, view);
}

int ps_part_launch(ps_call *part, const ps_block *block) {
    const ps_launch local = part->launch;
    void *storage = NULL;
    ps_error err;
    ps_status status = ps_block_locate(&part->launch, block, &storage, &err);
    if (status == PS_OK)
        status = ps_call_launch(part, &err);
    part->launch = local;
    free(storage);
    return ps_py_check(status, &err);
}

static int cut_and_queue(cutting *self, const ps_call *residents, bool *is_placed) {
    cut_domain(self);
    for (int index = 0; index < ps_pieces_param_count(self->job); index++)
        if (cut_argument(self, index) < 0)
            return -1;
    if (ps_part_place(self->job, self->part, residents, !self->job->radix) < 0)
        return -1;
    *is_placed = true;
    self->part->launch.own_watch = &self->part->watch;
    return ps_part_launch(self->part, &self->block);
}

ps_call *ps_pieces_queue(ps_pieces *job, const ps_call *residents, ps_kept_rows *kept,
                         ps_piece piece, bool *is_placed) {
    cutting self = {.job = job, .piece = piece, .kept = kept};
    self.block.regions = PyMem_Calloc((size_t)ps_pieces_param_count(job), sizeof(ps_region));
    if (!self.block.regions)
        return (ps_call *)PyErr_NoMemory();
    self.part = start_part(job, residents->launch.device);
    if (self.part && cut_and_queue(&self, residents, is_placed) < 0) {
        ps_call_release(self.part);
        self.part = NULL;
    }
    PyMem_Free(self.block.regions);
    return self.part;
}

int ps_part_download(const ps_call *part) {
    for (int index = 0; index < part->signature->param_count; index++) {
        const ps_operand *operand = &part->operands[index];
        if (operand->array && !operand->is_borrowed &&
            ps_role_is_result(ps_call_param(part, index)->role) &&
            ps_py_stream_download(operand->stream, operand->array) < 0)
            return -1;
    }
    return 0;
}
