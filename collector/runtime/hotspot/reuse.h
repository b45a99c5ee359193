/* A sample is looked at some time after it was taken. By then the VM may have freed a method or its
 * code, and put another at the same address. This decides when that cannot have happened.
 *
 * What is on a stack is alive, and the VM frees it only after a later collection or sweep, which it
 * counts beforehand. So if the count has stood still since before the sample, what is at the
 * address now is what was there then. The same holds for what was seen both before and after. */
#pragma once

#include "collector/runtime/hotspot/vm.h"

/* One of the VM's counts. */
struct watched_count {
    uint64_t value;
    int64_t quiet_ns;   /* it has had this value since then */
    int64_t earlier_ns; /* and at least one less since then */
};

/* Zeroed, it is ready. */
struct reuse {
    struct watched_count collections; /* those that can unload */
    struct watched_count classes;     /* moves before any Method is freed */
    struct watched_count sweeps;
    int64_t read_ns;
    /* Addresses of performance counters, or 0. Without them, every collection counts. */
    bool has_searched;
    uint64_t unloaded_classes;
    uint64_t collectors[2];
    /* The sample in hand was taken between these. */
    int64_t earliest_ns;
    int64_t latest_ns;
    bool is_asleep;
};

/* What is known of when something was at its address. */
struct tenure {
    int64_t from_ns;    /* it is the only one there that samples from then on can be in */
    int64_t checked_ns; /* it was still there then */
    int64_t alive_ns;   /* and on a stack then */
};

void reuse_read_counts(struct reuse *reuse, const struct vm *vm);
/* The other functions are about this sample. */
void reuse_begin_sample(struct reuse *reuse, const struct vm *vm, int64_t time_ns, bool is_asleep);

/* Code that has been on a stack since this time is still there. A sweep frees only what two scans
 * of the stacks have missed. */
static inline int64_t reuse_code_quiet_ns(const struct reuse *reuse)
{
    return MAXIMUM(reuse->collections.quiet_ns, reuse->sweeps.earlier_ns);
}

/* Whether it was still there at the sample. If not, it must be read again. */
bool tenure_is_current(const struct tenure *tenure, const struct reuse *reuse, int64_t quiet_ns);
/* Whether it was there already. */
bool tenure_had_begun(const struct tenure *tenure, const struct reuse *reuse);
/* The sample has a frame of it. */
void tenure_note_alive(struct tenure *tenure, const struct reuse *reuse);

/* Whether samples in code that was not seen before can ever be trusted. */
static inline bool reuse_can_date_code(const struct vm *vm)
{
    return !vm_has_sweeper(vm) || vm->sweeps != 0;
}
