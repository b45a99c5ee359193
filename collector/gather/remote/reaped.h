/* Keeps the family's balance (family_balance.h) for a gatherer in a pprofd process. */
#pragma once

#include "collector/base/common.h"

struct remote;
struct remotes;

/* A process that is older than the profile has been found. */
void reaped_meet_elder(struct remotes *remotes, struct remote *remote);
/* A process has been reaped. */
void reaped_add(struct remotes *remotes, struct remote *remote);
/* For struct allowance_pool; `context` is the remotes. */
void reaped_recount(void *context);
/* False if it could not tell this time. */
bool reaped_check(struct remotes *remotes);

/* What the kernel has added to a process from its children; negative once it has gone. */
int64_t reaped_by(struct remotes *remotes, pid_t pid);
