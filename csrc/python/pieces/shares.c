// Which arguments are cut, which get a halo, and which stay on the device whole.
#include "python/pieces/job.h"

static int64_t capped_product(int64_t a, int64_t b) {
    const int64_t cap = INT64_C(1) << 52; // So that sums of these cannot overflow.
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) || product > cap ? cap : product;
}

int64_t ps_element_bytes(const ps_call *call, int index) {
    bool may_be_unrounded = ps_call_param(call, index)->role == PS_ROLE_ACCUMULATOR;
    int64_t total = 0;
    for (int i = 0; i < ps_call_param(call, index)->field_count; i++) {
        const ps_field *field = &ps_call_fields(call, index)[i];
        int64_t bytes =
            ps_scalar_bytes(may_be_unrounded ? ps_arithmetic_scalar(field->scalar) : field->scalar);
        for (int axis = 0; axis < field->rank; axis++)
            bytes = capped_product(bytes, field->lengths[axis] ? field->lengths[axis] : 1);
        total += bytes;
    }
    return total;
}

// An axis that only repeats is staged once.
static int64_t array_bytes(const ps_call *whole, int index) {
    const ps_param *param = ps_call_param(whole, index);
    int outer = PyArray_NDIM(whole->operands[index].array);
    int64_t total = 0;
    for (int i = param->first_field; i < param->first_field + param->field_count; i++) {
        const ps_footprint *footprint = &whole->footprints[i];
        int64_t bytes = ps_scalar_bytes(whole->signature->fields[i].scalar);
        for (int axis = 0; axis < footprint->rank; axis++)
            if (axis >= outer || footprint->strides[axis] || !footprint->shape[axis])
                bytes = capped_product(bytes, footprint->shape[axis]);
        total += bytes;
    }
    return total;
}

static int64_t omitted_bytes(const ps_call *whole, int index) {
    bool is_output = ps_call_param(whole, index)->role == PS_ROLE_OUTPUT;
    ps_shape leading = is_output ? ps_domain_shape(&whole->launch.domain)
                                 : (ps_shape){whole->result_rank, whole->result_shape};
    int64_t extents[PS_MAX_RANK], bytes = ps_element_bytes(whole, index);
    int rank = ps_call_result_shape(whole, index, leading, extents);
    if (rank < 0) // This is raised again when it is allocated.
        PyErr_Clear();
    for (int axis = 0; axis < rank; axis++)
        if (axis < leading.rank || !ps_call_fields(whole, index)->lengths[axis - leading.rank])
            bytes = capped_product(bytes, extents[axis]);
    return bytes;
}

int64_t ps_whole_bytes(ps_call *whole, int index, bool may_borrow) {
    ps_operand *operand = &whole->operands[index];
    ps_role role = ps_call_param(whole, index)->role;
    may_borrow = may_borrow && ps_call_can_share_memory(whole);
    if (operand->array) {
        if (may_borrow)
            ps_call_choose_borrowing(whole, index);
        bool is_borrowed = operand->is_borrowed;
        operand->is_borrowed = false;
        return is_borrowed ? 0 : array_bytes(whole, index);
    }
    if (operand->given || role == PS_ROLE_VOUT)
        return 0;
    int64_t bytes = omitted_bytes(whole, index);
    bool is_borrowed = may_borrow && !whole->has_streams && !ps_call_takes_struct(whole, index) &&
                       bytes <= whole->launch.device->max_allocation;
    return is_borrowed ? 0 : bytes;
}

// The first that there is anything to cut on. A halo is on the first axis of all.
static int choose_axis(const ps_pieces *job) {
    const ps_domain *domain = &job->whole->launch.domain;
    int axis = 0;
    while (!job->has_depth && axis < domain->rank - 1 && domain->shape[axis] == 1)
        axis++;
    return axis;
}

static void cut(ps_pieces *job, int index, ps_share_kind kind, int axis, int64_t extent) {
    ps_share *share = &job->shares[index];
    share->kind = kind;
    share->axis = axis;
    share->row_bytes = (ps_whole_bytes(job->whole, index, false) + extent - 1) / extent;
}

static bool varies_on(PyArrayObject *array, int axis) {
    return array && axis >= 0 && PyArray_DIM(array, axis) > 1 && PyArray_STRIDE(array, axis) != 0;
}

static bool can_be_window(const ps_pieces *job, int index) {
    ps_role role = ps_pieces_role(job, index);
    return (role == PS_ROLE_GATHER || role == PS_ROLE_SCATTER) &&
           job->shares[index].depth != PS_ANY_DEPTH &&
           job->whole->signature->form != PS_FORM_ORDERED_FOLD &&
           varies_on(job->whole->operands[index].array, 0);
}

// It has the domain's rows, perhaps with a border for the halo, and no fewer elements.
static bool is_as_large_as_the_data(const ps_pieces *job, int index) {
    const ps_domain *domain = &job->whole->launch.domain;
    ps_shape own = {ps_call_param(job->whole, index)->array_rank,
                    job->whole->arguments[index].planes->shape};
    int64_t surplus = own.extents[0] - domain->shape[0];
    return surplus >= 0 && surplus <= 2 * job->shares[index].depth &&
           ps_shape_size(own) >= ps_shape_size(ps_domain_shape(domain));
}

static void make_window(ps_pieces *job, int index) {
    cut(job, index, PS_SHARE_WINDOW, 0, PyArray_DIM(job->whole->operands[index].array, 0));
}

static void share_out(ps_pieces *job, int index) {
    ps_call *whole = job->whole;
    const ps_operand *operand = &whole->operands[index];
    const ps_domain *domain = &whole->launch.domain;
    ps_share *share = &job->shares[index];
    ps_role role = ps_pieces_role(job, index);
    int axis = job->axis - (domain->rank - operand->rank);
    if (role == PS_ROLE_CONSTANT && !operand->stream) {
        share->kind = PS_SHARE_VALUE;
    } else if (role == PS_ROLE_VOUT) {
        share->kind = PS_SHARE_PUSHED;
    } else if (role == PS_ROLE_ACCUMULATOR) {
        ps_shape results = {domain->rank - job->axis - 1, whole->launch.fold_shape + job->axis + 1};
        share->kind = PS_SHARE_FOLDED;
        share->axis = job->axis;
        share->row_bytes = capped_product(ps_element_bytes(whole, index), ps_shape_size(results));
    } else if (role == PS_ROLE_OUTPUT && !operand->stream) {
        cut(job, index, PS_SHARE_CUT, job->axis, domain->shape[job->axis]);
    } else if (role == PS_ROLE_INPUT && varies_on(operand->array, axis)) {
        cut(job, index, PS_SHARE_CUT, axis, PyArray_DIM(operand->array, axis));
    } else if (can_be_window(job, index) &&
               (share->is_named ||
                (role == PS_ROLE_GATHER && is_as_large_as_the_data(job, index)))) {
        make_window(job, index);
    } else {
        share->kind = PS_SHARE_RESIDENT;
        share->row_bytes = ps_whole_bytes(whole, index, job->is_automatic);
    }
}

// The ordinary call's test, which stops borrowing an array that it must copy.
static int find_tangles(ps_pieces *job) {
    ps_call *whole = job->whole;
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        whole->operands[index].is_borrowed = whole->operands[index].array != NULL;
    int result = ps_call_resolve_overlap(whole);
    for (int index = 0; index < ps_pieces_param_count(job); index++) {
        ps_operand *operand = &whole->operands[index];
        job->shares[index].is_tangled = operand->array && !operand->is_borrowed;
        operand->is_borrowed = whole->arguments[index].is_aliased = false;
    }
    return result;
}

int ps_pieces_share_out(ps_pieces *job) {
    job->axis = choose_axis(job);
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        share_out(job, index);
    return find_tangles(job);
}

bool ps_pieces_add_window(ps_pieces *job) {
    int largest = -1;
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        if (job->shares[index].kind == PS_SHARE_RESIDENT && can_be_window(job, index) &&
            (largest < 0 || job->shares[index].row_bytes > job->shares[largest].row_bytes))
            largest = index;
    if (largest >= 0)
        make_window(job, largest);
    return largest >= 0;
}
