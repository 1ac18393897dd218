// Loads an ELF object file into memory, ready to run. That takes the place of a linker, of a
// temporary file and of the system's loader. Any thread may call these.
#ifndef PS_RUNTIME_DRIVER_NATIVE_IMAGE_H
#define PS_RUNTIME_DRIVER_NATIVE_IMAGE_H

#include <stdbool.h>

#include "base/bytes.h"
#include "base/error.h"

typedef struct {
    char *start; // Code and constants. None of it can be written.
    size_t nbytes;
    size_t stack_bytes; // The frames of all its functions together.
} ps_image;

// Gives the address of a symbol that the file uses and does not define, or NULL.
typedef void *ps_resolver(const char *name);

// Whether it has the headers of such a file, and all of its length. The others here need that.
bool ps_is_object_file(ps_bytes bytes);
// Unload the image even after a failure.
ps_status ps_image_load(ps_image *image, ps_bytes bytes, ps_resolver *resolve, ps_error *err);
// Takes a zeroed image too.
void ps_image_unload(ps_image *image);

// Where a function is in the image. False if the file does not define it.
bool ps_object_file_find(ps_bytes bytes, const char *name, size_t *offset);

#endif
