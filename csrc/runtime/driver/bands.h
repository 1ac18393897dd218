// Says how a launch may be run a few rows at a time, in step with the launches queued beside it.
#ifndef PS_RUNTIME_DRIVER_BANDS_H
#define PS_RUNTIME_DRIVER_BANDS_H

#include <stdbool.h>
#include <stdint.h>

// A domain is planes of rows. A line's rows are single positions, and only a volume has several
// planes. Threads share out the rows, and each goes through all the planes.
enum { PS_BAND_SWEPT, PS_BAND_CUT, PS_BAND_AXES };

enum { PS_MOST_BANDED = 64 }; // Launches that may run together.

typedef struct {
    uint64_t sequence;
    int64_t begin[PS_BAND_AXES], end[PS_BAND_AXES]; // Of its domain.
    // An instance need only come after those of the sequence's earlier launches that are this near.
    // The two ends of an axis count as neighbours.
    int64_t reach[PS_BAND_AXES];
    int64_t row_bytes; // That it touches in each row.

    // Its work is numbered tasks, plane by plane. In a plane, those that start before row r of the
    // domain are ceil(r * row_length / task_length) * tasks_at_once.
    int64_t row_length, task_length, tasks_at_once;
    // Work-group 0 alone does any run of tasks, given the first and their count at these offsets of
    // the launch's value. They are longs if `is_wide`, and otherwise ints.
    int first_offset, count_offset;
    bool is_wide;
} ps_bands;

#endif
