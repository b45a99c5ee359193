/* Two commands with which a forked child obeys for a while. */
#pragma once

#include "tests/programs/commands.h"

#include <sys/wait.h>

/* The child takes the commands until it is told to leave. */
static inline COMMAND_RESULT hand_to_child(NO_ARGUMENT)
{
    const pid_t child = fork();
    int status = 0;
    CHECK(child == 0 || (waitpid(child, &status, 0) == child && status == 0), "the child failed");
    return child;
}

static inline COMMAND_RESULT leave(NO_ARGUMENT)
{
    exit(0);
}
