/* Calls by which a host changes what it may do: its user, its root, its namespaces, and its system
 * calls. The profiler's threads must neither make these fail nor be killed by them. */
#include "collector/base/explain.h"
#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/futex_waits.h"
#include "collector/capture/preload/io_uring.h"
#include "collector/capture/preload/reports.h"
#include "collector/capture/preload/seccomp.h"
#include "collector/capture/preload/signals.h"
#include "collector/capture/preload/threads.h"

#include <linux/sched.h> /* CLONE_NEWTIME, which glibc has only since 2.36 */
#include <linux/seccomp.h>
#include <stdarg.h>

enum { SYSCALL_ARGUMENTS = 6, PRCTL_ARGUMENTS = 4 };

/* Defined where libpprofd-locks.so is preloaded too. */
EXPORT __attribute__((weak)) void pprofd_private_lock_wrappers(void);

struct aside {
    bool taken;
    struct shield shield;
};

static struct aside step_aside_if(bool needed)
{
    struct aside aside = {0};
    if (!needed)
        return aside;
    QUIETLY;
    if (!library_enter(&aside.shield, LONG_LOCK_WAIT_NS))
        return aside;
    aside.taken = library.agent->step_aside();
    if (!aside.taken)
        library_leave(&aside.shield);
    return aside;
}

static void step_back(const struct aside *aside)
{
    if (!aside->taken)
        return;
    QUIETLY;
    const int error = library.agent->step_back();
    if (error < 0) {
        struct reason why;
        explain_errno(&why, error,
                      "no longer profiling process %d: its threads could not follow it into its "
                      "new namespace or credentials",
                      getpid());
        library_stopped(why.text);
    }
    library_leave(&aside->shield);
}

#define ASIDE_IF(condition)                                                                        \
    CLEANUP(step_back) __attribute__((unused)) const struct aside aside_ = step_aside_if(condition)

/* The C library makes every thread repeat these calls, and aborts if they do not all fare alike,
 * as they may not when capabilities, which are each thread's own, have drifted apart. */
static bool before_credentials(bool loses_files)
{
    if (!profiled_freely())
        return false;
    QUIETLY;
    if (loses_files)
        library.agent->open_files();
    return library.agent->capabilities_differ();
}

#define CREDENTIALS(name, loses_files, parameters, arguments)                                      \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        ASIDE_IF(before_credentials(loses_files));                                                 \
        return REAL(name) arguments;                                                               \
    }

// clang-format off
CREDENTIALS(setuid, true, (uid_t id), (id))
CREDENTIALS(seteuid, false, (uid_t id), (id))
CREDENTIALS(setreuid, true, (uid_t real, uid_t effective), (real, effective))
CREDENTIALS(setresuid, true, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))
CREDENTIALS(setgid, false, (gid_t id), (id))
CREDENTIALS(setegid, false, (gid_t id), (id))
CREDENTIALS(setregid, false, (gid_t real, gid_t effective), (real, effective))
CREDENTIALS(setresgid, false, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved))
CREDENTIALS(setgroups, false, (size_t count, const gid_t *groups), (count, groups))
CREDENTIALS(initgroups, false, (const char *user, gid_t group), (user, group))
// clang-format on

static void before_new_root(void)
{
    QUIETLY;
    if (profiled_freely())
        library.agent->before_chroot();
}

EXPORT int chroot(const char *path)
{
    before_new_root();
    return REAL(chroot)(path);
}

int pivot_root(const char *new_root, const char *old_root);
EXPORT int pivot_root(const char *new_root, const char *old_root)
{
    return (int)syscall(SYS_pivot_root, new_root, old_root);
}

/* The kernel refuses some of these to a process with threads. The profiler's threads also follow
 * the host into a mount namespace, unless a new pid namespace would forbid their return. */
static bool unshare_needs_one_thread(long flags)
{
    return library.thread_count <= 1 &&
           (flags & (CLONE_NEWUSER | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM) ||
            (flags & (CLONE_NEWNS | CLONE_NEWPID)) == CLONE_NEWNS);
}

static bool setns_needs_one_thread(long type)
{
    return library.thread_count <= 1 &&
           (type == 0 || type & (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWTIME));
}

EXPORT int unshare(int flags)
{
    ASIDE_IF(unshare_needs_one_thread(flags));
    return REAL(unshare)(flags);
}

EXPORT int setns(int fd, int type)
{
    ASIDE_IF(setns_needs_one_thread(type));
    return REAL(setns)(fd, type);
}

/* Capabilities are each thread's own, so the profiler's must start again to give them up too. */
static bool capset_concerns_all(void)
{
    return library.thread_count <= 1;
}

int capset(void *header, const void *data);
EXPORT int capset(void *header, const void *data)
{
    return (int)syscall(SYS_capset, header, data);
}

static long finish_raw(long result)
{
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

/* Allocators make these calls while they start, when dlsym would call back into them. */
static long call(long number, const long a[SYSCALL_ARGUMENTS])
{
    if (!real_if_known(REAL_syscall))
        return finish_raw(raw_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]));
    return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static struct seccomp_change before_prctl(const long a[SYSCALL_ARGUMENTS])
{
    if (a[0] == PR_SET_SECCOMP && a[1] == SECCOMP_MODE_STRICT)
        return seccomp_before_filter(NULL, false);
    if (a[0] == PR_SET_SECCOMP && a[1] == SECCOMP_MODE_FILTER && a[2] != 0)
        return seccomp_before_filter((const void *)a[2], false);
    return (struct seccomp_change){0};
}

static void after_prctl(const long a[SYSCALL_ARGUMENTS], long result,
                        const struct seccomp_change *change)
{
    if (result < 0)
        seccomp_after_refusal(change);
    else if (a[0] == PR_SET_NAME)
        threads_renamed(pthread_self(), (const char *)a[1]);
}

static long call_prctl(const long a[SYSCALL_ARGUMENTS])
{
    const struct seccomp_change change = before_prctl(a);
    const long result = call(SYS_prctl, a);
    after_prctl(a, result, &change);
    return result;
}

static long call_seccomp(const long a[SYSCALL_ARGUMENTS])
{
    /* Libraries probe for seccomp with arguments that cannot succeed. */
    if (!(a[0] == SECCOMP_SET_MODE_STRICT && a[1] == 0 && a[2] == 0) &&
        !(a[0] == SECCOMP_SET_MODE_FILTER && a[2] != 0))
        return call(SYS_seccomp, a);
    const struct seccomp_change change =
        seccomp_before_filter((const void *)a[2], a[1] & SECCOMP_FILTER_FLAG_TSYNC);
    const long result = call(SYS_seccomp, a);
    /* Unless it is a listener's descriptor, a positive result is a thread that could not follow. */
    if (result < 0 || (result > 0 && !(a[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER)))
        seccomp_after_refusal(&change);
    return result;
}

EXPORT int prctl(int option, ...)
{
    long a[SYSCALL_ARGUMENTS] = {option};
    va_list rest;
    va_start(rest, option);
    for (size_t i = 1; i <= PRCTL_ARGUMENTS; i++)
        a[i] = va_arg(rest, long);
    va_end(rest);
    const struct seccomp_change change = before_prctl(a);
    const int result = real_if_known(REAL_prctl) ? REAL(prctl)(option, a[1], a[2], a[3], a[4])
                                                 : (int)call(SYS_prctl, a);
    after_prctl(a, result, &change);
    return result;
}

__attribute__((noinline)) static long watched_syscall(long number, long a0, long a1, long a2,
                                                      long a3, long a4)
{
    const long a[SYSCALL_ARGUMENTS] = {a0, a1, a2, a3, a4};
    if (number == SYS_prctl)
        return call_prctl(a);
    if (number == SYS_seccomp)
        return call_seccomp(a);
    if (number == SYS_execve)
        return execve((const char *)a0, (char *const *)a1, (char *const *)a2);
    if (number == SYS_execveat)
        return execveat((int)a0, (const char *)a1, (char *const *)a2, (char *const *)a3, (int)a4);
    if (number == SYS_rt_sigaction && signal_held && (int)a0 == sampling_signal &&
        a3 == sizeof(uint64_t))
        return signals_change_raw((const void *)a1, (void *)a2);
    if (number == SYS_chroot || number == SYS_pivot_root)
        before_new_root();
    ASIDE_IF((number == SYS_unshare && unshare_needs_one_thread(a0)) ||
             (number == SYS_setns && setns_needs_one_thread(a1)) ||
             (number == SYS_capset && capset_concerns_all()));
    return call(number, a);
}

/* It is the leaf of the wait's stack. */
__attribute__((noinline)) static long futex_wait(long number, const long a[SYSCALL_ARGUMENTS],
                                                 int64_t since_ns)
{
    const long result = call(number, a);
    const int64_t now_ns = futex_had_to_wait(number, a, result) ? pprofd_private_wait_clock() : 0;
    if (now_ns > since_ns)
        pprofd_private_waited(PROFILE_BLOCK, now_ns - since_ns, now_ns, 0, 1);
    return result;
}

/* Like libc's, it reads the last argument from the caller's stack whether or not one was passed. */
__attribute__((no_sanitize("address"))) EXPORT long syscall(long number, ...)
{
    long a[SYSCALL_ARGUMENTS];
    va_list rest;
    va_start(rest, number);
    for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
        a[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_seccomp || number == SYS_prctl || number == SYS_unshare ||
        number == SYS_capset || number == SYS_rt_sigaction || number == SYS_setns ||
        number == SYS_execve || number == SYS_execveat || number == SYS_chroot ||
        number == SYS_pivot_root)
        return watched_syscall(number, a[0], a[1], a[2], a[3], a[4]);
    if (number == SYS_io_uring_enter)
        return finish_raw(io_uring_call(a));
    const int64_t since_ns =
        pprofd_private_lock_wrappers && is_futex_call(number) ? futex_wait_begin(number, a) : 0;
    return since_ns > 0 ? futex_wait(number, a, since_ns) : call(number, a);
}
