/* Services whose socket is held by pprofd-gather; see daemon/gather/thread_name.h. */
#pragma once

#include "collector/base/common.h"

/* Whether a process is a pprofd-gather whose pids mean the same as ours. */
bool gatherer_is_local(pid_t pid);
/* The program that it says it serves, or -1 if it has yet to say. */
pid_t gatherer_find_program(pid_t pid);
