// Brook's spelling of what Python, NumPy, OpenCL and the shading languages spell otherwise. Such a
// word is seldom a misspelling of the right one, so a search for near names would not find it.
#ifndef PS_COMPILER_FRONT_FOREIGN_H
#define PS_COMPILER_FRONT_FOREIGN_H

#include <stdbool.h>

// Each returns NULL for a word that it does not know.
const char *ps_native_name(const char *word, bool is_called);
const char *ps_native_operator(const char *word);

#endif
