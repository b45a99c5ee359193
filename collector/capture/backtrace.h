/* pprofd_backtrace. The caller copies a frozen thread's stack into the channel, and the gatherer,
 * which has the unwinder and its files, walks the copy. */
#pragma once

#include "collector/capture/registry.h"

int backtrace_take(struct registry *registry, pid_t tid, void **addresses, int capacity);
void backtrace_after_fork(struct channel *channel);
