// Memory, and the commands that move bytes.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "base/processor/uncached.h"
#include "base/system/machine.h"
#include "base/system/pages.h"
#include "base/system/process.h"
#include "base/threads/thread_pool.h"
#include "runtime/driver/native/native.h"

enum {
    CHUNK_BYTES = 128 << 10, // A multiple of every pattern's size.
    SEED_BYTES = 4096,
    UNCHECKED_BYTES = 16 << 20, // How much is allocated between two looks at what is left.
    RESERVE_BYTES = 64 << 20    // That, and room for the host to raise an error in.
};

typedef struct native_memory {
    ps_memory base;
    void *block;             // NULL if it is the host's.
    int64_t untouched_bytes; // No fewer than it has now. It is in the list unless this is 0.
    struct native_memory *next, **link;
} native_memory;

// The system grants any allocation, counts its pages only as they are touched, and then kills. So
// those that are yet to be touched are counted here.
static struct {
    pthread_mutex_t lock;
    native_memory *first;
    int64_t untouched_bytes, unchecked_bytes;
} promised = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_promises(void) {
    pthread_mutex_lock(&promised.lock);
}

static void unlock_promises(void) {
    pthread_mutex_unlock(&promised.lock);
}

static void note_untouched(native_memory *self, int64_t nbytes) {
    if (nbytes && !self->untouched_bytes) {
        if ((self->next = promised.first))
            self->next->link = &self->next;
        *(self->link = &promised.first) = self;
    } else if (!nbytes && self->untouched_bytes && (*self->link = self->next)) {
        self->next->link = self->link;
    }
    promised.untouched_bytes += nbytes - self->untouched_bytes;
    self->untouched_bytes = nbytes;
}

// The pages are counted first, so that one which is touched meanwhile counts twice and not never.
static bool fits(int64_t nbytes) {
    if (nbytes + promised.untouched_bytes + RESERVE_BYTES <= ps_available_memory())
        return true;
    for (native_memory *each = promised.first; each; each = each->next)
        note_untouched(each, ps_untouched_bytes(each->base.address, each->base.nbytes));
    return nbytes + promised.untouched_bytes + RESERVE_BYTES <= ps_available_memory();
}

static void allocate_if_it_fits(native_memory *self, int64_t nbytes) {
    lock_promises();
    bool is_checked = (promised.unchecked_bytes += nbytes) >= UNCHECKED_BYTES;
    if (!is_checked || fits(nbytes))
        self->base.address = ps_allocate_for_stream((size_t)nbytes, &self->block);
    if (self->base.address)
        note_untouched(self, nbytes);
    if (self->base.address && is_checked)
        promised.unchecked_bytes = 0;
    unlock_promises();
}

static void destroy_memory(ps_object *object) {
    native_memory *self = (native_memory *)object;
    if (!self->block)
        return;
    lock_promises();
    note_untouched(self, 0);
    unlock_promises();
    free(self->block);
}

void ps_native_start_memory(void) {
    ps_around_fork(lock_promises, unlock_promises);
}

ps_status ps_native_allocate(ps_driver_queue *queue, int64_t nbytes, void *host, ps_memory **out,
                             ps_error *err) {
    native_memory *memory = ps_object_create(sizeof *memory, queue->object.device, destroy_memory);
    if (!memory)
        return ps_error_no_host_memory(err);
    memory->base.nbytes = nbytes;
    memory->base.address = host;
    if (!host)
        allocate_if_it_fits(memory, nbytes);
    if (!memory->base.address) {
        free(memory);
        return ps_error_no_host_memory(err);
    }
    *out = &memory->base;
    return PS_OK;
}

typedef struct {
    char *to;
    const char *from; // Or the pattern.
    int64_t nbytes;
    int pattern_bytes;
    bool is_uncached;
} transfer;

static void fill(char *to, int64_t nbytes, const char *pattern, int pattern_bytes) {
    if (memcmp(pattern, pattern + 1, (size_t)pattern_bytes - 1) == 0) {
        memset(to, *pattern, (size_t)nbytes);
        return;
    }
    memmove(to, pattern, (size_t)pattern_bytes);
    for (int64_t done = pattern_bytes, step; done < nbytes; done += step) {
        step = ps_least(ps_least(done, SEED_BYTES), nbytes - done);
        memcpy(to + done, to, (size_t)step);
    }
}

static void move_uncached(const transfer *whole, int64_t start, int64_t nbytes) {
    if (whole->pattern_bytes) {
        char seed[SEED_BYTES];
        fill(seed, SEED_BYTES, whole->from, whole->pattern_bytes);
        for (int64_t done = 0; done < nbytes; done += SEED_BYTES)
            ps_copy_uncached(whole->to + start + done, seed, ps_least(SEED_BYTES, nbytes - done));
    } else {
        ps_copy_uncached(whole->to + start, whole->from + start, nbytes);
    }
    ps_finish_uncached_copies();
}

static void move_chunks(void *subject, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const transfer *whole = subject;
    int64_t start = begin * CHUNK_BYTES,
            nbytes = ps_least(end * CHUNK_BYTES, whole->nbytes) - start;
    if (whole->is_uncached)
        move_uncached(whole, start, nbytes);
    else if (whole->pattern_bytes)
        fill(whole->to + start, nbytes, whole->from, whole->pattern_bytes);
    else
        memmove(whole->to + start, whole->from + start, (size_t)nbytes);
}

static transfer describe(const ps_driver_command *command) {
    const ps_driver_move *move = &command->move;
    char *start = move->memory->address + move->offset;
    switch (command->kind) {
    case PS_DO_UPLOAD:
        return (transfer){start, move->host, move->nbytes, 0, false};
    case PS_DO_DOWNLOAD:
        return (transfer){move->host, start, move->nbytes, 0, false};
    case PS_DO_COPY:
        return (transfer){start, move->source->address + move->source_offset, move->nbytes, 0,
                          false};
    default:
        return (transfer){start, move->pattern, move->nbytes, move->pattern_bytes, false};
    }
}

bool ps_native_writes_to_host(const ps_driver_command *command) {
    return command->kind == PS_DO_DOWNLOAD || !((native_memory *)command->move.memory)->block;
}

// The two sides may overlap, since an array can be a stream's own memory.
void ps_native_move(const ps_driver_command *command, int threads) {
    transfer whole = describe(command);
    bool overlaps =
        !whole.pattern_bytes && llabs((intptr_t)whole.to - (intptr_t)whole.from) < whole.nbytes;
    whole.is_uncached = !overlaps && whole.nbytes >= PS_UNCACHED_BYTES;
    int64_t chunk_count = (whole.nbytes - 1) / CHUNK_BYTES + 1;
    ps_share_job(
        &(ps_job){move_chunks, &whole, chunk_count, overlaps ? 1 : threads, .waits_turn = true});
}
