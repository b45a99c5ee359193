/* Where a process has its code, read from /proc/PID/maps, which needs none of the loader's locks.
 *
 * Samples are looked at some time after they are taken, when another library may be at the same
 * address. So the process counts its loads and unloads, each sample carries that generation, and
 * a placement remembers in which generations it was there. */
#pragma once

#include "collector/base/proc.h"
#include "collector/channel/rule_cache.h"
#include "collector/unwind/claims.h"
#include "collector/unwind/elf_layout.h"
#include "collector/unwind/kept_code.h"
#include "collector/unwind/loose_tables.h"
#include "collector/unwind/modules.h"

/* One executable mapping. */
struct placement {
    uint64_t start;
    uint64_t limit;
    uint64_t offset;
    uint64_t inode;
    uint64_t bias;
    uint32_t module; /* 0 if the table was full */
    uint32_t first_generation;
    uint32_t last_generation;
    bool is_elf;
    bool layout_from_file; /* and not from memory, which the process can change */
    bool gone;
    struct elf_layout layout;
};

struct address_space {
    struct modules *modules;
    int proc;           /* /proc */
    char directory[24]; /* the process's, in /proc */
    int root;           /* the directory that its paths start from, or AT_FDCWD */
    pid_t pid;          /* a live thread of it */
    int maps;           /* its maps file, if that is held open; or -1 */
    struct process_memory memory;
    bool is_own; /* it is the calling process's */
    /* Samples of earlier generations may have waited while libraries came and went unseen. */
    uint32_t trusted_generation;

    struct buffer placements; /* in order of address */
    struct buffer departed;   /* the latest to have gone, oldest first */
    uint32_t generation;      /* at the last scan */
    int64_t scanned_ns;       /* when that began; 0 before the first */
    int64_t scan_cost_ns;
    struct loose_tables loose_tables; /* a placement's are owned by its `start` */
    bool generated_has_tables;        /* or may have, so handlers leave it to the unwinder */
    int frame_pointer_score;          /* of generated code: rises with each frame that keeps one */
    struct buffer claims;
    bool claims_are_stale; /* a runtime has just found code that it will claim */
    struct kept_code kept_code;
    struct rule_writer rules;
};

/* Replaces the buffer's contents with the text of its maps file. */
int address_space_read_maps(const struct address_space *space, struct buffer *text);
/* Brings the placements, and the rule cache, up to `generation`, which was read just before. */
int address_space_scan(struct address_space *space, uint32_t generation);

/* For a process that is known by the kernel's records of what it maps: adds one executable mapping
 * in place of those that it overlaps, and begins a new generation. */
void address_space_add(struct address_space *space, const struct mapping *mapping);
/* Likewise: forgets what is no longer mapped. What is new waits for its record. */
void address_space_prune(struct address_space *space);
/* Likewise, for exec: every mapping has gone. */
void address_space_clear(struct address_space *space);
/* Gives an empty address space the code of the process that it was forked from, whose files may be
 * gone by now, as the child itself may. It counts as scanned in `generation`. */
void address_space_inherit(struct address_space *space, const struct address_space *parent,
                           uint32_t generation);

/* Replaces them all. */
void address_space_set_claims(struct address_space *space, const struct claim *claims,
                              size_t count);
void address_space_set_generated_has_tables(struct address_space *space, bool has_tables);
/* Counts one frame of generated code. While nearly all keep a frame pointer, handlers follow it. */
void address_space_judge_frame_pointers(struct address_space *space, bool is_kept);
bool address_space_trusts_frame_pointers(const struct address_space *space);

/* What was at an address in a generation no later than the last scan's, or null. Valid until the
 * next scan. */
const struct placement *address_space_find(const struct address_space *space, uint64_t address,
                                           uint32_t generation);

/* Opens the very file that is mapped, even if its path now leads elsewhere; or returns -1. */
int address_space_open_mapped(const struct address_space *space, const struct mapping *mapping);
/* Gets a descriptor for a placement's module if it has none, as in a forked child. With
 * `or_image`, a file that is gone is replaced by a copy of what is loaded. */
void address_space_open(struct address_space *space, const struct placement *placement,
                        bool or_image);

void address_space_free(struct address_space *space);
