/* The definitions that our wrappers hide. They are found when the library is loaded, since dlsym is
 * not safe in all the places that the wrappers are called from; or on first use, for a wrapper that
 * another library's constructor reaches before ours has run. */
#pragma once

#include <dlfcn.h>
#include <grp.h>
#include <pthread.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

// clang-format off
/* Those that may be called after vfork, in a signal handler, or from within an allocator. */
#define EARLY_FUNCTIONS(X) \
    X(_exit) X(chroot) X(execve) X(execveat) X(execvpe) X(fexecve) X(fork) X(mprotect) \
    X(prctl) X(pthread_sigmask) X(setegid) X(seteuid) X(setgid) X(setgroups) X(setns) \
    X(setregid) X(setresgid) X(setresuid) X(setreuid) X(setuid) X(sigaction) X(sigaltstack) \
    X(signal) X(syscall) X(sysv_signal) X(unshare)

#define LATE_FUNCTIONS(X) \
    X(daemon) X(dlclose) X(forkpty) X(initgroups) X(mincore) X(posix_spawn) X(posix_spawnp) \
    X(pthread_create) X(pthread_setname_np) X(setenv) X(sigtimedwait) X(thrd_create) \
    X(timer_create)
// clang-format on

#define REAL_ENUMERATOR(name) REAL_##name,
enum real_function { EARLY_FUNCTIONS(REAL_ENUMERATOR) LATE_FUNCTIONS(REAL_ENUMERATOR) REAL_COUNT };

extern void *_Atomic real_functions[REAL_COUNT];

void *real_find(enum real_function function);
void real_find_early(void);

static inline void *real_if_known(enum real_function function)
{
    return atomic_load_explicit(&real_functions[function], memory_order_relaxed);
}

static inline void *real_get(enum real_function function)
{
    void *const known = real_if_known(function);
    return known ? known : real_find(function);
}

#define REAL(name) ((__typeof__(&(name)))real_get(REAL_##name))
