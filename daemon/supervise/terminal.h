/* A program that a shell had started would lead the foreground process group already, so making a
 * group of its own, as `timeout` does, would change nothing. Under the supervisor that puts it in
 * the background, where using the terminal stops it. The supervisor then lends it the terminal. */
#pragma once

#include "collector/base/common.h"

/* Whether we lead a job on a terminal. Otherwise the rest does nothing. */
bool terminal_may_be_wanted(void);
/* Does so, and continues them, if the program or a child of it was stopped for that reason. */
void terminal_lend(pid_t program);
/* Returns whether the program had it. */
bool terminal_take_back(pid_t program);
