/* What an interrupted thread's registers tell of how it came to be there. Each architecture's file
 * defines the functions, and these:
 *
 *   ARCH_TELLS_KERNEL_RETURN  whether every place just after the kernel has a PLACE_ flag
 *   PLACE_PERF_REGISTERS      the registers that place_from_perf needs, as perf numbers them */
#pragma once

#include "collector/base/arch.h"
#include "collector/base/common.h"

#include <ucontext.h>

/* A place is one word for an instruction and a stack pointer. It is never 0. */
enum {
    PLACE_AFTER_SYSTEM_CALL = 1 << 0,
    PLACE_AFTER_FAULT = 1 << 1, /* or else within an instruction that repeats */
    PLACE_AFTER_KERNEL = PLACE_AFTER_SYSTEM_CALL | PLACE_AFTER_FAULT,
};

static inline uint64_t place_make(uint64_t pc, uint64_t sp, uint64_t flags)
{
    return (hash_word(hash_word(pc) + sp) | 1) << 2 | flags;
}

/* A signal handler that the kernel seems to have set up, and that has yet to run. */
struct handler_entry {
    int number; /* 0 if the registers do not look like that */
    uint64_t pc;
    uint64_t sp;
    ucontext_t *interrupted; /* which need not be readable */
};

static inline uint64_t place_from_context(const ucontext_t *context);
static inline uint64_t place_from_perf(const uint64_t *registers);
static inline struct handler_entry context_handler_entry(const ucontext_t *context);
/* Whether the registers that the kernel leaves alone for a handler are the same in both. */
static inline bool context_follows(const ucontext_t *context, const ucontext_t *interrupted);

#include ARCH_HEADER(base, signal_context.h)
