/* A library whose constructor has another thread make the process's first calls of many wrapped
 * functions, and waits for it. None may need the dynamic linker's lock, or disturb dlerror.
 *
 * With -DLOADER it only loads the library that PLUGIN names, in its own constructor. */
#include "tests/hosts/host.h"

#include <dlfcn.h>

#ifdef LOADER

__attribute__((constructor)) static void load(void)
{
    CHECK(dlopen(getenv("PLUGIN"), RTLD_NOW), "%s", dlerror());
}

#else

#include <semaphore.h>
#include <spawn.h>
#include <sys/wait.h>
#include <threads.h>

void *_Znwm(size_t size) __attribute__((weak));
void _ZdlPv(void *block) __attribute__((weak));
void *mallocx(size_t size, int flags) __attribute__((weak));

static int do_nothing(void *unused)
{
    return unused != NULL;
}

static void *call_wrapped(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    sigset_t none;
    sigemptyset(&none);
    sigtimedwait(&none, NULL, &(struct timespec){0});
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, NULL, &timer);
    mincore(NULL, 0, &(unsigned char){0});
    signal(SIGUSR1, SIG_IGN);
    thrd_t thread;
    CHECK(thrd_create(&thread, do_nothing, NULL) == thrd_success, "thrd_create");
    thrd_join(thread, NULL);
    pid_t child;
    CHECK(!posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, NULL), "spawn");
    waitpid(child, NULL, 0);
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_rwlock_wrlock(&lock);
    pthread_rwlock_unlock(&lock);
    if (_Znwm)
        _ZdlPv(_Znwm(1));
    if (mallocx)
        free(mallocx(1, 0));
    return unused;
}

__attribute__((constructor)) static void start_and_wait(void)
{
    CHECK(!dlerror(), "an error was waiting");
    CHECK(!dlopen("absent.so", RTLD_NOW), "absent.so is there");
    join(spawn(call_wrapped, NULL));
    call_wrapped(NULL);
    const char *const error = dlerror();
    CHECK(error && strstr(error, "absent.so"), "dlerror gives %s", error ? error : "nothing");
    ok();
}

#endif
