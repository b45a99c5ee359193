/* Does what makes the library wait for its gatherer, and gets stuck where a gatherer could. */
#include "tests/programs/commands.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/wait.h>

enum { BLOCK_BYTES = 1 << 16 }; /* too large for a thread's cache, so it takes the arena's lock */

static void *volatile block;

NOINLINE static long work(long milliseconds)
{
    burn((double)milliseconds / 1000);
    return 0;
}

NOINLINE static void *allocate(void *unused)
{
    block = malloc(BLOCK_BYTES);
    work(1);
    free(block);
    return unused;
}

static long threads(long count)
{
    for (long i = 0; i < count; i++)
        join(spawn(allocate, NULL));
    return 0;
}

static long libraries(long count)
{
    for (long i = 0; i < count; i++) {
        void *const library = dlopen("libz.so.1", RTLD_NOW);
        CHECK(library, "%s", dlerror());
        allocate(NULL);
        CHECK(dlclose(library) == 0, "%s", dlerror());
    }
    return 0;
}

/* Every other child executes a program. Returns how many ended well. */
static long children(long count)
{
    long succeeded = 0;
    for (long i = 0; i < count; i++) {
        int status;
        allocate(NULL);
        const pid_t child = fork();
        if (child == 0 && libraries(1) == 0 && i % 2 == 0)
            exit(0);
        if (child == 0)
            _exit(execlp("true", "true", NULL));
        succeeded += waitpid(child, &status, 0) == child && status == 0;
    }
    return succeeded;
}

/* The child takes the commands from here on. */
static long hand_over(NO_ARGUMENT)
{
    if (fork() != 0)
        _exit(wait(NULL) < 0);
    return 0;
}

static long execute(NO_ARGUMENT)
{
    report_done(0);
    return execl("/proc/self/exe", "lifecycle", NULL);
}

static long quit(long status)
{
    exit((int)status);
}

static pthread_barrier_t begun;

NOINLINE static void *allocate_for_ever(void *unused)
{
    pthread_barrier_wait(&begun);
    for (;; usleep(1000))
        allocate(unused);
}

/* malloc_stats writes its first line to standard error, a full pipe, with the arena's lock held. */
NOINLINE static long jam_allocator(NO_ARGUMENT)
{
    int ends[2];
    CHECK(mallopt(M_ARENA_MAX, 1) && pipe(ends) == 0, "%m");
    for (int room = fcntl(ends[1], F_SETPIPE_SZ, 1); room > 0; room--)
        CHECK(write(ends[1], "", 1) == 1, "%m");
    pthread_barrier_init(&begun, NULL, 2);
    spawn(allocate_for_ever, NULL);
    pthread_barrier_wait(&begun);
    dup2(ends[1], STDERR_FILENO);
    for (;;)
        malloc_stats();
}

NOINLINE static long keep(NO_ARGUMENT)
{
    block = malloc(BLOCK_BYTES);
    return BLOCK_BYTES;
}

NOINLINE static void *work_for_ever(void *unused)
{
    pthread_barrier_wait(&begun);
    for (;;)
        work(10);
    return unused;
}

static void add_worker(const char *name)
{
    pthread_barrier_init(&begun, NULL, 2);
    pthread_setname_np(spawn(work_for_ever, NULL), name);
    pthread_barrier_wait(&begun);
}

/* One thread is older than the stop, and one begins during it. The caller then sleeps. */
static long restart(NO_ARGUMENT)
{
    int (*const stop)(void) = dlsym(RTLD_DEFAULT, "pprofd_stop");
    int (*const start_again)(const void *) = dlsym(RTLD_DEFAULT, "pprofd_start");
    add_worker("before");
    CHECK(stop && start_again && stop() == 0, "cannot stop");
    add_worker("during");
    return start_again(NULL);
}

int main(void)
{
    static const struct command commands[] = {{"work", work},           {"threads", threads},
                                              {"libraries", libraries}, {"children", children},
                                              {"fork", hand_over},      {"exec", execute},
                                              {"quit", quit},           {"keep", keep},
                                              {"jam", jam_allocator},   {"restart", restart}};
    const volatile int status = obey(commands, COUNT(commands));
    return status;
}
