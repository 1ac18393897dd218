// Estimates of a call's device memory. Every plain call on host arrays passes through here.
#include "python/call/demand.h"

#include "base/integers.h"
#include "python/call/steps.h"

enum { LEAST_OVERLAPPED_BYTES = 192 << 20 };

static int64_t capped_product(int64_t a, int64_t b) {
    const int64_t cap = INT64_C(1) << 52; // So that sums of these cannot overflow.
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) || product > cap ? cap : product;
}

int64_t ps_call_element_bytes(const ps_call *call, int index) {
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
static int64_t array_bytes(const ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    int outer = PyArray_NDIM(call->operands[index].array);
    int64_t total = 0;
    for (int i = param->first_field; i < param->first_field + param->field_count; i++) {
        const ps_footprint *footprint = &call->footprints[i];
        int64_t bytes = ps_scalar_bytes(call->signature->fields[i].scalar);
        for (int axis = 0; axis < footprint->rank; axis++)
            if (axis >= outer || footprint->strides[axis] || !footprint->shape[axis])
                bytes = capped_product(bytes, footprint->shape[axis]);
        total += bytes;
    }
    return total;
}

static int64_t omitted_bytes(const ps_call *call, int index) {
    bool is_output = ps_call_param(call, index)->role == PS_ROLE_OUTPUT;
    ps_shape leading = is_output ? ps_domain_shape(&call->launch.domain)
                                 : (ps_shape){call->result_rank, call->result_shape};
    int64_t extents[PS_MAX_RANK], bytes = ps_call_element_bytes(call, index);
    int rank = ps_call_result_shape(call, index, leading, extents);
    if (rank < 0) // This is raised again when it is allocated.
        PyErr_Clear();
    for (int axis = 0; axis < rank; axis++)
        if (axis < leading.rank || !ps_call_fields(call, index)->lengths[axis - leading.rank])
            bytes = capped_product(bytes, extents[axis]);
    return bytes;
}

int64_t ps_call_argument_bytes(const ps_call *call, int index) {
    if (call->operands[index].array)
        return array_bytes(call, index);
    if (call->operands[index].given || ps_call_param(call, index)->role == PS_ROLE_VOUT)
        return 0;
    return omitted_bytes(call, index);
}

bool ps_call_could_borrow(ps_call *call, int index) {
    ps_operand *operand = &call->operands[index];
    if (!ps_call_can_share_memory(call))
        return false;
    if (!operand->array)
        return !operand->given && !call->has_streams && !ps_call_takes_struct(call, index) &&
               ps_call_argument_bytes(call, index) <= call->launch.device->max_allocation;
    ps_call_choose_borrowing(call, index);
    bool is_borrowed = operand->is_borrowed;
    operand->is_borrowed = false;
    return is_borrowed;
}

// A vout needs a mark for each instance, beside what is pushed.
static int64_t bytes_needed(ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    if (param->role != PS_ROLE_VOUT)
        return ps_call_could_borrow(call, index) ? 0 : ps_call_argument_bytes(call, index);
    int64_t pushed =
        capped_product(ps_greatest(param->push_bound, 1), ps_call_element_bytes(call, index));
    return capped_product(ps_shape_size(ps_domain_counts(&call->launch.domain)),
                          (int64_t)sizeof(int64_t) + pushed);
}

typedef struct {
    int64_t total, largest;
} demand;

static demand demand_of(ps_call *call) {
    demand need = {0};
    for (int index = 0; index < call->signature->param_count; index++) {
        int64_t bytes = bytes_needed(call, index);
        need = (demand){need.total + bytes, ps_greatest(need.largest, bytes)};
    }
    return need;
}

static bool fits(const ps_device *device, demand need) {
    int64_t spare = ps_least(device->memory_limit, device->total_memory) - device->memory.live;
    int64_t with_scratch = need.total + need.total / 64;
    return need.total == 0 || (with_scratch <= spare && need.largest <= device->max_allocation);
}

bool ps_call_fits(ps_call *call) {
    return fits(call->launch.device, demand_of(call));
}

int ps_call_find_oversized(ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++) {
        ps_role role = ps_call_param(call, index)->role;
        int64_t bytes = bytes_needed(call, index);
        if ((role == PS_ROLE_GATHER || role == PS_ROLE_SCATTER) &&
            !fits(call->launch.device, (demand){bytes, bytes}))
            return index;
    }
    return -1;
}

bool ps_call_has_unbounded_vout(const ps_call *call) {
    for (int index = 0; call->parameters->vout_count && index < call->signature->param_count;
         index++)
        if (ps_call_param(call, index)->role == PS_ROLE_VOUT &&
            !ps_call_param(call, index)->push_bound)
            return true;
    return false;
}

// Among streams, a result that was left out would be a stream, and blocks end on the host.
static bool returns_new_stream(const ps_call *call) {
    for (int index = 0; call->has_streams && index < call->signature->param_count; index++)
        if (!call->operands[index].given && !call->returns_scalars)
            return true;
    return false;
}

// A fold stays whole, so that it gives the bits that it would give on a stream.
static bool gains_by_overlap(const ps_call *call, demand need) {
    if (need.total < LEAST_OVERLAPPED_BYTES || call->has_streams || call->parameters->vout_count ||
        call->parameters->accumulator_count || ps_call_can_share_memory(call))
        return false;
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_param(call, index)->role == PS_ROLE_SCATTER)
            return false;
    return true;
}

bool ps_call_prefers_blocks(ps_call *call) {
    demand need = demand_of(call);
    return (!fits(call->launch.device, need) || gains_by_overlap(call, need) ||
            ps_call_has_unbounded_vout(call)) &&
           !returns_new_stream(call);
}

bool ps_call_is_in_blocks(const ps_call *call) {
    return call->in_blocks;
}
