/* Names the generated code in a snapshot that had no name when it was sampled, as when Java writes
 * its perf map on request. Only the leader's own code can be named this late. */
#pragma once

#include "collector/store/snapshot.h"

/* Call it with the agent's lock held. */
void late_names_apply(struct snapshot *snapshot);
