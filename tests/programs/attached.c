/* A program to attach to. It knows nothing of the profiler. */
#include "tests/programs/commands.h"

#include <dlfcn.h>
#include <sys/param.h>
#include <sys/prctl.h>

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_locked;

/* These take milliseconds, and return the microseconds that they used. */
NOINLINE static long work(long milliseconds)
{
    struct cpu_time time = cpu_time_begin((double)milliseconds / 1000);
    do
        spin(MIN(milliseconds * 250, 2000));
    while (cpu_time_is_left(&time));
    return (long)(time.used * 1e6);
}

/* Goes on until a tick has found it running, so that its timer has fired for all that is due. */
NOINLINE static long work_to_tick(long milliseconds)
{
    const clockid_t ticked = (clockid_t)(~0U << 3 | 4); /* this thread's time, as ticks count it */
    const long used = work(milliseconds);
    for (const double before = seconds_on(ticked); seconds_on(ticked) == before;)
        spin(100);
    return used;
}

NOINLINE static void *worker(void *milliseconds)
{
    prctl(PR_SET_NAME, "worker");
    const volatile long used = work((long)milliseconds);
    return (void *)used;
}

static long in_thread(long milliseconds)
{
    return (long)join(spawn(worker, (void *)milliseconds));
}

static long in_short_threads(long milliseconds)
{
    long used = 0;
    while (used < milliseconds * 1000)
        used += in_thread(1);
    return used;
}

NOINLINE static long in_kernel(long milliseconds)
{
    static char bytes[1 << 22];
    const int fd = open("/dev/zero", O_RDONLY);
    struct cpu_time time = cpu_time_begin((double)milliseconds / 1000);
    do
        CHECK(read(fd, bytes, sizeof bytes) > 0, "read: %m");
    while (cpu_time_is_left(&time));
    close(fd);
    return (long)(time.used * 1e6);
}

NOINLINE static long under_large_frame(long milliseconds)
{
    volatile char bytes[100 << 10];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = 0;
    return work(milliseconds) + bytes[0];
}

/* Its middle is not in memory, which is where the kernel's copy stops. */
NOINLINE static long under_unused_buffer(long milliseconds)
{
    _Alignas(4096) char bytes[32 << 10];
    CHECK(madvise(bytes, sizeof bytes, MADV_DONTNEED) == 0, "madvise: %m");
    const volatile long used = work(milliseconds);
    return used;
}

/* Samples fall on every instruction of its prologue and epilogue. */
NOINLINE static void brief(void)
{
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)) : "memory");
}

NOINLINE static long in_brief_calls(long millions)
{
    for (long i = 0; i < millions * 1000000; i++)
        brief();
    return __builtin_frame_address(0) != NULL;
}

NOINLINE static void *sleeper(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static long add_sleepers(long count)
{
    for (long i = 0; i < count; i++)
        spawn(sleeper, NULL);
    return count;
}

NOINLINE static void *lock_both(void *first)
{
    pthread_mutex_lock(&locks[(long)first]);
    pthread_barrier_wait(&both_locked);
    pthread_mutex_lock(&locks[!first]);
    return NULL;
}

static long deadlock(NO_ARGUMENT)
{
    pthread_barrier_init(&both_locked, NULL, 2);
    spawn(lock_both, (void *)0);
    spawn(lock_both, (void *)1);
    return 0;
}

#ifndef STATIC
static long in_library(long rounds)
{
    void *const library = dlopen("libz.so.1", RTLD_NOW);
    CHECK(library, "%s", dlerror());
    unsigned long (*const adler32)(unsigned long, const void *, unsigned) =
        dlsym(library, "adler32");
    static char bytes[1 << 20];
    for (long i = 0; i < rounds; i++)
        adler32(1, bytes, sizeof bytes);
    return 0;
}

NOINLINE static void called_back(void)
{
    const volatile long used = work(50);
    (void)used;
}

/* Puts a variant of unwind/library.c in the place of the last, and takes its letter for a name. */
static long in_variant(long letter)
{
    static void *library;
    char name[32];
    if (library)
        dlclose(library);
    snprintf(name, sizeof name, "%c", (char)letter);
    prctl(PR_SET_NAME, name);
    library = dlopen(getenv(name), RTLD_NOW);
    CHECK(library, "%s", dlerror());
    snprintf(name, sizeof name, "library_%c_enter", (char)letter);
    ((void (*)(void (*)(void)))dlsym(library, name))(called_back);
    return 0;
}
#endif

/* Runs a copy of this in anonymous memory, which a perf map names. */
NOINLINE __attribute__((section("copied"))) static void count_down(long count)
{
    while (count-- > 0)
        __asm__ volatile("");
}

static long in_generated_code(long millions)
{
    extern const char code_start[] __asm__("__start_copied"), code_end[] __asm__("__stop_copied");
    const size_t size = (size_t)(code_end - code_start);
    char *const code =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    CHECK(code != MAP_FAILED && fd >= 0, "%m");
    const uintptr_t thumb_bit = (uintptr_t)count_down - (uintptr_t)code_start;
    count_down(1);
    memcpy(code, code_start, size);
    __builtin___clear_cache(code, code + size);
    dprintf(fd, "%zx %zx generated loop\n", (size_t)code, size);
    ((void (*)(long))(code + thumb_bit))(millions * 1000000);
    return close(fd);
}

static long become_next(NO_ARGUMENT)
{
    report_done(0);
    const char *const next = getenv("NEXT");
    CHECK(next, "NEXT is not set");
    return execl(next, next, NULL);
}

static long quit(long status)
{
    _exit((int)status);
}

static long end_main_thread(long ignored);

static const struct command commands[] = {
    {"work", work},
    {"work_to_tick", work_to_tick},
    {"thread", in_thread},
    {"short", in_short_threads},
    {"kernel", in_kernel},
    {"large", under_large_frame},
    {"unused", under_unused_buffer},
    {"brief", in_brief_calls},
    {"sleepers", add_sleepers},
    {"deadlock", deadlock},
#ifndef STATIC
    {"library", in_library},
    {"variant", in_variant},
#endif
    {"generated", in_generated_code},
    {"exec", become_next},
    {"orphan", end_main_thread},
    {"quit", quit},
};

NOINLINE static void *heir(void *main_thread)
{
    join((pthread_t)main_thread);
    report_done(0);
    exit(obey(commands, COUNT(commands)));
}

static long end_main_thread(NO_ARGUMENT)
{
    spawn(heir, (void *)pthread_self());
    pthread_exit(NULL);
}

int main(void)
{
    /* Where Yama is on, only an ancestor could read our memory otherwise. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    const volatile int status = obey(commands, COUNT(commands));
    return status;
}
