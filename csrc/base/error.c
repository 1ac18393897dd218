// Writing the messages of errors.
#include "base/error.h"

#include <stdio.h>

ps_status ps_error_set(ps_error *err, ps_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    err->rank = -1;
    return status;
}

ps_status ps_error_prefix(ps_error *err, ps_status status, const char *format, ...) {
    ps_error cause = *err, prefix;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix.message, sizeof(prefix.message), format, arguments);
    va_end(arguments);
    ps_error_set(err, status, "%s%s", prefix.message, cause.message);
    err->rank = cause.rank;
    return status;
}

ps_status ps_error_no_host_memory(ps_error *err) {
    return ps_error_set(err, PS_MEMORY_ERROR, "the host is out of memory");
}
