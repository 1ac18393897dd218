#define _POSIX_C_SOURCE 200809L
#include "base/settings.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *ps_setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// Digits, then perhaps K, M, G or T (powers of 1024), then perhaps B or iB. Returns -1 otherwise.
static int64_t parse_bytes(const char *text) {
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18)
        return -1;
    int64_t count = strtoll(text, NULL, 10);
    text += digits + strspn(text + digits, " ");
    static const char units[] = "KkMmGgTt";
    const char *unit = *text ? strchr(units, *text) : NULL;
    int shift = unit ? 10 * (int)((unit - units) / 2 + 1) : 0;
    text += unit != NULL;
    bool ends_well = !*text || strcasecmp(text, "B") == 0 || (unit && strcasecmp(text, "iB") == 0);
    return ends_well && count <= INT64_MAX >> shift ? count << shift : -1;
}

ps_status ps_size_setting(const char *name, int64_t *nbytes, ps_error *err) {
    const char *text = ps_setting(name);
    if (!text)
        return PS_OK;
    *nbytes = parse_bytes(text);
    if (*nbytes >= 0)
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "%s must be a whole number of bytes, perhaps with a unit, as in 1000000, "
                        "512M or 4GiB; it is '%s'",
                        name, text);
}
