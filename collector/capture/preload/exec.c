/* Ending, and becoming another program. Samples are handed over first, and the new program inherits
 * the signal as the host believes it to be. */
#include "collector/base/clock.h"
#include "collector/capture/preload/signals.h"

#include <stdarg.h>

static void depart(enum departure departure)
{
    QUIETLY;
    struct shield shield;
    if (!library_enter(&shield, SHORT_LOCK_WAIT_NS))
        return;
    library.agent->depart(this_thread.slot, departure);
    if (departure == DEPART_EXIT)
        library.running = false;
    library_leave(&shield);
}

__attribute__((destructor)) static void on_unload(void)
{
    depart(DEPART_EXIT);
}

EXPORT void _exit(int status)
{
    depart(DEPART_EXIT);
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

struct inheritance {
    bool blocked;
    bool ignored;
    struct sigaction ours;
};

static void take_back(const struct inheritance *inheritance)
{
    const int saved_errno = errno;
    if (inheritance->ignored)
        REAL(sigaction)(sampling_signal, &inheritance->ours, NULL);
    if (inheritance->blocked)
        masks_adopt();
    errno = saved_errno;
}

static struct inheritance before_exec(void)
{
    struct inheritance inheritance = {0};
    if (this_thread.confined)
        return inheritance;
    depart(DEPART_EXEC);
    inheritance.blocked = masks_make_real();
    inheritance.ignored =
        signals_host_ignores() &&
        REAL(sigaction)(sampling_signal, &(struct sigaction){.sa_handler = SIG_IGN},
                        &inheritance.ours) == 0;
    return inheritance;
}

#define AROUND_EXEC                                                                                \
    CLEANUP(take_back) __attribute__((unused)) const struct inheritance inheritance_ = before_exec()

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    AROUND_EXEC;
    return REAL(execve)(path, arguments, environment);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    AROUND_EXEC;
    return REAL(execvpe)(file, arguments, environment);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    AROUND_EXEC;
    return REAL(fexecve)(fd, arguments, environment);
}

EXPORT int execveat(int directory, const char *path, char *const arguments[],
                    char *const environment[], int flags)
{
    AROUND_EXEC;
    return REAL(execveat)(directory, path, arguments, environment, flags);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    return execvpe(file, arguments, environ);
}

static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list rest,
                     bool has_environment)
{
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *next = first; next; next = va_arg(counted, const char *))
        count++;
    char *const *const environment = has_environment ? va_arg(counted, char *const *) : environ;
    va_end(counted);

    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec(path, arguments, environment);
}

#define EXEC_LIST(name, exec, has_environment)                                                     \
    EXPORT int name(const char *path, const char *first, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        const int result = exec_list(exec, path, first, rest, has_environment);                    \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

EXEC_LIST(execl, execve, false)
EXEC_LIST(execle, execve, true)
EXEC_LIST(execlp, execvpe, false)

#define SPAWN(name)                                                                                \
    EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,       \
                    const posix_spawnattr_t *attributes, char *const arguments[],                  \
                    char *const environment[])                                                     \
    {                                                                                              \
        CLEANUP(take_back)                                                                         \
        __attribute__((unused)) const struct inheritance inheritance = {                           \
            .blocked = !this_thread.confined && masks_make_real()};                                \
        return REAL(name)(pid, path, actions, attributes, arguments, environment);                 \
    }

SPAWN(posix_spawn)
SPAWN(posix_spawnp)
