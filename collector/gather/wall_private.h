/* Between wall.c, which does the rounds of requests, wall_history.c, which does the history's, and
 * wall_thread.c, which keeps one thread's account for both. */
#pragma once

#include "collector/gather/target.h"

#define WALL_BURST_NS (40 * MILLISECOND_NS) /* what rounds may cost beyond their budget */
#define RECENTLY_RAN_NS (3 * SECOND_NS)

/* An idle thread that has run keeps its slow pace until a settlement or a CPU sample. Otherwise its
 * short waits would be found at the slow pace and weighed at the quick one. */
enum pace { PACE_EVERY_ROUND, PACE_IDLE, PACE_IDLE_BUT_RAN };

static inline uint8_t *wall_pace_of(struct target *target, const struct target_thread *thread)
{
    return &target->threads.paces[thread - target->threads.entries];
}

/* Before a first round, whose findings are drawn back to `lead_in_ns`. */
void wall_begin(struct target *target, int64_t lead_in_ns, int64_t now_ns);
void wall_close_accounts(struct target *target);
/* Inspects a thread if it may have moved, and opens its account if need be. */
void wall_update_account(struct target *target, struct target_thread *thread, int64_t now_ns);
void wall_catch_up(struct target *target, struct account *account);
/* Hands the sink the thread's time up to its last inspection. */
void wall_settle(struct target *target, struct target_thread *thread);

/* In place of wall_tick and wall_flush, while no request is watching. */
void wall_history_tick(struct target *target, bool routine);
void wall_history_flush(struct target *target, const struct flush *flush);
void wall_history_do_round(struct target *target);
