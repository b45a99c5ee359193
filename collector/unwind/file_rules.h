/* The rules that have been learned from files, by module and offset, for a gatherer with many
 * processes. A server that forks for each request would otherwise have the same tables read again
 * and again. Only what was read from a file is kept, so that no process can mislead another's walk.
 */
#pragma once

#include "collector/unwind/address_space.h"

/* Zeroed, it is empty. */
struct file_rules {
    struct rule_writer writer;
    struct rule_cache cache;
};

/* Addresses are those of the placement, which must be an ELF one. */
void file_rules_add(struct file_rules *rules, struct modules *modules,
                    const struct placement *placement, uint64_t start, uint64_t limit,
                    const struct rule *rule);
/* RULE_UNKNOWN if it has not been learned. */
struct rule file_rules_find(const struct file_rules *rules, const struct modules *modules,
                            const struct placement *placement, uint64_t address);
/* Teaches a process what is known of the aligned block around an address. `block_bytes` is a
 * multiple of PIECE_BYTES that divides a page. */
void file_rules_teach(const struct file_rules *rules, struct address_space *space,
                      const struct placement *placement, uint64_t address, uint64_t block_bytes);
