// PoCL compiles through files in a cache folder, and never says when that is why it fails.
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/host.h"
#include "runtime/driver/opencl/opencl.h"

static char folder[400];

void ps_pocl_locate_cache(void) {
    const char *chosen = ps_setting("POCL_CACHE_DIR"), *keeps = ps_setting("POCL_KERNEL_CACHE");
    const char *caches = ps_setting("XDG_CACHE_HOME"), *home = ps_setting("HOME");
    const char *last = !keeps || *keeps == '1' ? "kcache" : "uncached";
    int length = 0;
    if (chosen)
        length = snprintf(folder, sizeof folder, "%s", chosen);
    else if (caches)
        length = snprintf(folder, sizeof folder, "%s/pocl/%s", caches, last);
    else if (home)
        length = snprintf(folder, sizeof folder, "%s/.cache/pocl/%s", home, last);
    if (length == 0 || length >= (int)sizeof folder)
        *folder = '\0';
}

ps_status ps_pocl_check_cache(const ps_platform *platform, ps_error *err) {
    if (platform->vendor != PS_VENDOR_POCL || !*folder)
        return PS_OK;
    char path[sizeof folder + 32];
    snprintf(path, sizeof path, "%s/pystream-probe", folder);
    FILE *probe = fopen(path, "w");
    if (!probe)
        return ps_error_set(err, PS_DEVICE_ERROR, "PoCL cannot write to its cache folder, %s: %s",
                            folder, strerror(errno));
    fclose(probe);
    remove(path);
    return PS_OK;
}
