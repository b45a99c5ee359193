/* The names that the `threading` module has for a process's threads. */
#pragma once

#include "collector/runtime/cpython/objects.h"

/* Zeroed, it is empty. */
struct python_thread_names {
    struct buffer known; /* in order of tid */
    struct buffer items; /* working memory */
    struct buffer attributes;
    uint64_t active;     /* threading._active, once it has been found */
    size_t modules_seen; /* while it has not */
    uint32_t names_given;
    int64_t read_ns;
    int64_t paid_ns; /* when the time spent on reading will have been earned */
};

/* As a struct runtime's `name_thread`. */
const char *python_name_thread(struct python_thread_names *names, const struct cpython *python,
                               struct process_memory memory, pid_t tid);
void python_thread_names_free(struct python_thread_names *names);
