/* Between ledger.c and family_time.c. */
#pragma once

#include "collector/embedded/ledger.h"

struct ledger_account {
    pid_t pid; /* 0 once the process has been reaped, since the id may come to be another's */
    clockid_t clock;
    uint32_t connections;
    int64_t read_ns; /* when the allowance last took a reading of the clock; 0 before the first */
    struct allowance allowance;

    /* The rest is for the family's balance. */
    uint32_t opening;     /* the last that it has been entered for */
    int64_t silent_ns;    /* since when it has had no connection, or 0 if it never had one */
    int64_t covered_ns;   /* it has sent all that it has for the time before this on its clock */
    int64_t excused_ns;   /* its own profiler's time, and what came before anybody wanted it */
    int64_t passed_on_ns; /* of what it accounts for, to the balance, since it was reaped */
    int64_t reaped_ns;    /* by it, at the last count */
    bool is_ending;       /* then */
};

static inline int64_t ledger_accounted_ns(const struct ledger_account *account)
{
    return account->allowance.granted_ns[ALLOWANCE_SLOW] + account->excused_ns;
}

#define FOR_EACH_LIVE_ACCOUNT(each, ledger)                                                        \
    for (struct ledger_account *each = (ledger)->accounts;                                         \
         each < (ledger)->accounts + (ledger)->limit; each++)                                      \
        if (each->pid != 0)

/* For a process that is not in it yet. Null if it has been reaped, or there is no room. */
struct ledger_account *ledger_add(struct ledger *ledger, pid_t pid);
/* Reads a process's stat file into the ledger's text. */
bool ledger_read_stat(struct ledger *ledger, pid_t pid);
/* From that text: the kernel's total for the children that it has reaped. */
int64_t ledger_children_ns(const struct ledger *ledger);
