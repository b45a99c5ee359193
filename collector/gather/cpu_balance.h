/* Holds a target's samples against the kernel's count of its CPU time, and shows what they missed:
 * threads that came and went unseen, the ends of threads' lives, and records that found no room. */
#pragma once

#include "collector/gather/cpu_fill.h"

struct target;

struct cpu_times {
    int64_t exact_ns;
    /* The kernel divides user from system time by sampling too, at its tick. Short threads can
     * dodge the tick, so these two give only a proportion. They are read only if `user_only`. */
    int64_t ticked_ns;
    int64_t user_ticked_ns;
    int64_t own_ns; /* of the profiler's threads in the process, which `exact_ns` leaves out */
};

struct cpu_times cpu_times_since(const struct cpu_times *earlier, const struct cpu_times *times);

/* Zeroed, it is closed. */
struct cpu_balance {
    bool open;
    bool user_only;  /* system time is not being sampled */
    bool fell_short; /* by more than chance, so a further shortfall is not put down to chance */
    int64_t opened_ns;
    int64_t checked_ns;
    struct cpu_times opening;
    struct cpu_times checked;
    int64_t charged_ns; /* what profiles have been given since then */
    int64_t filled_ns;  /* the part of that which was a shortfall, unless a thread has told of it */
};

/* How far the samples may be from the kernel's count, and what to call the rest. */
struct cpu_margin {
    int64_t period_ns;
    int64_t pending_ns; /* time that samples may yet cover */
    bool certain;       /* any shortfall is real, however small */
    enum marker marker;
    const char *reason; /* this and the next are as in struct cpu_fill */
    const char *unprofiled;
};

/* Counts from these times on. Null is the process's birth. */
void cpu_balance_open(struct cpu_balance *balance, const struct cpu_times *times, bool user_only);
/* The time that is in no profile, which wanders around zero as periods fall due. */
int64_t cpu_balance_missing_ns(const struct cpu_balance *balance, const struct cpu_times *times);
/* The same as of the last check, less what has been added since; 0 if it cannot be told. */
int64_t cpu_balance_residue_ns(const struct cpu_balance *balance);
/* The time that has been put in profiles, or that came before anybody wanted it. */
int64_t cpu_balance_accounted_ns(const struct cpu_balance *balance);

/* Call it when every sample from before `times` has been added. Opens a balance that is closed. */
void cpu_balance_check(struct target *target, const struct cpu_times *times,
                       const struct cpu_margin *margin);
