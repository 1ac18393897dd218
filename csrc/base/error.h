// How the runtime reports failure. Every function that can fail returns a ps_status.
#ifndef PS_BASE_ERROR_H
#define PS_BASE_ERROR_H

#include <stdint.h>

#include "base/arena.h"

typedef enum {
    PS_OK,
    PS_ARGUMENT_ERROR,
    PS_SHAPE_ERROR,
    PS_FREED_ERROR,
    PS_BOUNDS_ERROR,
    PS_ASSERT_ERROR,
    PS_GRADIENT_ERROR,
    PS_MEMORY_ERROR,
    PS_DEVICE_ERROR,
    PS_INTERRUPTED // The host's `interrupted` hook said so, and holds the reason.
} ps_status;

enum { PS_MAX_POSITION_RANK = 8 };

// Needs no initialisation or clean-up; it is set only on failure.
typedef struct {
    char message[2048];
    int rank; // Of the position of the instance at fault; -1 without one.
    int64_t position[PS_MAX_POSITION_RANK];
} ps_error;

// Fills *err and returns `status`.
ps_status ps_error_set(ps_error *err, ps_status status, const char *format, ...) PS_PRINTF(3, 4);

// Puts text in front of the message that *err has, and returns `status`.
ps_status ps_error_prefix(ps_error *err, ps_status status, const char *format, ...) PS_PRINTF(3, 4);

ps_status ps_error_no_host_memory(ps_error *err);

#define PS_TRY(call)                                                                               \
    do {                                                                                           \
        ps_status status_of_call = (call);                                                         \
        if (status_of_call != PS_OK)                                                               \
            return status_of_call;                                                                 \
    } while (0)

#endif
