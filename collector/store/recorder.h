/* Turns what the gatherer finds into the history's series. */
#pragma once

#include "collector/store/store.h"

enum { RECORDED_COMMENTS_MAX = 96 }; /* in one period */

/* Zero it, and set `store`. */
struct recorder {
    struct store *store;
    int64_t active_ns;          /* when it last heard that some thread had run */
    uint32_t resident_second;   /* the first that has no entry yet */
    int64_t resident_bytes;     /* as last told */
    int64_t resident_bytes_max; /* in that second */
    int64_t comments_since_ns;
    int64_t period_end_ns; /* for recorder_add_recent_comment */
    uint32_t comment_count;
    uint64_t comments[RECORDED_COMMENTS_MAX]; /* the hashes of this period's */
};

/* `node` is the sample's, from store_intern. For a live change, `owner` stands for its process.
 */
void recorder_add(struct recorder *recorder, const struct sample *sample, uint32_t node,
                  uint32_t owner);
void recorder_end_process(struct recorder *recorder, uint32_t owner);
/* Call it at least about once a second. Once no process is left, the last moment stays as it was.
 */
void recorder_tick(struct recorder *recorder, int64_t resident_bytes, bool any_process);

/* A comment holds for the time since its period began. `pid` is as in notes.h. */
void recorder_add_comment(struct recorder *recorder, pid_t pid, enum profile_kind kind,
                          const char *text);
void recorder_begin_comments(struct recorder *recorder, int64_t since_ns);
/* For when nobody begins periods. The comment holds for the last `length_ns`, which is also the
 * length of a period. */
void recorder_add_recent_comment(struct recorder *recorder, pid_t pid, enum profile_kind kind,
                                 const char *text, int64_t length_ns);
/* For the time from `since_ns` until now, whatever the period. */
void recorder_add_past_comment(struct recorder *recorder, pid_t pid, enum profile_kind kind,
                               const char *text, int64_t since_ns);
/* An entry of SERIES_COMMENT, with no time yet. Its node is 0 if there was no room. */
struct history_entry recorder_make_comment(struct store *store, pid_t pid, enum profile_kind kind,
                                           const char *text);
/* What a reader of that kind's past should know, or null. */
const char *recorder_caveat(enum profile_kind kind);
