/* The descendants that do not announce themselves: when to search /proc for them, and what the
 * profiles say of their time. */
#pragma once

#include "collector/base/common.h"

struct remotes;

struct children {
    int64_t searched_ns; /* when the last search was, and when the next may be */
    int64_t search_ns;
    int64_t expect_until_ns;
    int64_t used_ns; /* if they are not followed: their CPU time at the last routine, or -1 */
};

void children_open(struct remotes *remotes);
/* A program that will not join is about to start. */
void children_expect(struct remotes *remotes);
/* At each routine and flush: searches, and shows the time of those that were not sampled. */
void children_account(struct remotes *remotes);
/* At any other turn: searches if one is expected, or if no other process is left. */
void children_tick(struct remotes *remotes, int64_t now_ns);
/* When that next has something to do, or NO_DEADLINE. */
int64_t children_due_ns(const struct remotes *remotes);
