// Other libraries' streams: keeping in order with them, and joining their captures.
#include <stdlib.h>

#include "runtime/driver/cuda/cuda.h"

// The objects of one captured command, which must last as long as the graph that replays it.
typedef struct ps_cuda_keepsake {
    struct ps_cuda_keepsake *next;
    atomic_bool is_unwanted;
    int count;
    void *objects[];
} keepsake;

// A driver from before CUDA 12.5 can order all streams only by waiting.
int ps_cuda_order(const ps_cuda_device *device, ps_cu_handle earlier, ps_cu_handle later) {
    ps_cu_handle event = device->ordering_event;
    bool is_after_all = earlier == PS_EVERY_QUEUE, is_before_all = later == PS_EVERY_QUEUE;
    if ((is_after_all || is_before_all) && !ps_cu.CtxRecordEvent)
        return is_after_all ? ps_cu.CtxSynchronize() : ps_cu.StreamSynchronize(earlier);
    PS_CU_TRY(is_after_all ? ps_cu.CtxRecordEvent(device->context, event)
                           : ps_cu.EventRecord(event, earlier));
    return is_before_all ? ps_cu.CtxWaitEvent(device->context, event)
                         : ps_cu.StreamWaitEvent(later, event, 0);
}

static ps_status order(ps_driver_queue *queue, void *other, bool other_is_earlier, ps_error *err) {
    ps_cuda_device *device = ps_cuda_device_of(&queue->object);
    ps_cu_handle own = queue->object.handle;
    int mode = ps_cuda_enter(device);
    int code = ps_cuda_submit_batch(((ps_cuda_queue *)queue)->context);
    if (code == PS_CU_SUCCESS)
        code = other_is_earlier ? ps_cuda_order(device, other, own)
                                : ps_cuda_order(device, own, other);
    ps_cuda_leave(mode);
    return ps_cuda_check(&device->info, "keep in order with another library's stream", code, err);
}

static bool is_capturing(ps_driver_queue *queue, void *other) {
    ps_cuda_device *device = ps_cuda_device_of(&queue->object);
    int status = 0, mode = ps_cuda_enter(device);
    ps_cu.StreamGetCaptureInfo(other, &status, NULL, NULL, NULL, NULL);
    ps_cuda_leave(mode);
    return device->is_captured = status != 0;
}

void ps_cuda_release_keepsakes(ps_cuda_device *device) {
    for (keepsake **link = &device->keepsakes; *link;) {
        keepsake *kept = *link;
        if (!kept->is_unwanted) {
            link = &kept->next;
            continue;
        }
        *link = kept->next;
        while (kept->count)
            ps_release(kept->objects[--kept->count]);
        free(kept);
    }
}

// The driver calls this on a thread of its own, which may not call it back.
static void note_unwanted(void *kept) {
    ((keepsake *)kept)->is_unwanted = true;
}

static void keep(keepsake *kept, void *object) {
    if (object)
        kept->objects[kept->count++] = ps_retain(object);
}

static keepsake *keep_objects(ps_cuda_queue *queue, const ps_driver_command *command) {
    bool is_launch = command->kind == PS_DO_LAUNCH;
    int memory_count = is_launch ? command->launch.memory_count : 0;
    keepsake *kept = calloc(1, sizeof *kept + (size_t)(memory_count + 3) * sizeof(void *));
    if (!kept)
        return NULL;
    for (int i = 0; i < memory_count; i++)
        keep(kept, command->launch.memories[i]);
    keep(kept, is_launch ? (void *)command->launch.program : command->move.memory);
    keep(kept, is_launch ? NULL : command->move.source);
    keep(kept, command->kind == PS_DO_FILL ? queue->context : NULL); // It has the kernel for fills.
    return kept;
}

static int give_to_graph(ps_cu_handle stream, keepsake *kept) {
    ps_cu_handle graph = NULL, object = NULL;
    int status = 0, code = ps_cu.StreamGetCaptureInfo(stream, &status, NULL, &graph, NULL, NULL);
    if (code == PS_CU_SUCCESS)
        code = ps_cu.UserObjectCreate(&object, kept, note_unwanted, 1, PS_CU_USER_OBJECT_NO_SYNC);
    if (code == PS_CU_SUCCESS)
        code = ps_cu.GraphRetainUserObject(graph, object, 1, PS_CU_USER_OBJECT_MOVE);
    if (code != PS_CU_SUCCESS)
        kept->is_unwanted = true;
    return code;
}

static ps_status capture(ps_driver_queue *queue, void *other, const ps_driver_command *command,
                         ps_error *err) {
    ps_cuda_device *device = ps_cuda_device_of(&queue->object);
    keepsake *kept = keep_objects((ps_cuda_queue *)queue, command);
    if (!kept)
        return ps_error_no_host_memory(err);
    kept->next = device->keepsakes;
    device->keepsakes = kept;
    int mode = ps_cuda_enter(device);
    int code = give_to_graph(other, kept);
    if (code == PS_CU_SUCCESS)
        code = ps_cuda_issue(((ps_cuda_queue *)queue)->context, other, command);
    ps_cuda_leave(mode);
    return ps_cuda_check(&device->info, "add a command to another library's graph", code, err);
}

static ps_status let_in(ps_driver_queue *queue, void (*work)(void *), void *user, ps_error *err) {
    int mode = ps_cuda_enter(ps_cuda_device_of(&queue->object));
    int code = ps_cuda_submit_batch(((ps_cuda_queue *)queue)->context);
    if (code == PS_CU_SUCCESS)
        work(user);
    ps_cuda_leave(mode);
    return ps_cuda_check(queue->object.device, "launch a graph", code, err);
}

const ps_foreign_queues ps_cuda_streams = {
    .locate = ps_cuda_locate,
    .order = order,
    .is_capturing = is_capturing,
    .capture = capture,
    .let_in = let_in,
};
