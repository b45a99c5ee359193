/* Chunks as a service would send them, and stores in temporary folders. */
#pragma once

#include "daemon/disk/disk.h"

enum { MADE_UP_PID = 1234 };

/* One that covers the whole seconds from `since` until `until`. */
void made_up_state(struct chunk *chunk, int64_t since, int64_t until, int64_t clock_offset_ms,
                   bool restates_live);
/* Its stack is main, and then `function` with `inlined` inlined in it. With no function it has
 * none.
 */
void made_up_entry(struct chunk *chunk, enum series series, const char *function, int64_t since,
                   int64_t seconds, int64_t value, int64_t other_value);
/* One value of the entries of a series whose stack is in that function. */
int64_t made_up_total(const struct chunk *chunk, enum series series, const char *function,
                      int value);
bool made_up_has_comment(const struct chunk *chunk, const char *part);

struct made_up_store {
    char directory[64];
    struct disk *disk;
    char said[4096]; /* a line for each message */
};

void made_up_store_open(struct made_up_store *store, int64_t bytes_max, int64_t history_seconds);
/* As a later process would, on the same folder. */
void made_up_store_reopen(struct made_up_store *store, int64_t bytes_max, int64_t history_seconds);
int64_t made_up_store_bytes(const struct made_up_store *store);
void made_up_store_remove(struct made_up_store *store);
