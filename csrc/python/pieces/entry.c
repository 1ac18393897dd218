#include "python/pieces/pieces.h"

static PyMethodDef functions[] = {{0}};

int ps_py_pieces_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
