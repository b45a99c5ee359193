/* The collector's look at one of its own process's threads. */
#pragma once

#include "collector/sample/ask.h"
#include "collector/sample/capture.h"
#include "collector/sample/kept.h"
#include "collector/sample/task.h"

enum sight {
    SIGHT_GONE,
    SIGHT_AWAKE,  /* running or runnable */
    SIGHT_ASLEEP, /* with its stack, unless there was no room for it */
    SIGHT_HIDDEN, /* asleep, and /proc will not say where */
};

struct look {
    struct task_wait wait;
    struct kept *stack; /* the caller's to free */
};

static inline struct task look_task(const struct collection *collection, pid_t tid)
{
    return (struct task){collection->unwinder.space.proc, TASK_OWN_PROCESS, tid};
}

/* `cpu_ns` is the thread's clock, read just before. */
enum sight look_at(struct collection *collection, const struct thread *thread, pid_t tid,
                   int64_t cpu_ns, struct look *look);
/* Sends SIGNAL_STACK and returns its timer; NO_TIMER if the thread cannot be asked just now. */
int look_ask(struct collection *collection, struct thread *thread, pid_t tid, enum urgency urgency);
/* What a thread was waiting for when it answered SIGNAL_STACK, as far as that can be told. */
struct task_wait look_wait_of_answer(const struct record *record);
/* The comment for a profile in which threads were SIGHT_HIDDEN. */
void look_explain_hidden(const struct collection *collection, enum profile_kind kind,
                         bool signalled);
void look_free(void);
