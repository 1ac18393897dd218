// Gathers a run of launches, and replays one that comes again as a CUDA graph.
//
// A graph's launches cost the host and the GPU a fraction of single ones, but making it costs more
// than it saves the first time. So the latest batches are remembered, and one that has the same
// kernels again gets a graph, whose arguments are changed as need be.
#include <stdlib.h>
#include <string.h>

#include "runtime/driver/cuda/cuda.h"

enum { FEWEST_LAUNCHES = 4, MOST_LAUNCHES = 64, MOST_WORDS = 2048, REMEMBERED = 32 };

typedef struct {
    ps_cuda_program *program; // A reference.
    int32_t entry, group_size, group_count, memory_count;
    int32_t first_word, word_count; // Its memories' addresses, and then its value.
} held_launch;

typedef struct {
    int count, word_count;
    held_launch launches[MOST_LAUNCHES];
    uint64_t words[MOST_WORDS];
} batch;

typedef struct {
    batch batch;
    ps_cu_handle graph, executable, nodes[MOST_LAUNCHES]; // Or NULL.
    uint64_t last_use;
} known_batch;

struct ps_cuda_batches {
    batch open;
    ps_memory *memories[MOST_WORDS]; // References, which keep those of `open` from being freed.
    int memory_count;
    known_batch *known[REMEMBERED];
    uint64_t uses;
    int failure; // Launches that were taken have been lost, so nothing later can be trusted.
};

// `parameters` has room for MOST_WORDS.
static ps_cu_kernel_node describe(batch *from, int index, void **parameters) {
    const held_launch *launch = &from->launches[index];
    for (int i = 0; i <= launch->memory_count; i++)
        parameters[i] = from->words + launch->first_word + i;
    return (ps_cu_kernel_node){.function = launch->program->functions[launch->entry],
                               .grid = {(unsigned)launch->group_count, 1, 1},
                               .block = {(unsigned)launch->group_size, 1, 1},
                               .parameters = parameters};
}

static int launch_singly(batch *launches) {
    void *parameters[MOST_WORDS];
    for (int i = 0; i < launches->count; i++) {
        ps_cu_kernel_node node = describe(launches, i, parameters);
        PS_CU_TRY(ps_cu.LaunchKernel(node.function, node.grid[0], 1, 1, node.block[0], 1, 1, 0,
                                     PS_CU_DEFAULT_STREAM, parameters, NULL));
    }
    return PS_CU_SUCCESS;
}

static bool has_same_kernels(const batch *a, const batch *b) {
    bool is_same = a->count == b->count;
    for (int i = 0; is_same && i < a->count; i++)
        is_same = a->launches[i].program == b->launches[i].program &&
                  a->launches[i].entry == b->launches[i].entry;
    return is_same;
}

static bool has_same_arguments(const batch *a, const batch *b, int index) {
    const held_launch *first = &a->launches[index], *second = &b->launches[index];
    return first->group_size == second->group_size && first->group_count == second->group_count &&
           memcmp(a->words + first->first_word, b->words + second->first_word,
                  (size_t)first->word_count * sizeof *a->words) == 0;
}

static void empty(batch *launches) {
    while (launches->count)
        ps_release(launches->launches[--launches->count].program);
    launches->word_count = 0;
}

static void remember(known_batch *known, const batch *launches) {
    empty(&known->batch);
    known->batch = *launches;
    for (int i = 0; i < launches->count; i++)
        ps_retain(launches->launches[i].program);
}

static void drop_graph(known_batch *known) {
    if (known->executable)
        ps_cu.GraphExecDestroy(known->executable);
    if (known->graph)
        ps_cu.GraphDestroy(known->graph);
    known->executable = known->graph = NULL;
}

static int make_graph(known_batch *known) {
    void *parameters[MOST_WORDS];
    PS_CU_TRY(ps_cu.GraphCreate(&known->graph, 0));
    for (int i = 0; i < known->batch.count; i++) {
        ps_cu_kernel_node node = describe(&known->batch, i, parameters);
        PS_CU_TRY(ps_cu.GraphAddKernelNode(&known->nodes[i], known->graph,
                                           i ? &known->nodes[i - 1] : NULL, i > 0, &node));
    }
    return ps_cu.GraphInstantiate(&known->executable, known->graph, NULL, NULL, 0);
}

static int update_graph(known_batch *known, batch *launches) {
    void *parameters[MOST_WORDS];
    for (int i = 0; i < launches->count; i++) {
        if (has_same_arguments(&known->batch, launches, i))
            continue;
        ps_cu_kernel_node node = describe(launches, i, parameters);
        PS_CU_TRY(ps_cu.GraphExecKernelNodeSetParams(known->executable, known->nodes[i], &node));
    }
    return PS_CU_SUCCESS;
}

// That of the open batch's kernels; or else an empty one, or that which was used longest ago.
static known_batch **find_place(struct ps_cuda_batches *self) {
    known_batch **oldest = self->known;
    for (known_batch **place = self->known; place < self->known + REMEMBERED; place++) {
        if (!*place || has_same_kernels(&(*place)->batch, &self->open))
            return place;
        if ((*place)->last_use < (*oldest)->last_use)
            oldest = place;
    }
    return oldest;
}

// NULL if the launches are to go singly.
static ps_cu_handle graph_of_open_batch(struct ps_cuda_batches *self) {
    known_batch **place = find_place(self);
    known_batch *known = *place ? *place : (*place = calloc(1, sizeof *known));
    if (!known)
        return NULL;
    known->last_use = ++self->uses;
    bool is_repeat = has_same_kernels(&known->batch, &self->open);
    if (!is_repeat || (known->executable && update_graph(known, &self->open) != PS_CU_SUCCESS))
        drop_graph(known);
    remember(known, &self->open);
    if (is_repeat && !known->executable && make_graph(known) != PS_CU_SUCCESS)
        drop_graph(known);
    return known->executable;
}

static void clear(struct ps_cuda_batches *self) {
    empty(&self->open);
    while (self->memory_count)
        ps_release(self->memories[--self->memory_count]);
}

int ps_cuda_submit_batch(ps_cuda_context *context) {
    struct ps_cuda_batches *self = context->batches;
    if (!self || !self->open.count)
        return self ? self->failure : PS_CU_SUCCESS;
    ps_cu_handle graph = self->open.count >= FEWEST_LAUNCHES ? graph_of_open_batch(self) : NULL;
    self->failure =
        graph ? ps_cu.GraphLaunch(graph, PS_CU_DEFAULT_STREAM) : launch_singly(&self->open);
    clear(self);
    return self->failure;
}

static void append(struct ps_cuda_batches *self, const ps_driver_launch *launch, int word_count) {
    batch *open = &self->open;
    uint64_t *words = memset(open->words + open->word_count, 0, (size_t)word_count * sizeof *words);
    for (int i = 0; i < launch->memory_count; i++) {
        words[i] = ps_cuda_address(launch->memories[i], 0);
        self->memories[self->memory_count++] = ps_retain(launch->memories[i]);
    }
    if (launch->value_bytes)
        memcpy(words + launch->memory_count, launch->value, launch->value_bytes);
    open->launches[open->count++] = (held_launch){ps_retain(launch->program),
                                                  launch->entry,
                                                  launch->group_size,
                                                  (int32_t)launch->group_count,
                                                  launch->memory_count,
                                                  open->word_count,
                                                  word_count};
    open->word_count += word_count;
}

// An entry's first launch may fail for want of memory, and its caller must hear of that.
bool ps_cuda_add_to_batch(ps_cuda_context *context, const ps_driver_launch *launch) {
    if (!((ps_cuda_program *)launch->program)->has_run[launch->entry])
        return false;
    if (!context->batches && !(context->batches = calloc(1, sizeof *context->batches)))
        return false;
    struct ps_cuda_batches *self = context->batches;
    int word_count = launch->memory_count + (int)((launch->value_bytes + 7) / 8);
    if (self->open.count == MOST_LAUNCHES || self->open.word_count + word_count > MOST_WORDS) {
        int mode = ps_cuda_enter(ps_cuda_device_of(&context->base.object));
        ps_cuda_submit_batch(context);
        ps_cuda_leave(mode);
    }
    if (!self->failure)
        append(self, launch, word_count);
    return !self->failure;
}

void ps_cuda_free_batches(ps_cuda_context *context) {
    struct ps_cuda_batches *self = context->batches;
    if (!self)
        return;
    clear(self);
    for (int i = 0; i < REMEMBERED && self->known[i]; i++) {
        drop_graph(self->known[i]);
        empty(&self->known[i]->batch);
        free(self->known[i]);
    }
    free(self);
}
