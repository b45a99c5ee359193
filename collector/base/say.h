/* Messages to the user from inside a host, which may have closed its standard error and given the
 * number to a file of its own. */
#pragma once

/* Notes which file standard error is. Until then, nothing is said. */
void say_remember_stderr(void);
/* Writes "pprofd: TEXT" as one line, if `fd` is still that file and has room. It raises no signal,
 * and keeps errno. */
void say(int fd, const char *text);
