/* Reading the calling thread's own stacks without ever faulting. A stack's bounds do not make it
 * safe: a program may put a guard page anywhere within them. All of it is safe in a signal handler.
 */
#pragma once

#include "collector/capture/registry.h"
#include "collector/unwind/stack_copy.h"

#include <signal.h>

struct live_range {
    uint64_t start;
    uint64_t limit;
};

struct stack_reader {
    struct stack_view view;
    const struct thread *thread;
    /* What is in use of the stack that it is on and, in a handler on an alternate stack, of the one
     * that was interrupted. */
    struct live_range ranges[THREAD_STACKS_MAX];
    uint64_t first_sp;
    uint64_t checked_pages; /* a bit for each of the first of `ranges[0]` that is there */
    size_t added_count;
    struct live_range added[RUNTIME_STACKS_MAX];
    uint64_t fetched[PAGE_BYTES_MIN / sizeof(uint64_t)]; /* a page of any other memory */
};

/* Sets the cursor's root too. `alternate` is the thread's signal stack, or null. */
void stack_reader_open(struct stack_reader *reader, const struct thread *thread,
                       struct cursor *cursor, const stack_t *alternate);

/* Whether a page of the thread's stack is there. */
bool stack_reader_can_read(struct stack_reader *reader, uint64_t address);
/* Reads memory that may not be there, and returns how many bytes were. */
size_t stack_reader_fetch(const struct stack_reader *reader, uint64_t address, void *bytes,
                          size_t size);

/* A word_reader, for memory that the thread, a struct thread, was using when it was interrupted. */
bool thread_read_words(const void *thread, uint64_t address, uint64_t *words, size_t count);

/* Many ranges, of `size` bytes together, in one system call. False unless it had them all. */
bool stack_reader_fetch_many(const struct stack_reader *reader, const struct pprofd_range *ranges,
                             size_t count, void *bytes, size_t size, bool in_handler);
/* Whether that takes the slower of its two ways, whose cost is mostly in the number of ranges. */
bool stack_reader_pins_ranges(const struct stack_reader *reader, bool in_handler);

/* Has another stack copied too, up to RUNTIME_STACKS_MAX of them. */
void stack_reader_add(struct stack_reader *reader, struct live_range stack);
/* Chooses what to copy for a walk that stopped at `sp`, within `budget` bytes. Returns whether
 * that is only what is certainly there, as for a thread that must make no system call. */
bool stack_reader_plan(const struct stack_reader *reader, uint64_t sp, size_t budget,
                       struct stack_copy copies[STACK_COPIES_MAX]);
/* Copies that, end to end, and shortens the copies that it could not complete. Returns the end. */
uint64_t *stack_reader_copy(const struct stack_reader *reader, bool is_certain,
                            struct stack_copy copies[STACK_COPIES_MAX], uint64_t *to);

/* Not memcpy, which a host may replace with something that checks or locks. Returns the end. */
uint64_t *copy_words(uint64_t *to, const void *from, size_t count);
