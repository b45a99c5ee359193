/* What a thread is waiting for, as /proc/PID/task/TID/syscall shows it. */
#pragma once

#include "collector/base/common.h"

enum { SYSCALL_ARGUMENT_COUNT = 6 };

/* A thread's state is the number of the system call that it is blocked in, or one of these. */
enum {
    STATE_BLOCKED = -1, /* in no system call, as in a page fault, or in one that is not known */
    STATE_RUNNING = -2,
    STATE_RUNNABLE = -3, /* waiting for a CPU */
};

struct task_wait {
    int state; /* STATE_RUNNING, which covers runnable too, leaves the rest zero */
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
    uint64_t sp;
    uint64_t pc;
};
