/* Whether a process that has not joined is still likely to. Perf events are put off until it is
 * not: opening the first can hold the gatherer up for long, and a program that joined meanwhile
 * would call in vain. */
#pragma once

#include "collector/gather/remote/remote.h"

bool join_is_expected(struct remote *remote, int64_t waited_ns);
