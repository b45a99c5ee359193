/* The leader's record of each member's allowance of CPU time. It is kept by process, not by
 * connection, so that neither reconnecting nor exec renews it. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/gather/allowance.h"
#include "collector/gather/family_balance.h"

struct ledger_account;

/* Zeroed, it is closed. */
struct ledger {
    struct ledger_account *accounts;
    uint32_t limit; /* one past the highest that is in use */
    int proc;
    int cpu_count;
    struct buffer text;
    struct allowance_pool pool;
    struct family_balance *balance;
};

/* `proc` is /proc. It and the balance outlive the ledger. */
int ledger_open(struct ledger *ledger, int proc, struct family_balance *balance);
void ledger_close(struct ledger *ledger);
/* Call it about once a second. Forgets the processes that have ended. */
void ledger_maintain(struct ledger *ledger);

/* For each connection: finds or adds the account of a process. Null if there is no room, or if the
 * process is outside our pid namespace; such a one has only the pool. */
struct ledger_account *ledger_acquire(struct ledger *ledger, pid_t pid);
/* These accept null. The second also notices that the process has been reaped. */
void ledger_release(struct ledger *ledger, struct ledger_account *account);
void ledger_read_clock(struct ledger *ledger, struct ledger_account *account);
bool ledger_is_reaped(struct ledger *ledger, struct ledger_account *account);
/* A member has sent all that it has up to a time on its clock, and its profiler has used `own_ns`
 * more. */
void ledger_take_report(struct ledger *ledger, struct ledger_account *account, uint64_t covered_ns,
                        uint64_t own_ns);
/* Cuts a CPU sample down to what is believed. `period_ns` is as in struct cpu_claim. */
void ledger_limit(struct ledger *ledger, struct ledger_account *account, struct sample *sample,
                  int64_t period_ns);
