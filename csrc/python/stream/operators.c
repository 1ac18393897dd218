// Stream's operators, and the methods that it shares with NumPy's arrays. Each is passed on to
// pystream._arrays.protocols, which is imported on first use.
#include "python/stream/api.h"

#include "python/stream/fuse.h"

typedef struct {
    const char *name;
    PyObject *function; // Kept for the life of the process.
} handler;

// A borrowed reference.
static PyObject *function_of(handler *to) {
    if (to->function)
        return to->function;
    PyObject *module = PyImport_ImportModule("pystream._arrays.protocols");
    PyObject *function = module ? PyObject_CallMethod(module, "handler", "s", to->name) : NULL;
    Py_XDECREF(module);
    if (function && to->function) // Another thread was quicker.
        Py_DECREF(function);
    else if (function)
        to->function = function;
    return function ? to->function : NULL;
}

// `right` is NULL for an operator with one operand.
static PyObject *operate(handler *to, PyObject *left, PyObject *right) {
    PyObject *function = function_of(to), *operands[] = {left, right};
    return function ? PyObject_Vectorcall(function, operands, right ? 2 : 1, NULL) : NULL;
}

static PyObject *call_method(handler *to, PyObject *self, PyObject *const *args, Py_ssize_t count,
                             PyObject *keyword_names) {
    // As in (x * y).sum(). NumPy's dispatch adds three references.
    bool is_dispatched = strcmp(to->name, "__array_function__") == 0;
    ps_py_expect_release((ps_py_stream *)self, is_dispatched ? 4 : 1);
    PyObject *function = function_of(to);
    PyObject *bound = function ? PyMethod_New(function, self) : NULL;
    PyObject *result =
        bound ? PyObject_Vectorcall(bound, args, (size_t)count, keyword_names) : NULL;
    Py_XDECREF(bound);
    return result;
}

// The slot's name, and the ufunc's. Those with two operands also have a form in place.
#define UNARY_OPERATORS(X)                                                                         \
    X(negative, "negative") X(positive, "positive") X(absolute, "absolute") X(invert, "invert")
#define BINARY_OPERATORS(X)                                                                        \
    X(add, "add")                                                                                  \
    X(subtract, "subtract")                                                                        \
    X(multiply, "multiply")                                                                        \
    X(true_divide, "divide")                                                                       \
    X(floor_divide, "floor_divide")                                                                \
    X(remainder, "remainder")                                                                      \
    X(matrix_multiply, "matmul")                                                                   \
    X(lshift, "left_shift")                                                                        \
    X(rshift, "right_shift")                                                                       \
    X(and, "bitwise_and")                                                                          \
    X(or, "bitwise_or")                                                                            \
    X(xor, "bitwise_xor")

#define DEFINE_UNARY(slot, ufunc)                                                                  \
    static PyObject *operator_##slot(PyObject *self) {                                             \
        static handler to = {ufunc, NULL};                                                         \
        return operate(&to, self, NULL);                                                           \
    }
#define DEFINE_BINARY(slot, ufunc)                                                                 \
    static PyObject *operator_##slot(PyObject *left, PyObject *right) {                            \
        static handler to = {ufunc, NULL};                                                         \
        return operate(&to, left, right);                                                          \
    }
#define DEFINE_BOTH(slot, ufunc) DEFINE_BINARY(slot, ufunc) DEFINE_BINARY(inplace_##slot, ufunc "=")

UNARY_OPERATORS(DEFINE_UNARY)
BINARY_OPERATORS(DEFINE_BOTH)
DEFINE_BINARY(divmod, "divmod")

static PyObject *operator_power(PyObject *base, PyObject *exponent, PyObject *modulus) {
    static handler to = {"power", NULL};
    return modulus == Py_None ? operate(&to, base, exponent) : Py_NewRef(Py_NotImplemented);
}

static PyObject *operator_inplace_power(PyObject *base, PyObject *exponent, PyObject *modulus) {
    static handler to = {"power=", NULL};
    return modulus == Py_None ? operate(&to, base, exponent) : Py_NewRef(Py_NotImplemented);
}

static int contains(PyObject *self, PyObject *value) {
    static handler to = {"__contains__", NULL};
    PyObject *truth = operate(&to, self, value);
    int result = truth ? truth == Py_True : -1;
    Py_XDECREF(truth);
    return result;
}

// A dict tests a key for identity first. The standard weak containers go straight to bool(s == s),
// and only the module that is asking tells that from a user's comparison.
static bool is_asked_by_weak_container(void) {
    PyObject *globals = PyEval_GetGlobals();
    PyObject *module = globals ? PyDict_GetItemString(globals, "__name__") : NULL;
    return module && PyUnicode_Check(module) &&
           (PyUnicode_CompareWithASCIIString(module, "weakref") == 0 ||
            PyUnicode_CompareWithASCIIString(module, "_weakrefset") == 0);
}

static PyObject *compare(PyObject *self, PyObject *other, int comparison) {
    static handler handlers[] = {[Py_LT] = {"less", NULL},    [Py_LE] = {"less_equal", NULL},
                                 [Py_EQ] = {"equal", NULL},   [Py_NE] = {"not_equal", NULL},
                                 [Py_GT] = {"greater", NULL}, [Py_GE] = {"greater_equal", NULL}};
    if (comparison == Py_EQ && self == other && is_asked_by_weak_container())
        Py_RETURN_TRUE;
    return operate(&handlers[comparison], self, other);
}

static Py_hash_t hash_identity(PyObject *self) {
    return PyBaseObject_Type.tp_hash(self);
}

#define SLOT(slot, ufunc) {Py_nb_##slot, (void *)operator_##slot},
#define BOTH_SLOTS(slot, ufunc) SLOT(slot, ufunc) SLOT(inplace_##slot, ufunc)

const PyType_Slot ps_py_stream_operators[] = {
    {Py_tp_richcompare, (void *)compare},
    {Py_tp_hash, (void *)hash_identity},
    {Py_sq_contains, (void *)contains},
    {Py_nb_divmod, (void *)operator_divmod},
    BOTH_SLOTS(power, "power") BINARY_OPERATORS(BOTH_SLOTS) UNARY_OPERATORS(SLOT)};

#define FOLD_OPTIONS "axis=None, *args, **options)\n--\n\n"
#define METHODS(X)                                                                                 \
    X(sum, FOLD_OPTIONS "The sum, as pystream.lib.sum gives it.")                                  \
    X(prod, FOLD_OPTIONS "The product, as pystream.lib.prod gives it.")                            \
    X(min, FOLD_OPTIONS "The least element, as pystream.lib.min gives it.")                        \
    X(max, FOLD_OPTIONS "The greatest element, as pystream.lib.max gives it.")                     \
    X(mean, FOLD_OPTIONS "The mean, as pystream.lib.mean gives it.")                               \
    X(any, FOLD_OPTIONS "Whether any element is true, as pystream.lib.any gives it.")              \
    X(all, FOLD_OPTIONS "Whether every element is true, as pystream.lib.all gives it.")            \
    X(argmin, FOLD_OPTIONS "Where the least element is, as pystream.lib.argmin gives it.")         \
    X(argmax, FOLD_OPTIONS "Where the greatest element is, as pystream.lib.argmax gives it.")      \
    X(cumsum, FOLD_OPTIONS "The running sums, as pystream.lib.cumsum gives them.")                 \
    X(clip, "min=None, max=None, out=None, **options)\n--\n\nThe values, held within bounds.")     \
    X(round, "decimals=0, out=None)\n--\n\nThe values rounded, with halves going to even.")        \
    X(conj, "out=None)\n--\n\nThe complex conjugates.")                                            \
    X(ravel, ")\n--\n\nThe elements along one axis: a view if there is one, or else a copy.")      \
    X(tolist, ")\n--\n\nCopy the values to nested lists.")                                         \
    X(__format__, "specification)\n--\n\n")                                                        \
    X(__array_ufunc__, "ufunc, method, *inputs, **options)\n--\n\n")                               \
    X(__array_function__, "function, types, args, options)\n--\n\n")

#define DEFINE_METHOD(name, text)                                                                  \
    static PyObject *method_##name(PyObject *self, PyObject *const *args, Py_ssize_t count,        \
                                   PyObject *keyword_names) {                                      \
        static handler to = {#name, NULL};                                                         \
        return call_method(&to, self, args, count, keyword_names);                                 \
    }
#define METHOD_ROW(name, text)                                                                     \
    {#name, PS_PY_METHOD(method_##name), METH_FASTCALL | METH_KEYWORDS, #name "($self, /, " text},

METHODS(DEFINE_METHOD)

PyMethodDef ps_py_stream_numpy_methods[] = {METHODS(METHOD_ROW){0}};
