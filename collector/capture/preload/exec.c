/* Ending, and becoming another program. Samples are handed over first, and the new program inherits
 * the signal as the host believes it to be. */
#include "collector/base/clock.h"
#include "collector/base/libc.h"
#include "collector/capture/errands.h"
#include "collector/capture/preload/children.h"
#include "collector/capture/preload/signals.h"
#include "collector/capture/thread_life.h"
#include "collector/capture/timers.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

static void depart(enum departure departure)
{
    QUIETLY;
    struct shield shield;
    if (!library_enter(&shield, SHORT_LOCK_WAIT_NS))
        return;
    thread_settle(this_thread.slot, departure == DEPART_EXEC);
    library.agent->depart(departure);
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
    bool departed;
    bool gave_up_timer;
    bool blocked;
    bool ignored;
    struct sigaction ours;
};

static void take_timer_back(struct thread *thread)
{
    thread->executing = false;
    errand_run(thread->registry,
               (union errand){{ERRAND_START_TIMER, .may_signal = true, .slot = thread->number}});
}

static void take_back(const struct inheritance *inheritance)
{
    const int saved_errno = errno;
    if (inheritance->ignored)
        signals_change_directly(sampling_signal, &inheritance->ours, NULL);
    if (inheritance->blocked)
        masks_adopt();
    if (inheritance->gave_up_timer)
        take_timer_back(this_thread.slot);
    if (inheritance->departed && profiled())
        library.agent->exec_failed();
    errno = saved_errno;
}

static struct inheritance before_exec(void)
{
    struct inheritance inheritance = {0};
    if (is_confined())
        return inheritance;
    depart(DEPART_EXEC);
    inheritance.departed = true;
    inheritance.gave_up_timer =
        this_thread.slot && profiled() && timer_before_exec(this_thread.slot);
    inheritance.blocked = masks_make_real();
    if (profiled() && overflow_has_had_event())
        sigwait_discard_ours();
    inheritance.ignored =
        signals_host_ignores() &&
        signals_change_directly(sampling_signal, &(struct sigaction){.sa_handler = SIG_IGN},
                                &inheritance.ours) == 0;
    return inheritance;
}

#define AROUND_EXEC                                                                                \
    CLEANUP(take_back) __attribute__((unused)) const struct inheritance inheritance_ = before_exec()

struct exec_call {
    enum { EXECVE, EXECVPE, FEXECVE, EXECVEAT } function;
    struct child child;
    char *const *arguments;
    int flags;
};

static int call_exec(const void *context, char *const environment[])
{
    const struct exec_call *const call = context;
    const struct child *const child = &call->child;
    AROUND_EXEC;
    switch (call->function) {
    case EXECVE:
        return REAL(execve)(child->path, call->arguments, environment);
    case EXECVPE:
        return REAL(execvpe)(child->path, call->arguments, environment);
    case FEXECVE:
        return REAL(fexecve)(child->directory, call->arguments, environment);
    default:
#ifdef __GLIBC__
        return REAL(execveat)(child->directory, child->path, call->arguments, environment,
                              call->flags);
#else
        return (int)REAL(syscall)(SYS_execveat, child->directory, child->path, call->arguments,
                                  environment, call->flags);
#endif
    }
}

static int exec(const struct exec_call *call, char *const environment[])
{
    return children_start(&call->child, environment, call_exec, call);
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return exec(&(struct exec_call){EXECVE, {AT_FDCWD, path, false, true, NULL}, arguments, 0},
                environment);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return exec(&(struct exec_call){EXECVPE, {AT_FDCWD, file, true, true, NULL}, arguments, 0},
                environment);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return exec(&(struct exec_call){FEXECVE, {fd, "", false, true, NULL}, arguments, 0},
                environment);
}

GLIBC_EXPORT int execveat(int directory, const char *path, char *const arguments[],
                          char *const environment[], int flags)
{
    return exec(
        &(struct exec_call){EXECVEAT, {directory, path, false, true, NULL}, arguments, flags},
        environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    return execvpe(file, arguments, environ);
}

static int exec_list(__typeof__(execve) *exec_array, const char *path, const char *first,
                     va_list rest, bool has_environment)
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
    return exec_array(path, arguments, environment);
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

/* A child of these shares our memory and handlers until it execs, so only the mask is passed on. */
#define AROUND_SPAWN                                                                               \
    CLEANUP(take_back)                                                                             \
    __attribute__((unused))                                                                        \
    const struct inheritance inheritance_ = {.blocked = !is_confined() && masks_make_real()}

struct spawn_call {
    __typeof__(&posix_spawn) real;
    pid_t *result;
    const char *path;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    char *const *arguments;
};

static int call_spawn(const void *context, char *const environment[])
{
    const struct spawn_call *const call = context;
    AROUND_SPAWN;
    return call->real(call->result, call->path, call->actions, call->attributes, call->arguments,
                      environment);
}

#define SPAWN(name, searches)                                                                      \
    EXPORT int name(pid_t *result, const char *path, const posix_spawn_file_actions_t *actions,    \
                    const posix_spawnattr_t *attributes, char *const arguments[],                  \
                    char *const environment[])                                                     \
    {                                                                                              \
        const struct spawn_call call = {REAL(name), result, path, actions, attributes, arguments}; \
        return children_start(&(struct child){AT_FDCWD, path, searches, false, actions},           \
                              environment, call_spawn, &call);                                     \
    }

// clang-format off
SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)
#if __GLIBC_PREREQ(2, 39)
SPAWN(pidfd_spawn, false)
SPAWN(pidfd_spawnp, true)
#endif
// clang-format on

EXPORT int system(const char *command)
{
    children_prepare_shell();
    AROUND_SPAWN;
    return REAL(system)(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    children_prepare_shell();
    AROUND_SPAWN;
    return REAL(popen)(command, mode);
}

EXPORT int wordexp(const char *words, wordexp_t *result, int flags)
{
    if (!(flags & WRDE_NOCMD))
        children_prepare_shell();
    return REAL(wordexp)(words, result, flags);
}
