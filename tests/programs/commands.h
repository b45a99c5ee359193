/* The loop of a program that a test steers. Each line on stdin is a command's name and perhaps a
 * number. When the command returns, the program prints "done PID RESULT". */
#pragma once

#include "tests/hosts/host.h"
#include "tests/programs/cpu_time.h"

#define NO_ARGUMENT long ignored __attribute__((unused))

/* A program whose results do not fit in 32 bits defines this first. */
#ifndef COMMAND_RESULT
#define COMMAND_RESULT long
#endif

struct command {
    const char *name;
    COMMAND_RESULT (*run)(long argument);
};

/* Reads no further than the line, so that the rest is there for a child or after an exec. */
static inline bool read_line(char *line, size_t size)
{
    size_t used = 0;
    while (used + 1 < size && read(STDIN_FILENO, &line[used], 1) == 1 && line[used] != '\n')
        used++;
    line[used] = '\0';
    return used > 0;
}

static inline void report_done(long long result)
{
    dprintf(STDOUT_FILENO, "done %d %lld\n", getpid(), result);
}

static inline int obey(const struct command *commands, int count)
{
    for (char line[128]; read_line(line, sizeof line);) {
        char *argument = line;
        const char *name = strsep(&argument, " ");
        int index = 0;
        while (strcmp(commands[index].name, name) != 0)
            CHECK(++index < count, "no command %s", name);
        report_done(commands[index].run(argument ? atol(argument) : 0));
    }
    return 0;
}

/* Uses this much of the calling thread's CPU time, and returns how much it really took. */
__attribute__((always_inline)) static inline double burn(double seconds)
{
    struct cpu_time time = cpu_time_begin(seconds);
    do
        spin(100);
    while (cpu_time_is_left(&time));
    return time.used;
}
