// The list of back ends, and what they all share.
#include "runtime/driver/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

int ps_fork_count;

static const ps_driver *const back_ends[] = {&ps_opencl_driver, &ps_native_driver, &ps_cuda_driver};

const ps_driver *ps_find_back_end(const char *name, size_t length) {
    for (int i = 0; i < PS_COUNT_OF(back_ends); i++)
        if (strlen(back_ends[i]->name) == length &&
            strncasecmp(back_ends[i]->name, name, length) == 0)
            return back_ends[i];
    return NULL;
}

void ps_search_drivers(ps_search *search) {
    *search = (ps_search){0};
    for (int i = 0; i < PS_COUNT_OF(back_ends); i++)
        back_ends[i]->find_devices(search);
}

void ps_search_note_problem(ps_search *search, const char *subject, const char *remedy,
                            const char *format, ...) {
    ps_driver_problem problem = {.remedy = remedy};
    snprintf(problem.subject, sizeof(problem.subject), "%s", subject);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem.reason, sizeof(problem.reason), format, arguments);
    va_end(arguments);
    for (int i = 0; i < search->problem_count; i++)
        if (strcmp(search->problems[i].subject, problem.subject) == 0 &&
            strcmp(search->problems[i].reason, problem.reason) == 0)
            return;
    if (search->problem_count < PS_MAX_PROBLEMS)
        search->problems[search->problem_count++] = problem;
}

void *ps_object_create(size_t size, const ps_device_info *device, void (*destroy)(ps_object *)) {
    ps_object *self = calloc(1, size);
    if (self)
        *self = (ps_object){.references = 1, .destroy = destroy, .device = device};
    return self;
}

void *ps_retain(void *object) {
    ((ps_object *)object)->references++;
    return object;
}

void ps_release(void *object) {
    ps_object *self = object;
    if (!self || --self->references > 0 || ps_is_orphaned(self->device))
        return;
    self->destroy(self);
    free(self);
}
