// The extension's start-up, and the hooks through which the runtime reaches Python.
#define PS_IMPORTS_NUMPY
#include "python/base/common.h"

#include "base/host.h"
#include "base/threads/threads.h"
#include "compiler/ir/verify.h"
#include "python/base/resumables.h"
#include "python/device/device.h"
#include "python/kernel/blocks.h"
#include "python/kernel/kernels.h"
#include "python/stream/api.h"
#include "python/stream/fuse.h"
#include "python/stream/watch.h"

static void *release_gil(void) {
    return PyEval_SaveThread();
}

static void acquire_gil(void *token) {
    PyEval_RestoreThread(token);
}

static bool run_signal_handlers(void) {
    return PyErr_CheckSignals() != 0;
}

static void collect_garbage(void) {
    int was_enabled = PyGC_Enable();
    PyGC_Collect();
    if (!was_enabled)
        PyGC_Disable();
}

static bool print_text(const char *text, size_t length) {
    PyObject *file = Py_XNewRef(PySys_GetObject("stdout"));
    PyObject *decoded = PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace");
    bool is_done = decoded && (!file || file == Py_None ||
                               PyFile_WriteObject(decoded, file, Py_PRINT_RAW) == 0);
    Py_XDECREF(decoded);
    Py_XDECREF(file);
    return is_done;
}

static ps_thread current_thread(void) {
    return PyThreadState_GetID(PyThreadState_Get());
}

// A thread has ended by the time that its join() returns.
static bool has_ended(ps_thread thread) {
    PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    while (state && PyThreadState_GetID(state) != thread)
        state = PyThreadState_Next(state);
    return !state;
}

// Each of asyncio's tasks runs in a context of its own.
static uintptr_t current_task(void) {
    return (uintptr_t)PyThreadState_Get()->context;
}

static int become_host(void) {
    static PyObject *prefix;
    PyObject *text = PySys_GetObject("prefix");
    if (text && PyUnicode_Check(text) && !prefix && !(prefix = PyUnicode_EncodeFSDefault(text)))
        return -1;
    ps_the_host = (ps_host){.unlock = release_gil,
                            .relock = acquire_gil,
                            .interrupted = run_signal_handlers,
                            .collect_garbage = collect_garbage,
                            .print = print_text,
                            .prefix = prefix ? PyBytes_AS_STRING(prefix) : NULL,
                            .code = (const void *)PyOS_setsig};
    ps_threads = (ps_thread_hooks){current_thread, has_ended, current_task};
    Py_AtExit(ps_runtime_prepare_exit);
    return 0;
}

// A free-threaded Python turns the GIL on for this module, unless it has been told not to.
static int require_gil(void) {
    PyObject *is_enabled = PySys_GetObject("_is_gil_enabled");
    PyObject *answer = is_enabled ? PyObject_CallNoArgs(is_enabled) : Py_NewRef(Py_True);
    if (answer == Py_False)
        PyErr_SetString(PyExc_ImportError,
                        "pystream needs the GIL, which keeps threads from corrupting its streams "
                        "and queues; run Python without PYTHON_GIL=0 or -X gil=0");
    Py_XDECREF(answer);
    return PyErr_Occurred() ? -1 : 0;
}

static int set_up(PyObject *module) {
    if (require_gil() < 0 || _import_array() < 0 || !(ps_py.numpy = PyImport_ImportModule("numpy")))
        return -1;
    if (ps_resumables_exec() < 0 || ps_py_errors_exec(module) < 0 ||
        ps_py_devices_exec(module) < 0 || ps_py_scopes_exec(module) < 0 ||
        ps_py_stream_type_exec(module) < 0 || ps_py_constructors_exec(module) < 0 ||
        ps_kernels_exec(module) < 0 || ps_py_recorder_exec(module) < 0 ||
        ps_py_interop_exec(module) < 0 || ps_py_foreign_exec(module) < 0 ||
        ps_py_dlpack_exec(module) < 0 || ps_py_tensors_exec(module) < 0 ||
        ps_py_blocks_exec(module) < 0 || ps_py_fusion_exec(module) < 0 ||
        ps_py_watch_exec(module) < 0)
        return -1;
    if (ps_setting("PYSTREAM_VERIFY_IR")) // For tests.
        ir_start_verifying();
    return become_host();
}

// Importing again, after removal from sys.modules, gives the same classes and functions.
static int exec_module(PyObject *module) {
    static PyObject *first_module;
    static int64_t first_interpreter;
    int64_t interpreter = PyInterpreterState_GetID(PyInterpreterState_Get());
    if (first_module && interpreter != first_interpreter) {
        PyErr_SetString(PyExc_ImportError, "only one interpreter in a process can use pystream");
        return -1;
    }
    if (first_module)
        return PyDict_Merge(PyModule_GetDict(module), PyModule_GetDict(first_module), 0);
    if (set_up(module) < 0)
        return -1;
    first_module = Py_NewRef(module);
    first_interpreter = interpreter;
    return 0;
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)exec_module}, {0, NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pystream._core",
                                 .m_doc = "The translator, the runtime and their Python types.",
                                 .m_slots = slots};

PyMODINIT_FUNC PyInit__core(void) {
    return PyModuleDef_Init(&definition);
}
