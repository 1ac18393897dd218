// Which device a name, an index or the context means.
#include "python/device/device.h"

#include "base/host.h"
#include "python/device/cache.h"
#include "python/device/object.h"
#include "python/device/trial.h"

ps_with_blocks ps_py_device_blocks = {.is_inherited = true};

static ps_device *default_device;

static int find_clang(void) {
    static PyObject *kept; // It holds the host's text, which must not change once it is in use.
    PyObject *module = PyImport_ImportModule("pystream._runtime.settings");
    PyObject *path = module ? PyObject_CallMethod(module, "clang", NULL) : NULL;
    Py_XDECREF(module);
    if (!path)
        return -1;
    if (!ps_devices_known().count) {
        Py_XSETREF(kept, Py_NewRef(path));
        ps_the_host.clang = PyBytes_Check(path) ? PyBytes_AS_STRING(path) : NULL;
    }
    Py_DECREF(path);
    return 0;
}

// Reading the settings may let another thread start the drivers, and set limits of its own.
static int start_drivers(void) {
    if (ps_py_cache_connect() < 0 || find_clang() < 0)
        return -1;
    PyObject *name = PyUnicode_FromString("PYSTREAM_MEMORY_LIMIT");
    PyObject *limit = name ? ps_py_call("pystream._runtime.settings", "size", name, NULL) : NULL;
    Py_XDECREF(name);
    if (!limit)
        return -1;
    ps_device_list found = ps_devices_known().count ? (ps_device_list){0} : ps_devices_find();
    for (int i = 0; i < found.count && limit != Py_None; i++)
        ps_device_limit_memory(&found.items[i], PyLong_AsLongLong(limit));
    Py_DECREF(limit);
    return 0;
}

int ps_py_list_devices(ps_device_list *all) {
    if (!ps_devices_known().count && start_drivers() < 0)
        return -1;
    *all = ps_devices_known();
    return 0;
}

// A device's trial waits until it matters, so that users of another pay nothing. After an exception
// no device is usable.
static bool is_usable(ps_device *device) {
    return !PyErr_Occurred() && ps_py_device_is_usable(device) > 0;
}

static bool contains_ignoring_case(const char *text, const char *part) {
    for (size_t length = strlen(part); *text && length > 0; text++)
        if (PyOS_strnicmp(text, part, (Py_ssize_t)length) == 0)
            return true;
    return false;
}

static bool is_kind(const char *text) {
    static const char *const kinds[] = {"gpu", "cpu", "accelerator", "simulator"};
    for (int i = 0; i < PS_COUNT_OF(kinds); i++)
        if (PyOS_stricmp(text, kinds[i]) == 0)
            return true;
    return false;
}

// Counts the devices of one back end, or with NULL of all.
static ps_device *match_index(ps_device_list all, const ps_driver *back_end, long long index) {
    for (int i = 0; i < all.count && index >= 0; i++)
        if ((!back_end || all.items[i].info->table == back_end) && is_usable(&all.items[i]) &&
            index-- == 0)
            return &all.items[i];
    return NULL;
}

// A longer number is part of a name, as in "4090".
static bool is_index(const char *text) {
    return *text && strlen(text) <= 2 && strspn(text, "0123456789") == strlen(text);
}

static ps_device *match_text(ps_device_list all, const char *text) {
    if (is_index(text))
        return match_index(all, NULL, strtol(text, NULL, 10));
    size_t length = strcspn(text, ":"); // As in "opencl:1".
    const ps_driver *back_end = ps_find_back_end(text, length);
    if (back_end && (!text[length] || is_index(text + length + 1)))
        return match_index(all, back_end, text[length] ? strtol(text + length + 1, NULL, 10) : 0);
    bool names_kind = is_kind(text);
    for (int i = 0; i < all.count; i++)
        if ((names_kind ? PyOS_stricmp(all.items[i].info->kind, text) == 0
                        : contains_ignoring_case(all.items[i].name, text)) &&
            is_usable(&all.items[i]))
            return &all.items[i];
    for (int i = 0; i < all.count && !names_kind; i++)
        if ((contains_ignoring_case(all.items[i].info->vendor, text) ||
             contains_ignoring_case(all.items[i].info->driver, text)) &&
            is_usable(&all.items[i]))
            return &all.items[i];
    return NULL;
}

static void report_no_match(ps_device_list all, const char *origin, PyObject *spec) {
    char listing[1024] = "";
    const ps_device *device;
    for (int i = 0; (device = match_index(all, NULL, i)); i++) {
        size_t used = strlen(listing);
        snprintf(listing + used, sizeof(listing) - used, "\n  %d: %s (%s)", i, device->name,
                 device->info->kind);
    }
    if (PyErr_Occurred())
        return;
    if (!*listing) {
        ps_error err;
        ps_py_check(ps_devices_explain_absence(&err), &err);
        return;
    }
    const char *problems = ps_devices_problems();
    PyErr_Format(ps_py.device_error,
                 "no device matches %s%.200R; give an index, a kind, a back end or part of a name "
                 "from:%s%s%s",
                 origin, spec, listing, *problems ? "\nAbout other drivers:" : "", problems);
}

static ps_device *match(PyObject *spec, const char *origin) {
    bool is_text = PyUnicode_Check(spec);
    if (!is_text && (!PyIndex_Check(spec) || PyBool_Check(spec))) {
        PyErr_Format(ps_py.argument_error,
                     "a device is given by a Device, an index or a name, not by %.200R", spec);
        return NULL;
    }
    ps_device_list all;
    if (ps_py_list_devices(&all) < 0)
        return NULL;
    ps_device *device = NULL;
    if (is_text) {
        PyObject *bytes = PyUnicode_AsEncodedString(spec, "utf-8", "replace");
        device = bytes ? match_text(all, PyBytes_AS_STRING(bytes)) : NULL;
        Py_XDECREF(bytes);
    } else {
        device = match_index(all, NULL, PyNumber_AsSsize_t(spec, NULL));
    }
    if (!device && !PyErr_Occurred())
        report_no_match(all, origin, spec);
    return device;
}

static ps_device *choose_default(void) {
    const char *setting = getenv("PYSTREAM_DEVICE");
    PyObject *spec = PyUnicode_DecodeFSDefault(setting && *setting ? setting : "0");
    ps_device *device = spec ? match(spec, "PYSTREAM_DEVICE=") : NULL;
    Py_XDECREF(spec);
    return device;
}

void ps_py_forget_default_device(void) {
    default_device = NULL;
}

ps_device *ps_py_current_device(void) {
    PyObject *entered;
    if (ps_with_find(&ps_py_device_blocks, NULL, &entered) < 0)
        return NULL;
    ps_device *device = entered ? ps_py_device_of(entered) : NULL;
    if (!device && !default_device)
        default_device = choose_default();
    return device ? device : default_device;
}

ps_device *ps_py_find_device(PyObject *spec) {
    if (!spec || spec == Py_None)
        return ps_py_current_device();
    return Py_IS_TYPE(spec, ps_py.device_type) ? ps_py_device_of(spec) : match(spec, "");
}
