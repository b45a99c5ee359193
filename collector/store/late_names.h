/* Names the generated code in a snapshot that had no name when it was sampled, as when Java writes
 * its perf map on request. Only the code of the gatherer's own targets can be named this late. */
#pragma once

#include "collector/gather/gatherer.h"
#include "collector/store/snapshot.h"

void late_names_apply(struct gatherer *gatherer, struct snapshot *snapshot);
