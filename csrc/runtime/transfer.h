// Pinned host memory, through which small transfers pass. Private to the runtime.
#ifndef PS_TRANSFER_H
#define PS_TRANSFER_H

#include "runtime/queue.h"

enum { PS_STAGING_SLOTS = 16, PS_STAGING_SLOT_BYTES = 1 << 16 };

typedef struct {
    char *memory;
    ps_milestone last_use;
    bool is_taken; // By a call that is waiting.
} ps_staging_slot;

typedef struct {
    ps_cl_memory buffer;
    ps_staging_slot slots[PS_STAGING_SLOTS];
    int next_slot;
} ps_staging;

ps_status ps_staging_open(struct ps_connection *connection, ps_error *err);
void ps_staging_close(struct ps_connection *connection);

#endif
