/* The one stack walker. It runs in signal handlers, over the live stack, and on the gatherer,
 * over a copy. It reads memory only through a stack_view, so no rule can make it fault. */
#pragma once

#include "collector/channel/record.h"
#include "collector/channel/rule_cache.h"
#include "collector/unwind/arch.h"

/* The part of a stack that can be read just now. */
struct stack_view {
    uint64_t start;
    uint64_t size;
    const uint8_t *bytes; /* what is at `start` */
    /* Moves the view so that it holds the word at `address`, if it can. May be null. */
    bool (*move)(struct stack_view *view, uint64_t address);
    /* For a live stack, which may have a guard page anywhere: whether the page that holds an
     * address can be read. Null if all that is in view can. */
    bool (*can_read)(struct stack_view *view, uint64_t address);
    uint64_t readable_page; /* the number of the last that it allowed, or 0 */
    bool by_table;          /* an unwind table leads to what is being read, and not a guess */
    bool ran_out;           /* `move` sets it for an address beyond a copy that was cut short */
};

/* Where a walk has got to: a frame that is not yet among the addresses. */
struct cursor {
    /* After an ordinary step only the four followed registers hold; 0 is a value not known. */
    struct registers registers;
    /* The stack pointer at the thread's root, or above it; 0 on a stack that is not a thread's. */
    uint64_t root;
    bool interrupted; /* stopped at an instruction, as opposed to waiting for a call to return */
    bool guessed;     /* reached by frame pointer */
};

/* An ordinary frame: based on the stack or frame pointer, with its registers saved nearby. */
struct memo_entry {
    uint64_t address;
    int32_t frame_offset;
    int8_t return_offset;
    int8_t fp_offset;
    int8_t extra_offset;
    bool by_fp;
};

enum { MEMO_ENTRIES = 512, MEMO_CROSSINGS = 256 };

/* The rules that one thread used last, each at its frame's place on the stack. Samples are far
 * apart, so the processor's caches are cold, and most of a walk is spent waiting for memory. A
 * thread's outer frames seldom change, and here they are read in order, from one page. */
struct rule_memo {
    uint32_t version; /* this and the next are the cache's, that the entries are from */
    uint32_t generation;
    uint64_t root_address; /* at which the last whole walk ended */
    /* Asking whether a page can be read is a system call. A frame that led to another page, in a
     * walk that went on to the root, has a true rule, and so leads to memory that its function has
     * written. These are hashes of such frames, for which the question is not asked again. */
    bool has_new_crossings;
    uint32_t crossings[MEMO_CROSSINGS];
    struct memo_entry entries[MEMO_ENTRIES];
};

struct walk {
    struct cursor cursor;
    struct stack_view *stack;
    uint64_t *addresses; /* room for STACK_FRAMES_MAX, leaf first; a caller's is within its call */
    uint32_t count;
    uint64_t *stack_pointers; /* null, or room for that of each frame */
    bool is_verified;         /* on the gatherer: the rest of the stack has been tried already */
    bool is_trial;            /* and this is the walk that tries it */
};

/* How a step or a walk ended: one of these, or the enum marker that says why it fell short. */
enum { WALK_ROOT = RECORD_AT_ROOT, WALK_MISS = RECORD_UNFINISHED, WALK_ON };

static inline uint64_t cursor_address(const struct cursor *cursor)
{
    return cursor->registers.values[REGISTER_PC] - (uint64_t)!cursor->interrupted * CALL_OFFSET;
}

/* Adds the cursor's frame, under this address. */
static inline void walk_add(struct walk *walk, uint64_t address)
{
    if (walk->stack_pointers)
        walk->stack_pointers[walk->count] = walk->cursor.registers.values[REGISTER_SP];
    walk->addresses[walk->count++] = address;
}

/* A word is as wide as the processor's. */
bool stack_view_read(struct stack_view *view, uint64_t address, uint64_t *word);

/* Takes one step. On WALK_MISS, for a rule that it cannot follow, nothing has changed. */
int walker_step(struct walk *walk, const struct rule *rule);

struct known_rules {
    const struct rule_cache *own;
    const struct rule_cache *inherited; /* from the parent, and never written; or null */
};

/* Walks as far as the rules lead. `generation` is the loader's, now. Never returns WALK_ON. */
int walker_run(struct walk *walk, struct known_rules rules, struct rule_memo *memo,
               uint32_t generation);
