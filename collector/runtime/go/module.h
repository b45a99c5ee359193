/* One of a process's modules that has Go code, as the gatherer reads it. Addresses are those in the
 * process. Rules are for x86-64 alone. */
#pragma once

#include "collector/runtime/go/table.h"
#include "collector/unwind/unwinder.h"

enum { GO_KNOWN_CALLERS = 256 };

struct go_module {
    uint64_t serial;
    struct go_table table;
    struct {
        uint64_t key;
        uint64_t offset; /* or 0 */
    } callers[GO_KNOWN_CALLERS];
};

/* Valid until the address space or the table of modules changes. */
struct go_code {
    struct unwinder *unwinder;
    const struct placement *placement;
    struct go_module *module;
};

static inline bool go_code_read(const struct go_code *code, uint64_t address, void *bytes,
                                size_t size)
{
    return unwinder_read(code->unwinder, code->placement, address, bytes, size);
}

/* rules.c: as a table_reader's `learn`. */
int go_learn(const struct go_code *code, uint64_t address, rule_receiver *receive, void *receiver);

/* Until Go 1.21, the functions that switch stacks have no frame, and the frame pointer is their
 * caller's. Following it leads past that caller. Their rules have this mark. */
enum { GO_SKIPS_CALLER = SAVED_NOWHERE };

static inline bool go_rule_skips_caller(const struct rule *rule)
{
    return rule->kind == RULE_SWITCH && rule->extra_offset == GO_SKIPS_CALLER;
}

/* skipped_caller.c: the address of that caller's frame, or 0. It is given those of the frames
 * around it, as in struct walk; `callee` is 0 if there is none. */
uint64_t go_find_skipped_caller(const struct go_code *code, uint64_t callee, uint64_t switcher,
                                uint64_t outer);

/* chain.c: goes on with a walk that failed in this code for want of a copy, by the chain of frame
 * pointers that the kernel followed. Returns how it ends then. */
int go_follow_chain(const struct go_code *code, const struct raw_stack *stack, struct walk *walk,
                    int end);
