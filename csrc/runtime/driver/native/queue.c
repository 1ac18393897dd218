// Commands, and the thread that runs them. All queues feed one list, whose order keeps every order
// that can be asked for. So an event is only the number of a command.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "base/thread_pool.h"
#include "base/wait.h"
#include "base/worker.h"
#include "runtime/driver/native/native.h"

enum {
    IDLE_SPIN_NS = 50000,
    MOST_PATTERN_BYTES = 16,
    // What the calling thread may do by itself. It may have to take a signal on the way.
    MOST_MOVED_BYTES = 1 << 18,
    MOST_FRAME_WORDS = 256,
    SPARE_STACK_BYTES = 256 << 10
};

typedef struct {
    ps_event base;
    ps_native_context *context; // A reference.
    uint64_t number;
    int64_t duration_ns;
} native_event;

// It holds a reference to each object that it names.
typedef struct node {
    struct node *next;
    ps_native_context *context;
    native_event *event; // Or NULL.
    ps_driver_command command;
    ps_native_launch launch;
    char pattern[MOST_PATTERN_BYTES];
    int memory_count;
    ps_memory *memories[]; // A launch's frame follows.
} node;

static struct {
    pthread_mutex_t lock; // For all that is not atomic.
    pthread_cond_t has_command, has_finished;
    node *first, **end;
    _Atomic(uint64_t) queued, finished;
    uint64_t first_awaited, last_awaited; // The host's waiters want to hear of those in this range.
    atomic_bool has_thread;
    bool watches_for_forks;
} list = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .has_command = PTHREAD_COND_INITIALIZER,
          .has_finished = PTHREAD_COND_INITIALIZER,
          .end = &list.first};

// Running

static void run(node *self) {
    const int threads = self->context->base.object.device->compute_units;
    int64_t began = self->event ? ps_now_ns() : 0;
    if (self->command.kind != PS_DO_LAUNCH)
        ps_native_move(&self->command, threads);
    else if (!self->context->has_failed) // It might take its subscripts from what was not written.
        ps_native_run_groups(&self->launch, threads);
    if (self->event)
        self->event->duration_ns = ps_now_ns() - began;
}

static void destroy_node(node *self) {
    for (int i = 0; i < self->memory_count; i++) {
        ps_native_note_use(self->memories[i]);
        ps_release(self->memories[i]);
    }
    if (self->command.kind == PS_DO_LAUNCH)
        ps_release(self->command.launch.program);
    ps_release(self->event);
    ps_release(self->context);
    free(self);
}

// It does not yield as it spins: a busy process would keep the core for a whole time slice.
static node *await_node(bool spins) {
    for (int64_t until = ps_now_ns() + IDLE_SPIN_NS;
         spins && list.queued == list.finished && ps_now_ns() < until;)
        ps_pause();
    pthread_mutex_lock(&list.lock);
    while (!list.first)
        pthread_cond_wait(&list.has_command, &list.lock);
    node *taken = list.first;
    if (!(list.first = taken->next))
        list.end = &list.first;
    pthread_mutex_unlock(&list.lock);
    return taken;
}

static void note_finished(void) {
    pthread_mutex_lock(&list.lock);
    uint64_t number = ++list.finished;
    bool is_awaited = list.first_awaited <= number && number <= list.last_awaited;
    pthread_mutex_unlock(&list.lock);
    pthread_cond_broadcast(&list.has_finished);
    if (is_awaited)
        ps_wake_waiters();
}

static void *run_commands(void *unused) {
    for (bool spins = false;;) {
        node *next = await_node(spins);
        spins = next->context->base.object.device->compute_units > 1;
        run(next);
        destroy_node(next);
        note_finished();
    }
    return unused;
}

// A command that the fork cut short can be neither finished nor begun again.
static void forget_thread(void) {
    pthread_mutex_init(&list.lock, NULL);
    pthread_cond_init(&list.has_command, NULL);
    pthread_cond_init(&list.has_finished, NULL);
    list.has_thread = false;
    ps_is_forked |= list.finished != list.queued;
}

static ps_status start_thread(ps_error *err) {
    pthread_mutex_lock(&list.lock);
    if (!list.watches_for_forks)
        ps_after_fork(forget_thread);
    list.watches_for_forks = true;
    int failure = list.has_thread ? 0 : ps_start_thread(run_commands, NULL);
    list.has_thread = !failure;
    pthread_mutex_unlock(&list.lock);
    if (!failure)
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR, "cannot start a thread to run kernels: %s",
                        strerror(failure));
}

bool ps_native_run_here(const ps_driver_command *command) {
    if (command->kind != PS_DO_LAUNCH) {
        if (command->move.nbytes <= MOST_MOVED_BYTES)
            ps_native_move(command, 1);
        return command->move.nbytes <= MOST_MOVED_BYTES;
    }
    const ps_native_program *program = (const ps_native_program *)command->launch.program;
    if (command->launch.group_size > 1 ||
        ps_native_frame_words(&command->launch) > MOST_FRAME_WORDS ||
        ps_stack_left() < program->image.stack_bytes + SPARE_STACK_BYTES)
        return false;
    uint64_t frame[MOST_FRAME_WORDS];
    ps_native_launch launch;
    ps_native_prepare(&command->launch, frame, &launch);
    for (int i = 0; i < command->launch.memory_count; i++)
        ps_native_note_use(command->launch.memories[i]);
    ps_native_run_groups(&launch, 1);
    return true;
}

// Events

static void destroy_event(ps_object *object) {
    ps_release(((native_event *)object)->context);
}

static native_event *create_event(const ps_driver_queue *queue) {
    native_event *event = ps_object_create(sizeof *event, queue->object.device, destroy_event);
    if (event)
        event->context = ps_retain(((const ps_native_queue *)queue)->context);
    return event;
}

static ps_status check_context(const ps_native_context *context, ps_error *err) {
    if (!context->has_failed)
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "the driver of %s failed: there was no memory for the stacks of a "
                        "work-group. pystream.shutdown() starts it afresh",
                        context->base.object.device->name);
}

ps_status ps_native_poll(ps_event *event, bool *is_done, ps_error *err) {
    const native_event *self = (native_event *)event;
    *is_done = list.finished >= self->number;
    return *is_done ? check_context(self->context, err) : PS_OK;
}

bool ps_native_request_wake(ps_event *event) {
    uint64_t number = ((native_event *)event)->number;
    pthread_mutex_lock(&list.lock);
    if (list.last_awaited <= list.finished || number < list.first_awaited)
        list.first_awaited = number;
    if (number > list.last_awaited)
        list.last_awaited = number;
    pthread_mutex_unlock(&list.lock);
    return true;
}

int64_t ps_native_duration(ps_event *event) {
    return ((native_event *)event)->duration_ns;
}

ps_status ps_native_mark(ps_driver_queue *queue, ps_event *after, ps_event **out, ps_error *err) {
    (void)after;
    if (!out)
        return PS_OK;
    native_event *event = create_event(queue);
    if (!event)
        return ps_error_no_host_memory(err);
    event->number = list.queued;
    *out = &event->base;
    return PS_OK;
}

static void wait_for(uint64_t number) {
    pthread_mutex_lock(&list.lock);
    while (list.finished < number)
        pthread_cond_wait(&list.has_finished, &list.lock);
    pthread_mutex_unlock(&list.lock);
}

void ps_native_finish(ps_driver_queue *queue) {
    (void)queue;
    wait_for(list.queued);
}

// Queueing

static node *allocate_node(const ps_driver_command *command, ps_memory *const *memories,
                           int memory_count, size_t frame_words) {
    node *self = malloc(sizeof *self + ((size_t)memory_count + frame_words) * sizeof(uint64_t));
    if (!self)
        return NULL;
    *self = (node){.command = *command, .memory_count = memory_count};
    for (int i = 0; i < memory_count; i++)
        self->memories[i] = ps_retain(memories[i]);
    return self;
}

static node *create_launch(const ps_driver_command *command) {
    const ps_driver_launch *launch = &command->launch;
    node *self = allocate_node(command, launch->memories, launch->memory_count,
                               ps_native_frame_words(launch));
    if (!self)
        return NULL;
    ps_retain(launch->program);
    ps_native_prepare(launch, (uint64_t *)(self->memories + launch->memory_count), &self->launch);
    return self;
}

static node *create_move(const ps_driver_command *command) {
    const ps_driver_move *move = &command->move;
    node *self = allocate_node(command, (ps_memory *[]){move->memory, move->source},
                               command->kind == PS_DO_COPY ? 2 : 1, 0);
    if (self && command->kind == PS_DO_FILL)
        self->command.move.pattern =
            memcpy(self->pattern, move->pattern, (size_t)move->pattern_bytes);
    return self;
}

// Returns its number. It may be gone by then.
static uint64_t append(node *self) {
    pthread_mutex_lock(&list.lock);
    uint64_t number = ++list.queued;
    if (self->event)
        self->event->number = number;
    *list.end = self;
    list.end = &self->next;
    pthread_mutex_unlock(&list.lock);
    pthread_cond_signal(&list.has_command);
    return number;
}

ps_status ps_native_enqueue(ps_driver_queue *queue, const ps_driver_command *command,
                            ps_event **out, ps_error *err) {
    if (!list.has_thread)
        PS_TRY(start_thread(err));
    ps_native_context *context = ((ps_native_queue *)queue)->context;
    bool is_launch = command->kind == PS_DO_LAUNCH;
    node *self = is_launch ? create_launch(command) : create_move(command);
    if (!self)
        return ps_error_no_host_memory(err);
    if (out && !(self->event = create_event(queue))) {
        destroy_node(self);
        return ps_error_no_host_memory(err);
    }
    self->context = ps_retain(context);
    if (out)
        *out = ps_retain(self->event);
    uint64_t number = append(self);
    if (is_launch || !command->move.blocks)
        return PS_OK;
    wait_for(number);
    return check_context(context, err);
}
