// Commands, and the thread that runs them. Those of all queues are numbered in one sequence, and
// each runs when the one before it has finished. That keeps every order that can be asked for, so
// an event is only a number. A command that its caller runs has a number too, but is not in the
// list.
#include <stdlib.h>
#include <string.h>

#include "base/system/process.h"
#include "base/threads/sleeper.h"
#include "base/threads/stacks.h"
#include "base/threads/stoppable.h"
#include "base/threads/thread_pool.h"
#include "base/threads/wait.h"
#include "runtime/driver/native/native.h"

enum {
    IDLE_SPIN_NS = 200000,
    LINGER_NS = 10000, // A flush queues its next launch sooner than this.
    MOST_PATTERN_BYTES = 16,
    // What the calling thread may do by itself. It may have to take a signal on the way.
    BRIEF_BYTES_PER_THREAD = 1 << 20,
    MOST_FRAME_WORDS = 256,
    SPARE_STACK_BYTES = 256 << 10
};

typedef struct {
    ps_event base;
    uint64_t number;
    int64_t duration_ns;
} native_event;

// It holds a reference to each object that it names.
typedef struct node {
    struct node *next;
    uint64_t number;
    ps_native_context *context;
    native_event *event; // Or NULL.
    ps_driver_command command;
    ps_native_launch launch;
    atomic_bool is_stopped;
    char pattern[MOST_PATTERN_BYTES];
    int memory_count;
    ps_memory *memories[]; // A launch's frame follows.
} node;

static struct {
    pthread_mutex_t lock; // For the list, in which a command stays while it runs.
    node *first, **end;
    _Atomic(uint64_t) first_number; // 0 if the list is empty.
    _Atomic(uint64_t) numbered, finished;
    _Atomic(uint64_t) first_awaited, last_awaited; // The host's waiters want to hear of this range.
    ps_sleeper runner, blocked_callers;
    bool has_thread;
} list;

// Running

static void note_finished(void) {
    uint64_t number = ++list.finished;
    if (list.first_awaited <= number && number <= list.last_awaited)
        ps_wake_waiters();
    ps_wake(&list.blocked_callers);
    if (list.first_number == number + 1)
        ps_wake(&list.runner);
}

static bool has_finished(void *number) {
    return list.finished >= *(uint64_t *)number;
}

static void wait_for(uint64_t number) {
    if (!has_finished(&number))
        ps_sleep_until(&list.blocked_callers, has_finished, &number);
}

static int threads_of(const ps_object *object) {
    return object->device->compute_units;
}

static bool has_later_command(void *number) {
    return list.numbered > *(uint64_t *)number;
}

// The next node, if it can run in bands with those from `first` to `last`. A stop holds the lock,
// so a launch that was queued after one is never stopped with those before it.
static node *find_follower(const node *first, node *last) {
    if (!ps_native_shares_bands(&last->launch, &last->launch) ||
        !ps_spin_until(has_later_command, &last->number, LINGER_NS, true))
        return NULL;
    pthread_mutex_lock(&list.lock);
    node *next = last->next;
    bool follows = next && next->number == last->number + 1 && next->context == first->context &&
                   !first->is_stopped && ps_native_shares_bands(&last->launch, &next->launch);
    pthread_mutex_unlock(&list.lock);
    return follows ? next : NULL;
}

// Returns how many commands it has run, from `first` on. They share the time evenly.
static int run(node *first) {
    const int threads = threads_of(&first->context->base.object);
    node *nodes[PS_MOST_BANDED];
    const ps_native_launch *launches[PS_MOST_BANDED];
    int count = 0;
    for (node *next = first; next;
         next = count < PS_MOST_BANDED ? find_follower(first, next) : NULL) {
        nodes[count] = next;
        launches[count++] = &next->launch;
    }
    int64_t began = first->event || count > 1 ? ps_now_ns() : 0;
    if (first->command.kind != PS_DO_LAUNCH)
        ps_native_move(&first->command, threads);
    else if (count > 1)
        ps_native_run_bands(launches, count, threads, &first->is_stopped);
    else if (!first->is_stopped)
        ps_native_run_groups(&first->launch, threads, &first->is_stopped);
    for (int i = 0; i < count; i++)
        if (nodes[i]->event)
            nodes[i]->event->duration_ns = (ps_now_ns() - began) / count;
    return count;
}

static void destroy_node(node *self) {
    for (int i = 0; i < self->memory_count; i++)
        ps_release(self->memories[i]);
    if (self->command.kind == PS_DO_LAUNCH)
        ps_release(self->command.launch.program);
    ps_release(self->event);
    ps_release(self->context);
    free(self);
}

static void remove_first(void) {
    pthread_mutex_lock(&list.lock);
    node *removed = list.first;
    if (!(list.first = removed->next))
        list.end = &list.first;
    list.first_number = list.first ? list.first->number : 0;
    pthread_mutex_unlock(&list.lock);
    destroy_node(removed);
}

static bool is_first_due(void *unused) {
    (void)unused;
    return list.first_number == list.finished + 1;
}

static void *run_commands(void *unused) {
    ps_let_thread_move();
    for (;;) {
        if (!ps_spin_until(is_first_due, NULL, IDLE_SPIN_NS, true))
            ps_sleep_until(&list.runner, is_first_due, NULL);
        for (int count = run(list.first); count > 0; count--) {
            remove_first();
            note_finished();
        }
    }
    return unused;
}

static ps_status start_thread(ps_error *err) {
    int failure = ps_start_thread(run_commands, NULL);
    list.has_thread = !failure;
    if (!failure)
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR, "cannot start a thread to run kernels: %s",
                        strerror(failure));
}

// Numbers the caller's own command, if that can run now.
static bool take_idle_turn(void) {
    uint64_t finished = list.finished;
    return atomic_compare_exchange_strong(&list.numbered, &finished, finished + 1);
}

static bool move_here(const ps_driver_command *command) {
    const int threads = threads_of(&command->move.memory->object);
    if (command->move.nbytes > (int64_t)threads * BRIEF_BYTES_PER_THREAD || !take_idle_turn())
        return false;
    ps_native_move(command, threads);
    note_finished();
    return true;
}

static bool launch_here(const ps_driver_launch *launch) {
    const ps_native_program *program = (const ps_native_program *)launch->program;
    if (ps_native_frame_words(launch) > MOST_FRAME_WORDS ||
        ps_stack_left() < program->image.stack_bytes + SPARE_STACK_BYTES || !take_idle_turn())
        return false;
    uint64_t frame[MOST_FRAME_WORDS];
    ps_native_launch prepared;
    ps_native_prepare(launch, frame, &prepared);
    ps_native_run_groups(&prepared, threads_of(&program->base.object), NULL);
    note_finished();
    return true;
}

bool ps_native_run_here(const ps_driver_command *command) {
    return command->kind == PS_DO_LAUNCH ? launch_here(&command->launch) : move_here(command);
}

// Stopping

static void note_dropped(const node *launch) {
    if (!launch->context->first_dropped)
        launch->context->first_dropped = launch->command.launch.number;
}

static bool is_launch_of(const node *self, const ps_native_context *context) {
    return self->command.kind == PS_DO_LAUNCH && self->context == context && !self->is_stopped;
}

// The lock keeps the next launch from starting before it has been stopped too.
uint64_t ps_native_stop(ps_driver_context *context) {
    ps_native_context *self = (ps_native_context *)context;
    pthread_mutex_lock(&list.lock);
    for (node *each = list.first; each; each = each->next)
        if (is_launch_of(each, self)) {
            note_dropped(each);
            ps_stop(&each->is_stopped);
        }
    pthread_mutex_unlock(&list.lock);
    uint64_t first_dropped = self->first_dropped;
    self->first_dropped = 0;
    return first_dropped;
}

static void reset_threads(void) {
    pthread_mutex_init(&list.lock, NULL);
    ps_sleeper_init(&list.runner);
    ps_sleeper_init(&list.blocked_callers);
    list.has_thread = false;
    list.end = &list.first;
}

// A move that the fork cut short can be begun again, but a launch cannot. One to the host's memory
// is the parent's alone, since the two processes may share that.
static void recover_from_fork(void) {
    reset_threads();
    for (; list.first; list.first = list.first->next) {
        const ps_driver_command *command = &list.first->command;
        if (command->kind != PS_DO_LAUNCH && !ps_native_writes_to_host(command))
            ps_native_move(command, 1);
        else if (command->kind == PS_DO_LAUNCH && !list.first->is_stopped)
            note_dropped(list.first);
    }
    list.first_number = 0;
    list.finished = list.numbered;
}

void ps_native_start_queue(void) {
    reset_threads();
    ps_after_fork(recover_from_fork);
}

// Events

static void destroy_event(ps_object *object) {
    (void)object;
}

static native_event *create_event(const ps_driver_queue *queue) {
    return ps_object_create(sizeof(native_event), queue->object.device, destroy_event);
}

ps_status ps_native_poll(ps_event *event, bool *is_done, ps_error *err) {
    (void)err;
    *is_done = has_finished(&((native_event *)event)->number);
    return PS_OK;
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
    event->number = list.numbered;
    *out = &event->base;
    return PS_OK;
}

void ps_native_finish(ps_driver_queue *queue) {
    (void)queue;
    wait_for(list.numbered);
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

static void append(node *self) {
    pthread_mutex_lock(&list.lock);
    self->number = ++list.numbered;
    if (self->event)
        self->event->number = self->number;
    *list.end = self;
    list.end = &self->next;
    if (list.first == self)
        list.first_number = self->number;
    pthread_mutex_unlock(&list.lock);
    ps_wake(&list.runner);
}

static void move_in_turn(const ps_driver_command *command) {
    wait_for(list.numbered++);
    ps_native_move(command, threads_of(&command->move.memory->object));
    note_finished();
}

ps_status ps_native_enqueue(ps_driver_queue *queue, const ps_driver_command *command,
                            ps_event **out, ps_error *err) {
    bool is_launch = command->kind == PS_DO_LAUNCH;
    if (!is_launch && command->move.blocks) {
        move_in_turn(command);
        return PS_OK;
    }
    if (!list.has_thread)
        PS_TRY(start_thread(err));
    node *self = is_launch ? create_launch(command) : create_move(command);
    if (!self)
        return ps_error_no_host_memory(err);
    if (out && !(self->event = create_event(queue))) {
        destroy_node(self);
        return ps_error_no_host_memory(err);
    }
    self->context = ps_retain(((ps_native_queue *)queue)->context);
    if (out)
        *out = ps_retain(self->event);
    append(self);
    return PS_OK;
}
