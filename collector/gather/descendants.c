#include "collector/gather/descendants.h"

#include "collector/base/proc.h"

#include <stdio.h>
#include <string.h>

enum { FLOOR_MARGIN = 256 }; /* for a child whose fork was under way */

/* From status, which unlike stat is read with no call to a broker. */
static pid_t parent_of(struct descendants *descendants, pid_t pid)
{
    const char *const parent =
        proc_read(descendants->proc, &descendants->text, "%d/status", pid) == 0
            ? proc_field(descendants->text.data, "PPid")
            : NULL;
    return parent ? (pid_t)strtol(parent, NULL, 10) : 0;
}

void descendants_open(struct descendants *descendants, pid_t first, const struct family_key *key)
{
    if (!key)
        return;
    family_key_format(key, stpcpy(descendants->mark, SUPERVISOR_VARIABLE "="));
    /* A descendant may have changed the count of filters. */
    descendants->mark[sizeof SUPERVISOR_VARIABLE + FAMILY_TEXT_FIXED] = '\0';
    for (size_t i = 0; i < ADOPTERS_MAX && first > 1; i++)
        descendants->adopters[i] = first = parent_of(descendants, first);
}

void descendants_close(struct descendants *descendants)
{
    buffer_free(&descendants->listed);
    buffer_free(&descendants->text);
}

/* 0 where it cannot be told. */
static uint64_t read_last_pid(struct descendants *descendants)
{
    const char *const last = proc_read(descendants->proc, &descendants->text, "loadavg") == 0
                                 ? strrchr(descendants->text.data, ' ')
                                 : NULL;
    return last ? strtoull(last, NULL, 10) : 0;
}

/* Both sorts of element begin with a pid. */
static int compare_pids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

static const struct listed_process *find(const struct buffer *listed, pid_t pid)
{
    return listed->size == 0
               ? NULL
               : bsearch(&pid, listed->data, BUFFER_COUNT(listed, struct listed_process),
                         sizeof(struct listed_process), compare_pids);
}

static bool is_marked_orphan(struct descendants *descendants, const struct listed_process *process)
{
    const struct buffer *const text = &descendants->text;
    bool adopted = false;
    for (size_t i = 0; i < ADOPTERS_MAX && descendants->adopters[i]; i++)
        adopted |= descendants->adopters[i] == process->parent;
    return adopted &&
           proc_read(descendants->proc, &descendants->text, "%d/environ", process->pid) == 0 &&
           memmem(text->data, text->size, descendants->mark, strlen(descendants->mark));
}

/* /proc lists processes in the order of their ids. */
static void relist(struct descendants *descendants)
{
    CLEANUP(buffer_free) struct buffer ids = {0};
    struct buffer listed = {0};
    if (proc_list_ids(descendants->proc, ".", &ids) < 0 || ids.size == 0)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&ids, pid_t); i++) {
        const pid_t pid = ((const pid_t *)ids.data)[i];
        const struct listed_process *const old = find(&descendants->listed, pid);
        struct listed_process process = old ? *old : (struct listed_process){.pid = pid};
        process.is_new = !old && (uint64_t)pid > descendants->floor_pid && pid != getpid() &&
                         !descendants->is_known(descendants->context, pid);
        if (process.is_new)
            process.parent = parent_of(descendants, pid);
        buffer_append(&listed, &process, sizeof process);
    }
    buffer_free(&descendants->listed);
    descendants->listed = listed;
}

/* Returns whether it found any. */
static bool find_children(struct descendants *descendants, bool or_orphans)
{
    struct listed_process *const listed = descendants->listed.data;
    bool any = false;
    for (size_t i = 0; i < BUFFER_COUNT(&descendants->listed, struct listed_process); i++) {
        if (!listed[i].is_new || listed[i].is_descendant)
            continue;
        const struct listed_process *const parent = find(&descendants->listed, listed[i].parent);
        if (!(parent && parent->is_descendant) &&
            !descendants->is_known(descendants->context, listed[i].parent) &&
            !(or_orphans && is_marked_orphan(descendants, &listed[i])))
            continue;
        listed[i].is_descendant = any = true;
        if (descendants->found)
            descendants->found(descendants->context, listed[i].pid);
    }
    return any;
}

void descendants_note_none(struct descendants *descendants)
{
    const uint64_t last_pid = read_last_pid(descendants);
    descendants->floor_pid = last_pid - MINIMUM(last_pid, (uint64_t)FLOOR_MARGIN);
    descendants->listed.size = descendants->last_pid = 0;
}

bool descendants_search(struct descendants *descendants)
{
    const uint64_t last_pid = read_last_pid(descendants);
    if (last_pid != 0 && last_pid == descendants->last_pid)
        return false;
    descendants->last_pid = last_pid;
    /* The ids may have wrapped round. */
    if (last_pid < descendants->floor_pid + FLOOR_MARGIN)
        descendants->floor_pid = 0;
    relist(descendants);
    descendants->floor_pid = 0;
    for (bool first = true; find_children(descendants, first); first = false)
        continue;
    return true;
}
