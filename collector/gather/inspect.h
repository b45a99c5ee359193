/* Finding out, from outside and without disturbing it, what one thread is doing now. */
#pragma once

#include "collector/gather/target.h"

enum finding {
    FOUND_GONE,
    FOUND_AWAKE,  /* running or runnable */
    FOUND_ASLEEP, /* with its stack, unless there was no room for it */
    FOUND_HIDDEN, /* asleep, and /proc will not say where */
};

struct inspection {
    struct task_wait wait;
    struct saved_stack *stack; /* the caller's to free */
};

/* What a thread gave when it was asked for its stack. */
struct stack_answer {
    const struct sample *sample;
    struct task_wait wait; /* what it had been waiting for, as far as that can be told */
    uint32_t labels;
    uint32_t generation;
};

/* `cpu_ns` is the thread's clock, read just before. */
enum finding inspect_thread(struct target *target, const struct target_thread *thread,
                            int64_t cpu_ns, struct inspection *inspection);
/* The comment for a profile in which threads were FOUND_HIDDEN. */
void inspect_explain_hidden(struct target *target, enum profile_kind kind, bool signalled);
