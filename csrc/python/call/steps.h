// The state of a call, and the steps that build it. `index` is always a parameter's.
#ifndef PS_PYTHON_CALL_STEPS_H
#define PS_PYTHON_CALL_STEPS_H

#include "python/call/call.h"
#include "python/stream/stream.h"
#include "runtime/launch/launch.h"
#include "runtime/shape/footprint.h"

// What stands behind one parameter's ps_argument. The three objects are strong references.
typedef struct {
    PyObject *given;      // NULL if it was left out.
    PyObject *foreign;    // Another library's array, for which `given` stands in; or NULL.
    ps_py_stream *stream; // What the launch uses: the one given, a copy, or a new one.
    PyArrayObject *array; // Host data, which `stream` mirrors unless it is borrowed.
    int rank;             // Its leading axes: those that are not the element's.
    bool needs_cast;      // Some scalar of `array` is not of the parameter's type.
    bool is_swapped;      // Some scalar of `array` is in the other byte order.
    bool is_vetted;       // The values of `array` are known to fit the parameter's type.
    bool is_borrowed;     // The launch uses `array` in place.
    ps_byte_range span;   // The addresses that borrowing covers.
} ps_operand;

struct ps_call {
    ps_parameters *parameters;
    const ps_kernel_signature *signature;
    ps_call_mode mode;
    PyObject *options[PS_OPTION_COUNT]; // Borrowed while preparing. NULL if absent or None.
    ps_launch launch;
    struct ps_error_buffer *errors; // For the launch's fault, if the call itself reports that.

    bool has_streams;     // Among the arguments given, so results are streams too.
    bool has_host_arrays; // Given or allocated.
    bool returns_scalars; // A reduction of everything, with no target.
    bool in_blocks;       // Nothing has been placed, so `launch` cannot be queued as it is.
    int scan_axis;
    // The shape in which the user sees an accumulator that is allocated for them.
    int result_rank;
    int64_t result_shape[PS_MAX_RANK];

    // One for each parameter. The call holds the values, and an argument borrows its value's
    // buffer.
    ps_operand *operands;
    ps_value **values;
    ps_argument *arguments;
    // One for each field.
    ps_plane *planes;         // For arguments that cannot point at a stream's own.
    ps_footprint *footprints; // Of host arrays.
    int *field_of_leaf;       // From a parameter's first_field, in the order of the given dtype.
    unsigned char *constants;
};

static inline const ps_param *ps_call_param(const ps_call *call, int index) {
    return &call->signature->params[index];
}

static inline const ps_field *ps_call_fields(const ps_call *call, int index) {
    return &call->signature->fields[ps_call_param(call, index)->first_field];
}

static inline bool ps_call_takes_struct(const ps_call *call, int index) {
    return ps_call_fields(call, index)->path[0] != '\0';
}

static inline bool ps_call_takes_complex(const ps_call *call, int index) {
    return ps_innermost_element(ps_call_param(call, index)->type)->kind == PS_TYPE_COMPLEX;
}

// Whether the dtype holds all the axes of an element but those of an array of them.
static inline bool ps_call_has_axes_in_dtype(const ps_call *call, int index) {
    return ps_call_takes_struct(call, index) ||
           (ps_call_fields(call, index)->rank && ps_call_takes_complex(call, index));
}

// The axes of an argument's own shape that belong to its element.
static inline int ps_call_element_rank(const ps_call *call, int index) {
    return ps_call_has_axes_in_dtype(call, index) ? ps_call_param(call, index)->array_rank
                                                  : ps_call_fields(call, index)->rank;
}

static inline ps_shape ps_call_leading_shape(const ps_call *call, int index) {
    return (ps_shape){call->operands[index].rank, call->arguments[index].planes->shape};
}

static inline bool ps_call_was_given(const ps_call *call, int index, ps_role role) {
    return ps_call_param(call, index)->role == role && call->operands[index].given;
}

// call.c: the steps of ps_call_prepare and ps_call_run, for calls that are made by other means.
ps_call *ps_call_start(ps_parameters *parameters, ps_call_mode mode);
int ps_call_bind(ps_call *call, int index);
// Binds every argument, and checks all that can be checked without a device.
int ps_call_check(ps_call *call);
// Gives memory on the launch's device to the arguments that were given.
int ps_call_place_given(ps_call *call);
// The same, and then allocates the omitted outputs, except for vouts.
int ps_call_place(ps_call *call);
// Queues the launch as it stands.
ps_status ps_call_launch(ps_call *call, ps_error *err);

// match.c: fills `given` and `options`.
int ps_call_match(ps_call *call, PyObject *const *args, Py_ssize_t positional_count,
                  PyObject *keyword_names);
// Whether the option is there and true, or -1.
int ps_call_flag(const ps_call *call, ps_call_option option);

// constant.c: gives a constant or an accumulator its `constant`.
int ps_call_bind_constant(ps_call *call, int index, PyObject *value);
// Whether a Python int is in the range of a bool or an integer type. If so, sets *bits.
bool ps_py_integer_fits(PyObject *integer, ps_scalar scalar, uint64_t *bits);

// element.c
// Checks the dtype and fills `field_of_leaf`.
int ps_call_match_dtype(ps_call *call, int index, PyArray_Descr *dtype, bool may_cast);
// Checks the trailing axes of the argument's planes, and sets the operand's `rank`.
int ps_call_match_axes(ps_call *call, int index, ps_shape given_shape);
int ps_call_bind_stream(ps_call *call, int index);
// Makes the call hold this value, or none, for the argument.
void ps_call_use_value(ps_call *call, int index, ps_value *value);
// Points the argument at a stream with the leaves of `field_of_leaf`. Takes over the reference,
// which may be NULL after a failure.
int ps_call_use_stream(ps_call *call, int index, ps_py_stream *stream);
// The argument's planes, moved into the call's own storage so that they can be changed.
ps_plane *ps_call_own_planes(ps_call *call, int index);
// Lays out the argument's planes as a new stream's would be, for PS_CALL_SOURCE.
void ps_call_imagine_memory(ps_call *call, int index);

// host.c
int ps_call_bind_host(ps_call *call, int index);
// Fills the footprints, and the scalars and shapes of the planes, from the operand's `array`.
int ps_call_describe_array(ps_call *call, int index);

// borrow.c
bool ps_call_can_share_memory(const ps_call *call);
// Sets the operand's `is_borrowed` and `span`.
void ps_call_choose_borrowing(ps_call *call, int index);
// Gives a buffer to each operand that is to be borrowed and has none yet.
int ps_call_borrow(ps_call *call);

// stage.c: gives a host array a stream, with its values if they can matter.
int ps_call_stage(ps_call *call, int index);
// Whether what the argument holds before the launch can matter: within the domain, or at all.
bool ps_call_reads_in_domain(const ps_call *call, int index);
bool ps_call_needs_old_values(const ps_call *call, int index);

// domain.c: sets the launch's domain, and checks every `<>` argument against it.
int ps_call_find_domain(ps_call *call);
// fold.c: sets the fold's shape, the result's shape and the initial values.
int ps_call_shape_fold(ps_call *call);
// Gives an accumulator's planes the leading axes that the launch wants.
int ps_call_shape_accumulator(ps_call *call, int index);
// overlap.c: refuses outputs that overlap, and protects inputs from the outputs.
int ps_call_resolve_overlap(ps_call *call);

// output.c
// Fills `extents` with the shape that the user sees, and returns its rank.
int ps_call_result_shape(const ps_call *call, int index, ps_shape leading, int64_t *extents);
int ps_call_allocate(ps_call *call, int index, ps_shape leading);
// Whether the call outlasts its launch, so that a fault is its own to report.
bool ps_call_awaits_launch(const ps_call *call);
// After the call has waited: raises this thread's fault, or one that has spoilt an argument.
int ps_call_collect_faults(const ps_call *call);
// Waits if host memory is involved, and gathers the results.
PyObject *ps_call_finish(ps_call *call);

// holding.c
// Whether to copy host inputs that could be borrowed. A launch that borrows cannot be held, so the
// copies are worth it where they take no more room than the outputs that may then never exist.
bool ps_call_prefers_copies(const ps_call *call);
// Says what the call knows of its streams' futures. Its `own_errors` is set.
void ps_call_advise_fusion(const ps_call *call);

// message.c
enum { PS_WHOLE_CALL = -1 };
// Raises `type`, naming the kernel and (unless `index` is PS_WHOLE_CALL) the parameter. The format
// is PyUnicode_FromFormat's. It replaces an exception that is set, but not an interrupt or exit.
void ps_call_raise(const ps_call *call, int index, PyObject *type, const char *format, ...);
// If the current exception is one of ours, puts the same names in front of its message.
void ps_call_blame(const ps_call *call, int index);
#define PS_ARGUMENT_FAIL(call, index, ...)                                                         \
    (ps_call_raise(call, index, ps_py.argument_error, __VA_ARGS__), -1)
#define PS_SHAPE_FAIL(call, index, ...)                                                            \
    (ps_call_raise(call, index, ps_py.shape_error, __VA_ARGS__), -1)

// A temporary lasts to the end of its full expression, so `.text` can be passed straight on.
typedef struct {
    char text[400];
} ps_phrase;
ps_phrase ps_shape_phrase(ps_shape shape);
// Like a shape, with "any" for a length of 0, which the argument decides.
ps_phrase ps_lengths_phrase(ps_shape lengths);
// " in field 'a.b'", or nothing outside a struct.
ps_phrase ps_field_phrase(const ps_field *field);

#endif
