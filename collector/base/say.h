#pragma once

/* Writes "pprofd: TEXT" as one line, unless that would block or raise SIGPIPE. Keeps errno. */
void say(int fd, const char *text);
