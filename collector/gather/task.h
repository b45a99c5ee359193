/* What the kernel tells of a thread of any process, without disturbing it. `proc` is /proc. */
#pragma once

#include "collector/base/proc.h"
#include "collector/base/task_wait.h"
#include "collector/channel/kind.h"

enum { STATE_TEXT_MAX = 48 };

/* In a new pid namespace, a process's own number may be another's in /proc. */
enum { TASK_OWN_PROCESS = 0 };

struct task {
    int proc;
    pid_t pid; /* or TASK_OWN_PROCESS */
    pid_t tid;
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

/* Sets of signals, with bit 0 for signal 1. */
struct task_signals {
    uint64_t pending;
    uint64_t blocked;
    uint64_t caught;
    uint64_t ignored;
};

static inline bool task_signals_hold(uint64_t set, int number)
{
    return number > 0 && number <= 64 && set >> (number - 1) & 1;
}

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
int task_read_signals(struct task task, struct buffer *text, struct task_signals *signals);
/* Leaves the name as it is on failure. */
int task_read_name(struct task task, char name[THREAD_NAME_MAX]);
/* A numeric field of its stat file, numbered as in proc(5); 0 if it cannot be read. */
uint64_t task_read_stat(struct task task, struct buffer *text, int field);
/* The id that it has in its own pid namespace. */
pid_t task_read_inner_id(struct task task, struct buffer *text);
/* The pid_t of each thread of its process. */
int task_list(struct task task, struct buffer *ids);

/* The pthread mutex that a wait is for, and who holds it now; zero if it is for anything else. */
struct mutex_wait task_find_mutex(struct process_memory memory, const struct task_wait *wait);

/* The line "state=blocked in read\n", for a sample's labels. */
void task_state_label(int state, char text[STATE_TEXT_MAX]);
