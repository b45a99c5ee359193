/* The definitions that our wrappers hide. dlsym takes the dynamic linker's lock and clears dlerror,
 * so all are found at once by library_prepare; or by the first wrapper to be called, if that is
 * sooner, when the process cannot yet have a second thread. */
#pragma once

#include "collector/capture/preload/abi.h"

#include <dlfcn.h>
#include <grp.h>
#include <pthread.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>
#include <wordexp.h>

// clang-format off
#if __GLIBC_PREREQ(2, 39)
#define GLIBC_FUNCTIONS(X) X(__sigaction) X(execveat) X(sysv_signal) X(pidfd_spawn) X(pidfd_spawnp)
#elif defined __GLIBC__
#define GLIBC_FUNCTIONS(X) X(__sigaction) X(execveat) X(sysv_signal)
#else
#define GLIBC_FUNCTIONS(X)
#define REAL___sigaction REAL_sigaction
#endif

#define REAL_FUNCTIONS(X) \
    X(_exit) X(chroot) X(daemon) X(dlclose) X(execve) X(dlopen) X(execvpe) X(fexecve) X(fork) \
    X(forkpty) X(initgroups) X(posix_spawn) X(posix_spawnp) X(prctl) X(ptrace) \
    X(pthread_create) X(pthread_setname_np) X(pthread_sigmask) X(setegid) X(seteuid) X(setgid) \
    X(setgroups) X(setns) X(setregid) X(setresgid) X(setresuid) X(setreuid) X(setuid) \
    X(sigaction) X(sigaltstack) X(siginterrupt) X(signal) X(sigtimedwait) X(syscall) \
    X(thrd_create) X(timer_create) X(umount2) X(unshare) \
    X(popen) X(system) X(wordexp) X(posix_spawn_file_actions_addchdir_np) \
    X(posix_spawn_file_actions_addfchdir_np) X(posix_spawn_file_actions_destroy) \
    X(_Fork) X(posix_spawn_file_actions_init) GLIBC_FUNCTIONS(X) WAIT_FUNCTIONS(X)
// clang-format on

#define REAL_ENUMERATOR(name) REAL_##name,
enum real_function { REAL_FUNCTIONS(REAL_ENUMERATOR) REAL_COUNT };

extern void *_Atomic real_functions[REAL_COUNT];

void real_find_all(void);

static inline void *real_if_known(enum real_function function)
{
    return atomic_load_explicit(&real_functions[function], memory_order_relaxed);
}

static inline void *real_get(enum real_function function)
{
    if (!real_if_known(function))
        real_find_all();
    return real_if_known(function);
}

#define REAL(name) ((__typeof__(&(name)))real_get(REAL_##name))
/* For our signal handlers, which are installed after all have been found. */
#define REAL_FOUND(name) ((__typeof__(&(name)))real_if_known(REAL_##name))
