/* Finds a process's descendants in /proc, which has no list of them. Only the processes that are
 * new since the last search are looked at. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/channel/family_key.h"

enum { ADOPTERS_MAX = 32 };

struct listed_process {
    pid_t pid;
    bool is_new;
    bool is_descendant;
    pid_t parent;
};

/* Zero it and set the first four members, then call descendants_open. */
struct descendants {
    int proc;
    void *context;
    /* Whether a process is known to belong, by whatever means. */
    bool (*is_known)(void *context, pid_t pid);
    void (*found)(void *context, pid_t pid); /* may be null */

    /* An orphan is known by this entry in its environment, unless it is empty. */
    char mark[sizeof SUPERVISOR_VARIABLE + FAMILY_TEXT_MAX];
    pid_t adopters[ADOPTERS_MAX]; /* the first process's ancestors, to which orphans go */
    uint64_t last_pid;            /* that the kernel had given out at the last search */
    uint64_t floor_pid;           /* if not 0, no descendant had this id or a lower one */
    struct buffer listed;         /* struct listed_process, in order of pid */
    struct buffer text;
};

/* `key` may be null. */
void descendants_open(struct descendants *descendants, pid_t first, const struct family_key *key);
void descendants_close(struct descendants *descendants);
/* The family has no child just now, so the next search can pass over what is older. */
void descendants_note_none(struct descendants *descendants);
/* Parents are found before their children. Returns whether any process has started since the last
 * search, in the family or not. */
bool descendants_search(struct descendants *descendants);
