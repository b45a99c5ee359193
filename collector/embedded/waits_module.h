/* agent.so's table for labels, freezing and profiles without HTTP. See agent_module.h. */
#pragma once

#include "collector/base/label_sets.h"

struct thread;
struct pprofd_registers;

struct waits_module {
    /* After each start. */
    void (*started)(struct label_sets *sets);
    /* The slot that the collector keeps for the caller, or null if it has yet to. */
    struct thread *(*find_self)(void);
    void (*set_labels)(struct thread *self, uint32_t set);
    /* See threadcreate.h. */
    void (*thread_created)(struct thread *self, const void *caller);

    int (*freeze)(pid_t tid, struct pprofd_registers *registers);
    int (*thaw)(pid_t tid);
    int (*backtrace)(pid_t tid, void **addresses, int capacity);
    int (*write_profile)(int fd, const char *name, unsigned milliseconds);
};

#define WAITS_MODULE_SYMBOL "pprofd_waits_module"
