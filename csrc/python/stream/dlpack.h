// DLPack's structs, of version 1.
#ifndef PS_PYTHON_STREAM_DLPACK_H
#define PS_PYTHON_STREAM_DLPACK_H

#include "python/base/dtype.h"
#include "runtime/shape/footprint.h"

enum { DL_CUDA = 2, DL_CUDA_MANAGED = 13, DL_COMPLEX = 5, DL_READ_ONLY = 1, DL_IS_COPIED = 2 };

typedef struct {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_managed {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_managed *self);
} dl_managed;

typedef struct dl_versioned {
    uint32_t major_version, minor_version;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

// A type's __dlpack_c_exchange_api__. Each function returns 0, or else sets a Python exception.
typedef struct {
    uint32_t major_version, minor_version;
    void *older, *allocate, *export_managed, *import_managed;
    int (*describe)(void *array,
                    dl_tensor *out); // Good until the array next changes. It may be NULL.
    int (*current_stream)(int device_type, int32_t device_id, void **out);
} dl_exchange;

PyArray_Descr *ps_py_dl_dtype(const dl_tensor *tensor); // A new reference.
// Its rank is at most PS_MAX_RANK.
ps_footprint ps_py_dl_footprint(const dl_tensor *tensor);

#endif
