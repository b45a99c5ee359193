/* pprofd_backtrace. The caller copies a frozen thread's stack, and the collector, which has the
 * unwinder and its files, walks the copy. */
#pragma once

#include "collector/sample/collection.h"

int backtrace_take(pid_t tid, void **addresses, int capacity);
/* On the collector. */
void backtrace_serve(struct collection *collection);
void backtrace_after_fork(void);
