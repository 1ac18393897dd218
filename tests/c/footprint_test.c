// The overlap test, against marking every byte of small random arrays.
#include "runtime/shape/footprint.h"

#include "check.h"

enum { MEMORY_BYTES = 1024, AMPLE_EFFORT = 1 << 20, TRIALS = 20000 };

static int64_t random_below(int64_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(state >> 33) % bound;
}

static ps_footprint random_footprint(void) {
    ps_footprint footprint = {.address = MEMORY_BYTES / 2 + random_below(32)};
    footprint.rank = (int)random_below(4);
    footprint.item_bytes = 1 << random_below(4);
    for (int axis = 0; axis < footprint.rank; axis++) {
        footprint.shape[axis] = random_below(5);
        footprint.strides[axis] = random_below(81) - 40;
    }
    return footprint;
}

static void count_uses(const ps_footprint *footprint, int axis, int64_t address, int *uses) {
    if (axis == footprint->rank) {
        for (int byte = 0; byte < footprint->item_bytes; byte++)
            uses[address + byte]++;
        return;
    }
    for (int64_t i = 0; i < footprint->shape[axis]; i++)
        count_uses(footprint, axis + 1, address + i * footprint->strides[axis], uses);
}

static void check_random_pair(void) {
    ps_footprint a = random_footprint(), b = random_footprint();
    int uses_of_a[MEMORY_BYTES] = {0}, uses_of_b[MEMORY_BYTES] = {0};
    count_uses(&a, 0, a.address, uses_of_a);
    count_uses(&b, 0, b.address, uses_of_b);
    bool is_shared = false, is_reused = false;
    for (int byte = 0; byte < MEMORY_BYTES; byte++) {
        is_shared |= uses_of_a[byte] && uses_of_b[byte];
        is_reused |= uses_of_a[byte] > 1;
    }
    CHECK_INT(ps_footprints_overlap(&a, &b, AMPLE_EFFORT), is_shared);
    CHECK_INT(ps_footprint_overlaps_itself(&a, AMPLE_EFFORT), is_reused);
    CHECK(!is_shared || ps_footprints_overlap(&a, &b, 1));
}

// x[::4] and x[1::6], then x[::2, :5] and x[::3, 5:], of floats.
static void check_long_slices_take_few_steps(void) {
    const int64_t many = 1LL << 32;
    ps_footprint fourths = {1, 4, 0, {many}, {16}}, sixths = {1, 4, 4, {many}, {24}};
    CHECK(!ps_footprints_overlap(&fourths, &sixths, 8));
    ps_footprint left = {2, 4, 0, {many, 5}, {800, 4}}, right = {2, 4, 20, {many, 95}, {1200, 4}};
    CHECK(!ps_footprints_overlap(&left, &right, 8));
}

int main(void) {
    for (int trial = 0; trial < TRIALS; trial++)
        check_random_pair();
    check_long_slices_take_few_steps();
    return check_status();
}
