// The shim as a GPU of an unknown maker. It counts the programs that it is given, and in their
// source replaces each STRANGER_FINDS by STRANGER_PUTS, as a faulty compiler would.
#define clIcdGetPlatformIDsKHR list_shim
#include "shim.c"
#undef clIcdGetPlatformIDsKHR

static atomic_int programs;

int stranger_programs(void) {
    return programs;
}

static word name_platform(PARAMETERS) {
    word result = GetPlatformInfo(a, b, c, d, e, f, g, h, i, j);
    if ((uint32_t)b == PS_CL_PLATFORM_NAME && d)
        snprintf((char *)d, c, "%s", getenv("STRANGER_NAME"));
    return result;
}

static word describe_device(PARAMETERS) {
    word result = GetDeviceInfo(a, b, c, d, e, f, g, h, i, j);
    if ((uint32_t)b == PS_CL_DEVICE_TYPE)
        *(uint64_t *)d = PS_CL_DEVICE_TYPE_GPU;
    if ((uint32_t)b == PS_CL_DRIVER_VERSION && d && getenv("STRANGER_VERSION"))
        snprintf((char *)d, c, "%s", getenv("STRANGER_VERSION"));
    return result;
}

// The runtime passes one string, with its terminator.
static word create_program(PARAMETERS) {
    const char *source = *(const char **)c;
    const char *finds = getenv("STRANGER_FINDS"), *puts = getenv("STRANGER_PUTS");
    char *changed;
    size_t size;
    FILE *text = open_memstream(&changed, &size);
    for (const char *next; finds && (next = strstr(source, finds)); source = next + strlen(finds))
        fprintf(text, "%.*s%s", (int)(next - source), source, puts);
    fputs(source, text);
    fclose(text);
    programs++;
    word result = CreateProgramWithSource(a, b, (word)&changed, 0, e, f, g, h, i, j);
    free(changed);
    return result;
}

int32_t clIcdGetPlatformIDsKHR(uint32_t room, ps_cl_platform *platforms, uint32_t *count) {
    int32_t code = list_shim(room, platforms, count);
    for (size_t slot = 0; slot < sizeof table / sizeof *table; slot++) {
        if (table[slot] == (void *)GetPlatformInfo)
            table[slot] = (void *)name_platform;
        if (table[slot] == (void *)GetDeviceInfo)
            table[slot] = (void *)describe_device;
        if (table[slot] == (void *)CreateProgramWithSource)
            table[slot] = (void *)create_program;
    }
    return code;
}
