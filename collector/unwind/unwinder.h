/* Finishes, away from the sampled thread, what the walker began: learns the rules that were
 * missing, teaches them to the cache, and turns addresses into frames. It does not use malloc. */
#pragma once

#include "collector/channel/counters.h"
#include "collector/unwind/address_space.h"
#include "collector/unwind/stack_copy.h"
#include "collector/unwind/tables.h"

enum { IMAGE_PAGES = 32, IMAGE_PAGE_BYTES = 2048 };

struct file_rules;

/* A stack as it was captured. */
struct raw_stack {
    const uint64_t *addresses; /* as in struct walk */
    uint32_t count;
    int end; /* how that walk ended; for WALK_MISS, the rest is in `cursor` and `copies` */
    uint32_t generation;
    int64_t time_ns;
    uint64_t caller; /* a return address: the frames that it leads from are ours, and left out */
    pid_t tid;       /* this and the next are for the runtimes; as the process knows them, or 0 */
    uint64_t handle;
    struct cursor cursor;
    struct stack_copy copies[STACK_COPIES_MAX];
    const struct traces *traces;    /* what the runtimes' tracers gave, or null */
    const uint64_t *stack_pointers; /* one for each address, or null */
    /* What the kernel found by following frame pointers: the program counter, and then each return
     * address. It may be nonsense, but it was read at the sample, on whichever stack. */
    const uint64_t *chain;
    uint32_t chain_count;
    bool stands_still; /* so its other stacks can be read now; see `live_reads` */
};

/* Recently read pieces of modules. libunwind asks for a word at a time. */
struct image_pages {
    uint64_t reads;
    size_t latest;
    struct image_page {
        uint64_t serial; /* its module's; 0 for none */
        uint64_t address;
        uint64_t last_read;
    } pages[IMAGE_PAGES];
    uint8_t bytes[IMAGE_PAGES][IMAGE_PAGE_BYTES];
};

/* Fill in the first four members, and zero the rest. */
struct unwinder {
    struct address_space space;
    const struct table_reader *reader;
    const _Atomic uint32_t *generation; /* the loader's, now; null if it keeps none */
    struct counters *counters;
    /* Called before generated code in a sample of that time is looked at. It may change the address
     * space's loose tables, but does not scan. May be null. */
    void (*meet_generated)(void *context, int64_t time_ns);
    /* Gives a function's rules, as a table_reader's `learn` does, if a runtime knows better than
     * the module's tables; or else -ENOENT. May be null. */
    int (*learn_from_runtime)(void *context, const struct placement *placement, uint64_t address,
                              rule_receiver *receive, void *receiver);
    /* Lets a runtime add the frames that no rule leads to, and returns how the walk ends then. The
     * cursor is set only if the walk was over a copy. May be null. */
    int (*amend)(void *context, const struct raw_stack *stack, struct walk *walk, int end);
    void *context;
    struct steerer *steerer; /* for the stack in hand; while it is null, claims count for nothing */
    struct file_rules *file_rules; /* shared with other processes' unwinders; may be null */
    int64_t first_recall_ns;       /* when that first gave a rule */
    int64_t scans_paid_ns;         /* when the scans for unknown addresses will have been earned */
    int64_t learning_paid_ns;      /* likewise, the learning for other processes */
    uint32_t instructions_left;    /* that may still be read for the stack in hand */
    uint32_t rules_read;           /* from code, for that stack */
    bool reads_kept_code;          /* in place of the generated code that is there now */
    uint32_t live_reads;           /* of stacks; they hold only if the thread has not run since */
    struct image_pages images;
};

/* Of the code that is mapped now. With no loader to tell, that is what the address space has. */
static inline uint32_t unwinder_generation(const struct unwinder *unwinder)
{
    return unwinder->generation ? atomic_load_explicit(unwinder->generation, memory_order_acquire)
                                : unwinder->space.generation;
}

static inline const struct claim *unwinder_claim(const struct unwinder *unwinder, uint64_t address)
{
    return unwinder->steerer ? claims_find(&unwinder->space.claims, address, address + 1) : NULL;
}

/* Scans the address space if the loader has changed it, or if it never was. */
void unwinder_refresh(struct unwinder *unwinder);

/* The rule at an address in a placement, from the cache or the tables. `interrupted` is as in
 * struct cursor. RULE_UNKNOWN means that the table is malformed. */
struct rule unwinder_rule(struct unwinder *unwinder, const struct placement *placement,
                          uint64_t address, bool interrupted);

/* Learns the rules for another process's stack, leaf first, wherever this one has the same module.
 * Only the modules' files are believed. It takes a small share of the time, and else does nothing.
 */
void unwinder_learn_frames(struct unwinder *unwinder, const frame_t *frames, uint32_t count);

/* For registers from a perf event or a wait, whose pc lacks any bit for its mode. */
void unwinder_complete_pc(struct unwinder *unwinder, struct raw_stack *stack);

/* Reads what is at an address in a module, even one that has been unloaded. */
bool unwinder_read(struct unwinder *unwinder, const struct placement *placement, uint64_t address,
                   void *bytes, size_t size);

/* Writes the stack's frames, leaf first, with a marker last if it falls short of its root.
 * Returns how many, at least 1. One that the steerer keeps is FRAME_TEXT, with its number. */
uint32_t unwinder_finish(struct unwinder *unwinder, const struct raw_stack *stack,
                         frame_t frames[STACK_FRAMES_MAX + 1]);
/* The same, with each frame's stack pointer but the marker's; 0 where it is not known. */
uint32_t unwinder_finish_with_pointers(struct unwinder *unwinder, const struct raw_stack *stack,
                                       frame_t frames[STACK_FRAMES_MAX + 1],
                                       uint64_t stack_pointers[STACK_FRAMES_MAX]);
