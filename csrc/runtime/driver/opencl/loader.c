// A loader is asked first. But containers often have a GPU's library without the .icd file that
// names it, and conda's loader reads only its own prefix, so drivers are then opened directly too.
#include "runtime/driver/opencl/loader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/system/files.h"
#include "base/system/libraries.h"

enum { PATH_BYTES = 4096 };

// Windows lists drivers in its registry, which only its loader reads.
#ifdef _WIN32
enum { HAS_ICD_FILES = false };
#else
enum { HAS_ICD_FILES = true };
#endif

#define NVIDIA_LIBRARY "libnvidia-opencl.so.1"

static const char *const loader_names[] = {
#if defined(_WIN32)
    "OpenCL.dll"
#elif defined(__APPLE__)
    "/System/Library/Frameworks/OpenCL.framework/OpenCL", "libOpenCL.1.dylib"
#else
    "libOpenCL.so.1", "libOpenCL.so"
#endif
};

static const char *const driver_names[] = {NVIDIA_LIBRARY, "libamdocl64.so", "libigdrcl.so",
                                           "libpocl.so.2"};

// Where container runtimes mount NVIDIA's libraries, not always on the linker's path.
static const char *const nvidia_directories[] = {
    "/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/usr/lib64-nvidia",
    "/usr/lib/x86_64-linux-gnu/nvidia/current", "/run/opengl-driver/lib"};

// The driver opens these by their bare names, which succeeds if they are loaded already.
static const char *const nvidia_companions[] = {"libnvidia-gpucomp.so.*", "libcuda.so.1",
                                                "libnvidia-nvvm.so.4",
                                                "libnvidia-ptxjitcompiler.so.1"};

static bool has_vendor(const ps_platforms *found, ps_platform_vendor vendor) {
    for (int i = 0; i < found->count; i++)
        if (found->items[i].vendor == vendor)
            return true;
    return false;
}

static ps_platform_vendor vendor_of(const char *platform_name) {
    if (strstr(platform_name, "NVIDIA CUDA"))
        return PS_VENDOR_NVIDIA;
    if (strstr(platform_name, "Portable Computing Language"))
        return PS_VENDOR_POCL;
    if (strstr(platform_name, "Intel"))
        return PS_VENDOR_INTEL;
    return strstr(platform_name, "Oclgrind") ? PS_VENDOR_OCLGRIND : PS_VENDOR_OTHER;
}

static bool is_known(const ps_platforms *found, const ps_platform *platform) {
    for (int i = 0; i < found->count; i++) {
        const ps_platform *known = &found->items[i];
        if (known->id == platform->id || (strcmp(known->name, platform->name) == 0 &&
                                          strcmp(known->version, platform->version) == 0))
            return true;
    }
    return false;
}

// Takes the entry points from `loader`, or without one from the table that every object of a
// driver starts with. Returns the name of one that is missing, or NULL.
static const char *bind_functions(ps_platform *platform, void *loader) {
    static const struct {
        const char *name;
        int slot;
        size_t offset;
    } functions[] = {
#define X(name, slot, ...) {"cl" #name, slot, offsetof(ps_cl_api, name)},
        PS_CL_FUNCTIONS(X)
#undef X
    };
    for (int i = 0; i < PS_COUNT_OF(functions); i++) {
        void *address = loader ? ps_find_symbol(loader, functions[i].name)
                               : (*(void ***)platform->id)[functions[i].slot];
        if (!address)
            return functions[i].name;
        memcpy((char *)&platform->cl + functions[i].offset, &address, sizeof(address));
    }
    return NULL;
}

static void add_platform(ps_platforms *found, const char *library, ps_cl_platform id,
                         void *loader) {
    ps_platform platform = {.id = id};
    const char *missing = bind_functions(&platform, loader);
    if (missing) {
        ps_search_note_problem(found->search, library, PS_REMEDY_REINSTALL,
                               "it lacks %s, of OpenCL 1.2", missing);
        return;
    }
    int32_t code = platform.cl.GetPlatformInfo(id, PS_CL_PLATFORM_NAME, sizeof(platform.name) - 1,
                                               platform.name, NULL);
    if (code == PS_CL_SUCCESS)
        code = platform.cl.GetPlatformInfo(id, PS_CL_PLATFORM_VERSION, sizeof(platform.version) - 1,
                                           platform.version, NULL);
    if (code != PS_CL_SUCCESS) {
        ps_search_note_problem(found->search, library, PS_REMEDY_REINSTALL,
                               "clGetPlatformInfo gave %s (%d)", ps_cl_error_name(code), code);
        return;
    }
    platform.vendor = vendor_of(platform.name);
    if (!is_known(found, &platform) && found->count < PS_MAX_PLATFORMS)
        found->items[found->count++] = platform;
}

static void add_platforms(ps_platforms *found, const char *library, ps_cl_list_platforms list,
                          void *loader) {
    ps_cl_platform ids[PS_MAX_PLATFORMS] = {0};
    uint32_t count = 0;
    int32_t code = list(0, NULL, &count);
    count = count < PS_MAX_PLATFORMS ? count : PS_MAX_PLATFORMS;
    if (code == PS_CL_SUCCESS && count > 0)
        code = list(count, ids, NULL);
    if (code != PS_CL_SUCCESS || count == 0) {
        if (!loader) // An empty loader is no news.
            ps_search_note_problem(found->search, library, PS_REMEDY_HARDWARE,
                                   "it loads, but finds no hardware (code %d)", code);
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        if (ids[i])
            add_platform(found, library, ids[i], loader);
}

static bool ask_loader(ps_platforms *found, const char *name) {
    void *loader = ps_open_library(name);
    void *list = loader ? ps_find_symbol(loader, "clGetPlatformIDs") : NULL;
    if (list)
        add_platforms(found, name, (ps_cl_list_platforms)list, loader);
    return list != NULL;
}

// From version 2 of cl_khr_icd, a loader calls through a second table, which it gives the platform
// and which each object copies when it is made. A loader that comes later, as PyOpenCL's may, would
// crash on our objects, so until one does, the driver's own table stands in.
static void stand_in_for_loader(ps_cl_platform id, void *(*find)(const char *)) {
    const uint64_t version_2_tag = sizeof(void *) == 8 ? 0x4F50454E434C3331 : 0x434C3331;
    void ***tables = (void ***)id;
    if ((uintptr_t)tables[0][0] != version_2_tag || tables[1])
        return;
    int32_t (*set_table)(ps_cl_platform, void *) =
        (int32_t(*)(ps_cl_platform, void *))find("clIcdSetPlatformDispatchDataKHR");
    if (set_table)
        set_table(id, tables[0]);
}

static void ask_driver(ps_platforms *found, const char *name, void *library) {
    void *(*find)(const char *) =
        (void *(*)(const char *))ps_find_symbol(library, "clGetExtensionFunctionAddress");
    void *list = find ? find("clIcdGetPlatformIDsKHR") : NULL;
    if (!list)
        list = ps_find_symbol(library, "clIcdGetPlatformIDsKHR");
    int first = found->count;
    if (list)
        add_platforms(found, name, (ps_cl_list_platforms)list, NULL);
    else
        ps_search_note_problem(found->search, name,
                               "correct or remove the .icd file or variable that names it",
                               "it is not an OpenCL driver");
    for (int i = first; find && i < found->count; i++)
        stand_in_for_loader(found->items[i].id, find);
}

// A guessed name that leads to no file is not a problem.
static void add_driver(ps_platforms *found, const char *name, bool is_guess) {
    // Two copies of PoCL would bring two of LLVM, which cannot share a process.
    if (strstr(name, "libpocl") && has_vendor(found, PS_VENDOR_POCL))
        return;
    void *library = ps_open_library(name);
    if (library) {
        ask_driver(found, name, library);
        return;
    }
    bool is_absent = false;
    const char *reason = ps_library_problem(name, &is_absent);
    if (!(is_guess && is_absent))
        ps_search_note_problem(
            found->search, name,
            is_absent ? "install the driver, or remove the .icd file or variable that names it"
                      : "reinstall the driver, with the libraries that it needs",
            "%s", reason);
}

static bool is_icd_file(const char *name) {
    size_t length = strlen(name);
    return length > 4 && strcmp(name + length - 4, ".icd") == 0;
}

static void add_icd_file(void *platforms, const char *path) {
    ps_platforms *found = platforms;
    char name[PATH_BYTES] = "";
    FILE *file = fopen(path, "r");
    if (file) {
        if (!fgets(name, sizeof(name), file))
            name[0] = '\0';
        fclose(file);
    }
    size_t length = strlen(name);
    while (length > 0 && strchr(" \t\r\n", name[length - 1]))
        name[--length] = '\0';
    if (length > 0)
        add_driver(found, name, false);
    else
        ps_search_note_problem(
            found->search, path,
            "make it a readable file that holds the name of the driver's library, or remove it",
            "it is unreadable or empty");
}

// Returns false if there is no such directory.
static bool add_icd_directory(ps_platforms *found, const char *directory) {
    return ps_visit_files(directory, "*.icd", add_icd_file, found);
}

// OCL_ICD_VENDORS names a directory of .icd files, one such file, or a library.
static void add_chosen_vendors(ps_platforms *found, const char *choice) {
    if (add_icd_directory(found, choice))
        return;
    if (!is_icd_file(choice)) {
        add_driver(found, choice, false);
        return;
    }
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "/etc/OpenCL/vendors/%s", choice);
    add_icd_file(found, !strchr(choice, '/') && ps_describe_file(path).exists ? path : choice);
}

static void add_listed_libraries(ps_platforms *found, const char *list) {
    while (list && *list) {
        char name[PATH_BYTES];
        size_t length = strcspn(list, PS_PATH_LIST_SEPARATOR);
        snprintf(name, sizeof(name), "%.*s", (int)length, list);
        if (length > 0)
            add_driver(found, name, false);
        list += length + (list[length] != '\0');
    }
}

static void add_prefix(ps_platforms *found, const char *prefix) {
    char path[PATH_BYTES];
    if (prefix && snprintf(path, sizeof(path), "%s/etc/OpenCL/vendors", prefix) < PATH_BYTES)
        add_icd_directory(found, path);
}

static void open_companion(void *unused, const char *path) {
    (void)unused;
    ps_open_library(path);
}

static void add_nvidia_directory(ps_platforms *found, const char *directory) {
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "%s/" NVIDIA_LIBRARY, directory);
    if (!ps_describe_file(path).exists)
        return;
    for (int i = 0; i < PS_COUNT_OF(nvidia_companions); i++)
        ps_visit_files(directory, nvidia_companions[i], open_companion, NULL);
    add_driver(found, path, false);
}

// The `oclgrind` command preloads a library that stands in for the loader and every driver.
static bool ask_preloaded_simulator(ps_platforms *found) {
    void *list = ps_find_symbol(NULL, "clGetPlatformIDs");
    const char *path = list ? ps_library_holding(list) : NULL;
    return path && strstr(path, "oclgrind") && ask_loader(found, path);
}

static void search_everywhere(ps_platforms *found) {
    for (int i = 0; i < PS_COUNT_OF(loader_names); i++)
        if (ask_loader(found, loader_names[i]))
            break;
    if (!HAS_ICD_FILES)
        return;
    add_prefix(found, ps_the_host.prefix);
    add_prefix(found, ps_setting("CONDA_PREFIX"));
    add_prefix(found, "");
    for (int i = 0; i < PS_COUNT_OF(driver_names); i++)
        add_driver(found, driver_names[i], true);
    for (int i = 0; i < PS_COUNT_OF(nvidia_directories); i++)
        if (!has_vendor(found, PS_VENDOR_NVIDIA))
            add_nvidia_directory(found, nvidia_directories[i]);
}

void ps_platforms_find(ps_platforms *found, ps_search *search) {
    found->count = 0;
    found->search = search;
    found->is_simulated = ask_preloaded_simulator(found);
    if (found->is_simulated)
        return;
    const char *choice = ps_setting("OCL_ICD_VENDORS");
    if (choice) {
        snprintf(search->restriction, sizeof(search->restriction),
                 "OCL_ICD_VENDORS limits the search to %s", choice);
        add_chosen_vendors(found, choice);
    } else {
        search_everywhere(found);
    }
    add_listed_libraries(found, ps_setting("OCL_ICD_FILENAMES"));
}
