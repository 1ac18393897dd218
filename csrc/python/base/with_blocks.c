// Entering, finding and leaving `with` blocks, which a context variable lists.
#include "python/base/with_blocks.h"

#include "python/base/resumables.h"

// Each is in a capsule, which the tuples of any number of contexts may share.
typedef struct ps_with_block {
    PyObject *subject;   // A reference.
    const void *context; // Of the thread or task that entered it; only ever compared.
    ps_resumables stack; // When it was entered.
    bool is_cancelled;   // It applies nowhere, whichever tuples still have it.
    struct ps_with_block *older, **link;
} ps_with_block;

// A new task or thread may start with a copy of its parent's variables, but never in its context.
static const void *running_context(void) {
    return PyThreadState_Get()->context;
}

static ps_with_block *block_at(PyObject *blocks, Py_ssize_t index) {
    return PyCapsule_GetPointer(PyTuple_GET_ITEM(blocks, index), NULL);
}

static void unlist(ps_with_block *block) {
    if (block->link && (*block->link = block->older))
        block->older->link = block->link;
    block->link = NULL;
}

static void destroy(PyObject *capsule) {
    ps_with_block *block = PyCapsule_GetPointer(capsule, NULL);
    unlist(block);
    ps_resumables_clear(&block->stack);
    Py_DECREF(block->subject);
    PyMem_Free(block);
}

// Sets the variable to its blocks less `removed` and the cancelled ones, and then the capsule
// `added`. Either may be NULL.
static int update(const ps_with_blocks *kind, const ps_with_block *removed, PyObject *added) {
    PyObject *old, *kept = PyList_New(0);
    if (!kept || PyContextVar_Get(kind->variable, NULL, &old) < 0) {
        Py_XDECREF(kept);
        return -1;
    }
    int result = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(old) && result == 0; i++)
        if (block_at(old, i) != removed && !block_at(old, i)->is_cancelled)
            result = PyList_Append(kept, PyTuple_GET_ITEM(old, i));
    if (added && result == 0)
        result = PyList_Append(kept, added);
    PyObject *blocks = result == 0 ? PyList_AsTuple(kept) : NULL;
    PyObject *token = blocks ? PyContextVar_Set(kind->variable, blocks) : NULL;
    result = token ? 0 : -1;
    Py_XDECREF(token);
    Py_XDECREF(blocks);
    Py_DECREF(kept);
    Py_DECREF(old);
    return result;
}

int ps_with_enter(ps_with_blocks *kind, PyObject *subject) {
    ps_with_block *block = PyMem_Calloc(1, sizeof *block);
    if (!block) {
        PyErr_NoMemory();
        return -1;
    }
    PyObject *capsule = PyCapsule_New(block, NULL, destroy);
    if (!capsule) {
        PyMem_Free(block);
        return -1;
    }
    block->subject = Py_NewRef(subject);
    int result = ps_resumables_capture(&block->stack) < 0 ? -1 : update(kind, NULL, capsule);
    if (result == 0) {
        block->context = running_context();
        if ((block->older = kind->newest))
            block->older->link = &block->older;
        block->link = &kind->newest;
        kind->newest = block;
    }
    Py_DECREF(capsule);
    return result;
}

// Blocks are offered to a search from the innermost outwards: those of each generator or coroutine
// on the stack, and then those that hold for the whole thread or task.
typedef struct {
    const ps_with_blocks *kind;
    PyObject *blocks;
    PyObject *inner;   // The subject to be passed first, or NULL.
    PyObject *subject; // That the block must have, or NULL for any.
    ps_with_block *found;
} search;

static const char nowhere;

// The address of what must be running for the block to apply; NULL if nothing need be.
static const void *place_of(const search *self, const ps_with_block *block) {
    bool is_own = block->context == running_context();
    if (block->is_cancelled || !(is_own || self->kind->is_inherited))
        return &nowhere;
    const ps_resumable *holder = ps_resumables_holder(&block->stack);
    if (!holder || (!is_own && ps_resumable_is_busy(holder)))
        return NULL;
    return holder->address;
}

static bool search_place(const void *place, void *context) {
    search *self = context;
    for (Py_ssize_t i = PyTuple_GET_SIZE(self->blocks) - 1; i >= 0 && !self->found; i--) {
        ps_with_block *block = block_at(self->blocks, i);
        if ((place && block->stack.count == 0) || place_of(self, block) != place)
            continue;
        if (self->inner)
            self->inner = block->subject == self->inner ? NULL : self->inner;
        else if (!self->subject || block->subject == self->subject)
            self->found = block;
    }
    return self->found;
}

static void run_search(search *self) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self->blocks); i++)
        if (block_at(self->blocks, i)->stack.count > 0) {
            ps_resumables_walk(search_place, self);
            break;
        }
    search_place(NULL, self);
}

int ps_with_find(const ps_with_blocks *kind, PyObject *inner, PyObject **out) {
    search self = {.kind = kind, .inner = inner};
    if (PyContextVar_Get(kind->variable, NULL, &self.blocks) < 0)
        return -1;
    if (PyTuple_GET_SIZE(self.blocks) > 0)
        run_search(&self);
    *out = self.found ? self.found->subject : NULL;
    Py_DECREF(self.blocks);
    return 0;
}

static bool note_innermost(const void *address, void *out) {
    *(const void **)out = address;
    return true;
}

// A generator that is being closed has lost its weak references. The address of a coroutine that
// has gone, such as an __aenter__, is likely to be another's by now.
static bool was_entered_by(const ps_with_block *block, const void *address) {
    const ps_resumable *first = block->stack.items;
    return block->stack.count > 0 && first->address == address &&
           (first->kind != PS_COROUTINE || ps_resumable_exists(first));
}

// One device may be the subject of many blocks.
static ps_with_block *block_to_leave(search *self) {
    const void *running = NULL;
    if (self->kind->is_inherited)
        ps_resumables_walk(note_innermost, (void *)&running);
    for (ps_with_block *block = self->kind->newest; block; block = block->older)
        if (block->subject == self->subject &&
            (!self->kind->is_inherited || (running && was_entered_by(block, running))))
            return block;
    run_search(self);
    for (Py_ssize_t i = PyTuple_GET_SIZE(self->blocks) - 1; i >= 0 && !self->found; i--)
        if (block_at(self->blocks, i)->subject == self->subject && block_at(self->blocks, i)->link)
            return block_at(self->blocks, i);
    return self->found;
}

// Tasks that began inside a block keep it, unless they may have begun while it was suspended.
static void leave(const ps_with_blocks *kind, ps_with_block *block) {
    bool is_cancelled = !kind->is_inherited || block->context != running_context();
    for (int i = 0; i < block->stack.count && !is_cancelled; i++) {
        const ps_resumable *each = &block->stack.items[i];
        if (each->kind != PS_COROUTINE && !each->is_manager)
            is_cancelled = true;
        else if (!each->is_manager)
            break;
    }
    block->is_cancelled = is_cancelled;
    unlist(block);
}

int ps_with_exit(ps_with_blocks *kind, PyObject *subject) {
    search self = {.kind = kind, .subject = subject};
    if (PyContextVar_Get(kind->variable, NULL, &self.blocks) < 0)
        return -1;
    ps_with_block *block = block_to_leave(&self);
    if (block)
        leave(kind, block);
    int result = update(kind, block, NULL);
    Py_DECREF(self.blocks);
    return result;
}

int ps_with_blocks_init(ps_with_blocks *kind, const char *name) {
    PyObject *none = PyTuple_New(0);
    kind->variable = none ? PyContextVar_New(name, none) : NULL;
    Py_XDECREF(none);
    return kind->variable ? 0 : -1;
}
