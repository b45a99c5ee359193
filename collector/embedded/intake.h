/* Takes one member's modules and samples into the leader's store. A member is believed only about
 * itself, and only within what is possible. */
#pragma once

#include "collector/base/clock.h"
#include "collector/embedded/ledger.h"
#include "collector/embedded/wire.h"

struct agent;

/* Set the first four members, and zero the rest. */
struct intake {
    struct agent *agent;
    struct ucred sender; /* the pid at the connection, and the user of the latest message */
    uint32_t owner;      /* see requests_add_from */
    struct ledger *ledger;
    struct counters *totals; /* where the CPU time that is believed is counted */
    struct ledger_account *account;
    int64_t excess_ns;
    uint32_t modules_added;
    int64_t modules_forgiven_ns;
    struct buffer modules; /* uint16_t: our number for each of its numbers */
};

/* Whether the sender is root or our own user. */
bool intake_is_trusted(const struct intake *intake);

/* These return false for what no honest member sends. The first may take over `*fd`. */
bool intake_module(struct intake *intake, const struct message *message, int *fd);
/* The member no longer maps the module that has this number there. */
void intake_unmapped(struct intake *intake, uint64_t number);
bool intake_samples(struct intake *intake, const struct message *message, size_t size);
void intake_close(struct intake *intake);
