// Generates a kernel's variants with no device, and checks them.
#ifndef PS_TESTS_VARIANT_CHECKS_H
#define PS_TESTS_VARIANT_CHECKS_H

#include <stdlib.h>

#include "base/threads/worker.h"
#include "check.h"
#include "compiler/compiler.h"
#include "compiler/emit/generate.h"
#include "compiler/front/limits.h"
#include "compiler/lower/kernel.h"
#include "compiler/passes/adjoint/adjoint.h"
#include "compiler/passes/passes.h"

typedef struct {
    ps_schedule schedule;
    ps_job job;
    int rank;
    bool is_dense; // Or else nothing is known of the layout, and indices are long.
    bool has_ptx;
} launch_kind;

static inline ps_field_key dense_field(const ir_kernel *kernel, int field, int inner_axis) {
    ps_field_key key = {.track.unit = (uint16_t)(1U << inner_axis),
                        .flags = PS_FIELD_PACKED | PS_FIELD_ALIGNED};
    if (kernel->optimize && kernel->sole_updates[field] != IR_ATOMIC_COUNT &&
        !kernel->signature.group_size && ps_bin_bytes(kernel) > 0)
        key.flags |= PS_FIELD_BINNED;
    return key;
}

static inline ps_variant generate(const ir_kernel *kernel, launch_kind kind) {
    ps_key *key =
        calloc(1, sizeof *key + (size_t)kernel->signature.field_count * sizeof(ps_field_key));
    if (!key)
        abort();
    bool is_native = kind.schedule == PS_SCHEDULE_CPU || (!kind.has_ptx && !kind.is_dense);
    key->target = (ps_target){.schedule = (uint8_t)kind.schedule,
                              .has_ptx = kind.has_ptx,
                              .lets_groups_wait = kind.has_ptx,
                              .runs_whole_groups = is_native,
                              .has_steady_maths = is_native,
                              .max_group_size = 256,
                              .argument_bytes = 1024};
    key->job = (uint8_t)kind.job;
    key->rank = (uint8_t)kind.rank;
    key->domain_rank = PS_MAX_RANK;
    key->kept_rank = kind.job == PS_JOB_MAP ? 0 : (uint8_t)(kind.rank - 1);
    key->is_wide = !kind.is_dense;
    for (int i = 0; kind.is_dense && i < kernel->signature.field_count; i++)
        key->fields[i] = dense_field(kernel, i, ps_inner_axis(key));
    ps_variant variant;
    if (!ps_generate(kernel, key, &variant))
        abort();
    free(key);
    return variant;
}

enum { LAUNCH_CHOICES = 2 * 2 * 2 * 3 };

static inline void check_variant(const ir_kernel *kernel, int choice) {
    launch_kind kind = {.schedule = choice & 1 ? PS_SCHEDULE_CPU : PS_SCHEDULE_GPU,
                        .job =
                            kernel->combine ? (ps_job)(PS_JOB_FOLD_ALONG + choice / 8) : PS_JOB_MAP,
                        .rank = choice & 2 ? 3 : 2,
                        .is_dense = choice & 4,
                        .has_ptx = (choice & 3) == 2};
    if (kernel->finishes_by_pushing)
        kind.job = PS_JOB_SCAN;
    ps_variant variant = generate(kernel, kind);
    for (int i = 0; i < variant.entry_count; i++)
        CHECK_CONTAINS(variant.source, variant.entry_names[i]);
    for (int i = 0; i < variant.slot_count; i++) {
        int bytes = ps_scalar_bytes(variant.slots[i].type);
        CHECK(variant.slots[i].offset % bytes == 0);
        CHECK(variant.slots[i].offset + bytes <= variant.struct_bytes);
    }
    CHECK(kernel->optimize || variant.strategy.width * variant.strategy.height == 1);
    ps_arena_release(&variant.arena);
}

// Every part of the kernel, for the launch that `choice` picks out of LAUNCH_CHOICES.
static inline void check_kernel(const ir_kernel *kernel, int choice) {
    const ir_kernel *parts[] = {kernel->narrow_scan, kernel->wide_scan, kernel->counting,
                                kernel->pushing};
    for (int i = 0; i < PS_COUNT_OF(parts); i++)
        if (parts[i])
            check_kernel(parts[i], choice);
    if (kernel->wide_scan || kernel->pushing)
        return;
    check_variant(kernel, choice);
}

typedef struct {
    ps_context context;
    const ir_kernel *forward, *adjoint;
    ir_adjoint_request request;
} adjoint_job;

static inline const ir_kernel *derive_adjoint(ps_context *context, const ir_kernel *lowered,
                                              const void *request) {
    return ir_differentiate(context, lowered, request);
}

// Every result is seeded, and every parameter with floats is wanted.
static inline void make_adjoint(void *argument) {
    adjoint_job *job = argument;
    const ps_kernel_signature *signature = &job->forward->signature;
    bool *is_wanted = PS_NEW_ARRAY(job->context.arena, bool, signature->param_count);
    for (int i = 0; i < signature->field_count; i++)
        is_wanted[signature->fields[i].param] |=
            ps_is_float(ps_stream_scalar(signature->fields[i].scalar));
    job->request.is_wanted = is_wanted;
    job->request.is_seeded = ir_dependents_in(&job->context, job->forward, is_wanted);
    job->adjoint = ir_derived(&job->context, job->forward, derive_adjoint, &job->request);
}

// Returns false if the kernel is refused, or is too large.
static inline bool check_adjoint(const ir_kernel *kernel, int choice, bool is_election) {
    ps_arena arena = {.budget = PS_MAX_TRANSLATION_BYTES};
    adjoint_job job = {.context.arena = &arena,
                       .forward = kernel,
                       .request = {.domain_rank = 1 + choice % 2, .is_election = is_election}};
    bool is_made = ps_run_in_arena(&arena, make_adjoint, &job);
    if (is_made)
        check_kernel(job.adjoint, choice);
    ps_arena_release(&arena);
    return is_made;
}

#endif
