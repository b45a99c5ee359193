/* The leader's record of each member's allowance of CPU time. It is kept by process, not by
 * connection, so that neither reconnecting nor exec renews it. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/gather/allowance.h"

struct ledger_account;

/* Zeroed, it is closed. */
struct ledger {
    struct ledger_account *accounts;
    uint32_t limit; /* one past the highest that is in use */
    int proc;
    int cpu_count;
    struct buffer text;
    struct allowance_pool pool;
};

/* `proc` is /proc, and outlives it. */
int ledger_open(struct ledger *ledger, int proc);
void ledger_close(struct ledger *ledger);
/* Call it about once a second. Forgets the processes that have ended. */
void ledger_maintain(struct ledger *ledger);

/* For each connection: finds or adds the account of a process. Null if there is no room, or if the
 * process is outside our pid namespace; such a one has only the pool. */
struct ledger_account *ledger_acquire(struct ledger *ledger, pid_t pid);
/* These two accept null. The second also notices that the process has been reaped. */
void ledger_release(struct ledger *ledger, struct ledger_account *account);
void ledger_read_clock(struct ledger *ledger, struct ledger_account *account);
/* Cuts a CPU sample down to what is believed. `period_ns` is as in struct cpu_claim. */
void ledger_limit(struct ledger *ledger, struct ledger_account *account, struct sample *sample,
                  int64_t period_ns);
