/* The process that is being profiled: whether it may be, and where it has its code. */
#pragma once

#include "collector/sample/collection.h"
#include "collector/sample/task.h"

struct target {
    struct collection collection;
    struct modules modules;
    int pidfd;                   /* readable once the process has ended */
    _Atomic uint32_t generation; /* goes up whenever it may have mapped code */
    uint32_t main_module;
    uint64_t main_root; /* the main thread's first stack pointer */
    char name[THREAD_NAME_MAX];
    struct buffer command_line;
};

/* `id` may be that of any of its threads. The caller sets the collection's settings and sink. */
int target_open(struct target *target, pid_t id, struct reason *why);
/* Reads its mappings again if the generation has moved. Returns whether it did. */
bool target_refresh(struct target *target);
bool target_has_ended(const struct target *target);
/* Whether the kernel lets us read its memory, as opposed to sampling it. */
bool target_is_readable(const struct target *target);

static inline struct task target_task(const struct target *target, pid_t tid)
{
    return (struct task){target->collection.unwinder.space.proc, target->collection.pid, tid};
}

/* Reads the name of a thread, or leaves it as it is. */
void target_read_name(struct target *target, pid_t tid, char name[THREAD_NAME_MAX]);
/* A numeric field of a thread's stat file, numbered as in proc(5); 0 if it cannot be read. */
uint64_t target_read_stat(struct target *target, pid_t tid, int field);
/* The id that a thread has in its own pid namespace. */
pid_t target_read_inner_id(struct target *target, pid_t tid);
/* Says what to do when the kernel will not let us examine it. */
int target_explain_refusal(const struct target *target, struct reason *why);
