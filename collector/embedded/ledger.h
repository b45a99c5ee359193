/* The leader's record of each member's allowance of CPU time. It is kept by process, not by
 * connection, so that neither reconnecting nor exec renews it. */
#pragma once

#include "collector/gather/allowance.h"

struct ledger_account;

/* Zeroed, it is closed. */
struct ledger {
    struct ledger_account *accounts;
    uint32_t limit; /* one past the highest that is in use */
    int cpu_count;
    struct allowance_pool pool;
};

int ledger_open(struct ledger *ledger);
void ledger_close(struct ledger *ledger);
/* Call it about once a second. Forgets the processes that have ended. */
void ledger_maintain(struct ledger *ledger, int64_t now_ns);

/* For each connection: finds or adds the account of a process. Null if there is no room, or if the
 * process is outside our pid namespace; such a one has only the pool. */
struct ledger_account *ledger_acquire(struct ledger *ledger, pid_t pid);
/* Accepts null. */
void ledger_release(struct ledger_account *account);
/* Cuts a CPU sample down to what is believed. `period_ns` is as in struct cpu_claim. */
void ledger_limit(struct ledger *ledger, struct ledger_account *account, struct sample *sample,
                  int64_t period_ns);
