/* Allocates known numbers of blocks on command, in every way that C has. */
#include "tests/programs/hand_over.h"

#include <dlfcn.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { SMALL = 96, LARGE = 300 << 10, FORM = 1024, HELD_MAX = 1 << 21, THREADS = 4 };

/* Found as programs find them: whatever is defined will be used. */
#define WEAK __attribute__((weak))
WEAK void *mallocx(size_t size, int flags);
WEAK void *rallocx(void *block, size_t size, int flags);
WEAK void dallocx(void *block, int flags);
WEAK void sdallocx(void *block, size_t size, int flags);
WEAK void *tc_malloc(size_t size);
WEAK size_t nallocx(size_t size, int flags);
WEAK void *tc_valloc(size_t size);
WEAK size_t tc_malloc_size(void *block);
WEAK void tc_free(void *block);
WEAK void tc_cfree(void *block);
WEAK void free_sized(void *block, size_t size);

static void *held[HELD_MAX];
static long held_count;

static void hold(void *block)
{
    CHECK(block && held_count < HELD_MAX, "cannot hold a block");
    held[held_count++] = block;
}

NOINLINE static void discard(void *block)
{
    free(block);
}

#define BLOCKS(name, size, fate)                                                                   \
    NOINLINE static long name(long count)                                                          \
    {                                                                                              \
        for (long i = 0; i < count; i++)                                                           \
            fate(malloc(size));                                                                    \
        return count * (size);                                                                     \
    }
BLOCKS(keep_small, SMALL, hold)
BLOCKS(keep_large, LARGE, hold)
BLOCKS(churn_small, SMALL, discard)
BLOCKS(churn_large, LARGE, discard)

static void *release_all(void *unused)
{
    while (held_count > 0)
        free(held[--held_count]);
    return unused;
}

static long release(NO_ARGUMENT)
{
    return (long)join(spawn(release_all, NULL));
}

static void *by_posix_memalign(void)
{
    void *block = NULL;
    CHECK(posix_memalign(&block, 256, FORM) == 0, "posix_memalign");
    return block;
}

/* A line each, so that each is a stack of its own. */
NOINLINE static long forms(NO_ARGUMENT)
{
    static char text[FORM];
    memset(text, 'x', FORM - 1);
    const long before = held_count;
    hold(malloc(FORM));
    hold(calloc(4, FORM / 4));
    hold(realloc(held[HELD_MAX - 1], FORM));
    hold(realloc(malloc(8), FORM));
    hold(reallocarray(malloc(FORM * 100), 4, FORM / 4));
    hold(aligned_alloc(64, FORM));
    hold(memalign(128, FORM));
    hold(by_posix_memalign());
    hold(valloc(FORM));
    hold(strdup(text));
    hold(mallocx(FORM, 0));
    hold(rallocx(mallocx(8, 0), FORM, 9));
    CHECK((uintptr_t)held[held_count - 1] % 512 == 0, "rallocx ignored the alignment");
    hold(tc_malloc(FORM));
    void *measured = mallocx(FORM, 0);
    CHECK(nallocx(FORM, 0) <= malloc_usable_size(measured), "nallocx promises more");
    dallocx(measured, 0);
    sdallocx(mallocx(FORM, 0), FORM, 0);
    tc_free(tc_malloc(FORM));
    measured = tc_valloc(FORM);
    CHECK(tc_malloc_size(measured) >= FORM, "tc_malloc_size is too small");
    tc_cfree(measured);
    free_sized(malloc(FORM), FORM);
#ifdef __GLIBC__
    CHECK(!realloc(malloc(FORM), 0), "realloc kept an empty block");
#endif
    return held_count - before;
}

NOINLINE static long fail_to_grow(NO_ARGUMENT)
{
    const volatile size_t huge = SIZE_MAX / 2;
    hold(malloc(FORM));
    void *result = NULL;
    errno = 0;
    CHECK(!realloc(held[held_count - 1], huge), "realloc has no limit");
    CHECK(!(held[held_count] = malloc(huge)) && errno == ENOMEM, "malloc: %m");
    CHECK(!(held[held_count] = calloc(huge, 4)), "calloc overflowed");
    CHECK(posix_memalign(&result, 3, FORM) == EINVAL, "posix_memalign took any alignment");
    errno = EDOM;
    discard(malloc(FORM));
    CHECK(errno == EDOM, "errno was changed");
    return FORM;
}

static long usable_size(long size)
{
    hold(malloc((size_t)size));
    return (long)malloc_usable_size(held[held_count - 1]);
}

/* Threads free one another's blocks. */
static void *_Atomic traded[64];

NOINLINE static void *trade(void *count)
{
    for (long i = 0; i < (long)count; i++)
        free(atomic_exchange(&traded[i % COUNT(traded)], realloc(malloc(SMALL), FORM)));
    return NULL;
}

static long storm(long count)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = spawn(trade, (void *)count);
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    for (int i = 0; i < COUNT(traded); i++)
        free(atomic_exchange(&traded[i], NULL));
    return THREADS * count * (SMALL + FORM);
}

static sem_t finished;

NOINLINE static void on_timer(union sigval count)
{
    keep_small(count.sival_int);
    sem_post(&finished);
}

/* The C library starts this thread itself. */
static long from_timer_thread(long count)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = on_timer,
                             .sigev_value.sival_int = (int)count};
    timer_t timer;
    sem_init(&finished, 0, 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0, "timer_create: %m");
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    sem_wait(&finished);
    return count * SMALL;
}

static bool survived;

/* The allocator has the block at hand, so only the profiler could make a system call. */
NOINLINE static void *confined_work(void *count)
{
    discard(malloc(SMALL));
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0, "seccomp: %m");
    churn_small((long)count);
    survived = true;
    syscall(SYS_exit, 0);
    return NULL;
}

static long confined(long count)
{
    join(spawn(confined_work, (void *)count));
    return survived ? count * SMALL : -1;
}

static void *plugin;

static long from_plugin(long size)
{
    plugin = dlopen(getenv("PLUGIN"), RTLD_NOW);
    CHECK(plugin, "%s", dlerror());
    hold(((void *(*)(size_t))dlsym(plugin, "plugin_allocate"))((size_t)size));
    return size;
}

static long unload(NO_ARGUMENT)
{
    return dlclose(plugin);
}

/* Each child keeps one block, and stays. */
static long fork_alike(long count)
{
    sem_t *const allocated =
        mmap(NULL, sizeof *allocated, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(allocated, 1, 0);
    for (long i = 0; i < count; i++) {
        if (fork() == 0) {
            keep_large(1);
            sem_post(allocated);
            for (;;)
                pause();
        }
        sem_wait(allocated);
    }
    return count;
}

/* Every path through these two is a stack of its own. */
NOINLINE static void branch(long path);

NOINLINE static void detour(long path)
{
    branch(path);
    __asm__ volatile("");
}

NOINLINE static void branch(long path)
{
    if (path <= 1)
        hold(malloc(SMALL));
    else
        (path % 2 ? detour : branch)(path / 2);
    __asm__ volatile("");
}

static long many_stacks(long count)
{
    for (long path = 0; path < count; path++)
        branch(path);
    return count;
}

static long keep_and_daemonize(long count)
{
    const long bytes = keep_small(count);
    CHECK(daemon(1, 1) == 0, "daemon: %m");
    return bytes;
}

/* The child stays, and this process becomes `sleep`, or fails to. */
static long fork_and_execute(long succeeds)
{
    const pid_t child = fork();
    if (child == 0)
        for (;;)
            pause();
    report_done(child);
    read_line((char[8]){0}, 8);
    return execl(succeeds ? "/bin/sleep" : "/", "sleep", "600", NULL);
}

int main(void)
{
    const struct command commands[] = {
        {"keep_small", keep_small},
        {"keep_large", keep_large},
        {"churn_small", churn_small},
        {"churn_large", churn_large},
        {"release", release},
        {"forms", forms},
        {"fail_to_grow", fail_to_grow},
        {"usable_size", usable_size},
        {"storm", storm},
        {"timer", from_timer_thread},
        {"confined", confined},
        {"plugin", from_plugin},
        {"unload", unload},
        {"fork_alike", fork_alike},
        {"fork_and_execute", fork_and_execute},
        {"many_stacks", many_stacks},
        {"fork", hand_to_child},
        {"leave", leave},
        {"daemonize", keep_and_daemonize},
    };
    return obey(commands, COUNT(commands));
}
