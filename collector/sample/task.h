/* What the kernel tells of a thread of any process, without disturbing it. `proc` is /proc. */
#pragma once

#include "collector/base/proc.h"

enum { SYSCALL_ARGUMENT_COUNT = 6, STATE_TEXT_MAX = 48 };

/* A thread's state is the number of the system call that it is blocked in, or one of these. */
enum {
    STATE_BLOCKED = -1, /* in no system call, as in a page fault, or in one that is not known */
    STATE_RUNNING = -2,
    STATE_RUNNABLE = -3, /* waiting for a CPU */
};

/* In a new pid namespace, a process's own number may be another's in /proc. */
enum { TASK_OWN_PROCESS = 0 };

struct task {
    int proc;
    pid_t pid; /* or TASK_OWN_PROCESS */
    pid_t tid;
};

struct task_wait {
    int state; /* STATE_RUNNING, which covers runnable too, leaves the rest zero */
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
    uint64_t sp;
    uint64_t pc;
};

/* Totals since it began. While `cpu_ns` and `turns` stand still, so does a sleeper's stack. */
struct task_times {
    int64_t cpu_ns;
    int64_t queued_ns; /* waiting for a CPU; a wait is added when it ends */
    int64_t turns;     /* on a CPU */
};

struct task_switches {
    int64_t voluntary;
    int64_t preempted;
};

struct mutex_wait {
    uint64_t address;
    pid_t owner; /* as its own pid namespace has it */
};

/* -ESRCH if it has ended. -EACCES without the right to trace it, or if it is not dumpable. */
int task_read_wait(struct task task, struct task_wait *wait);
/* These need no rights. `text` is working memory. The first gives -ESRCH for a zombie. */
int task_is_runnable(struct task task, struct buffer *text);
int task_read_times(struct task task, struct task_times *times);
int task_read_switches(struct task task, struct buffer *text, struct task_switches *switches);

/* The pthread mutex that a wait is for, and who holds it now; zero if it is for anything else.
 * `reader` is a live thread of the process. */
struct mutex_wait task_find_mutex(pid_t reader, const struct task_wait *wait);

/* The line "state=blocked in read\n", for a sample's labels. */
void task_state_label(int state, char text[STATE_TEXT_MAX]);
