/* Uses CPU time in known ways, on command. A command's milliseconds are each thread's own CPU time,
 * so a busy machine gives as many samples as an idle one. */
#include "tests/programs/commands.h"

#include <stdatomic.h>
#include <sys/syscall.h>

enum { VARIED_FRAMES = 560, STEPS = 4 };

static double thread_seconds;

static void run_for(long milliseconds, int threads, void *(*body)(void *))
{
    thread_seconds = (double)milliseconds / 1000;
    run_threads(threads, body);
}

static bool has_time_left(void)
{
    static _Thread_local struct cpu_time time;
    if (time.length == 0)
        time = cpu_time_begin(thread_seconds);
    return cpu_time_is_left(&time);
}

NOINLINE static void in_user_space(void)
{
    spin(1000);
}

NOINLINE static void in_the_kernel(int zero_fd)
{
    static _Thread_local char block[256 << 10];
    for (int i = 0; i < 100; i++)
        CHECK(read(zero_fd, block, sizeof block) > 0, "read: %m");
}

static void *crowd_thread(void *index)
{
    const int zero_fd = open("/dev/zero", O_RDONLY);
    while (has_time_left()) {
        if ((intptr_t)index % 2)
            in_the_kernel(zero_fd);
        else
            in_user_space();
    }
    close(zero_fd);
    return NULL;
}

/* Four threads for each core, half of them in system calls. */
static long crowd(long milliseconds)
{
    const long threads = 4 * sysconf(_SC_NPROCESSORS_ONLN);
    run_for(milliseconds, threads < 64 ? threads : 64, crowd_thread);
    return 0;
}

NOINLINE static double split_large(double seconds)
{
    return burn(6 * seconds);
}

NOINLINE static double split_medium(double seconds)
{
    return burn(3 * seconds);
}

NOINLINE static double split_small(double seconds)
{
    return burn(seconds);
}

static void *split_thread(void *arg)
{
    double large = 0, medium = 0, small = 0;
    for (unsigned seed = 1; has_time_left();) {
        /* Uneven rounds cannot fall into step with the timer. Each part reads the CPU clock, so
         * it must be long: see cpu_time.h. */
        const double unit_seconds = (3000 + rand_r(&seed) % 7000) / 1e6;
        large += split_large(unit_seconds);
        medium += split_medium(unit_seconds);
        small += split_small(unit_seconds);
    }
    dprintf(STDOUT_FILENO, "split_large %f\nsplit_medium %f\nsplit_small %f\n", large, medium,
            small);
    return arg;
}

static long split(long milliseconds)
{
    run_for(milliseconds, 1, split_thread);
    return 0;
}

NOINLINE static void *millisecond_thread(void *arg)
{
    burn(0.001);
    return arg;
}

static long short_threads(long count)
{
    for (long started = 0; started < count; started += 4)
        run_threads(4, millisecond_thread);
    return 0;
}

static void *empty_thread(void *arg)
{
    return arg;
}

static long empty_threads(long count)
{
    for (long started = 0; started < count; started += 10)
        run_threads(10, empty_thread);
    return 0;
}

/* Blocks every signal where no wrapper can see it. */
NOINLINE static void *blocking_thread(void *arg)
{
    const uint64_t all = ~(uint64_t)0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all);
    while (has_time_left())
        spin(1000);
    return arg;
}

static long blocked(long milliseconds)
{
    run_for(milliseconds, 1, blocking_thread);
    return 0;
}

static int (*const steps[STEPS])(int frames, unsigned *seed);

#define STEP(name)                                                                                 \
    NOINLINE static int name(int frames, unsigned *seed)                                           \
    {                                                                                              \
        if (frames == 0)                                                                           \
            spin(500);                                                                             \
        volatile int below = frames ? steps[rand_r(seed) % STEPS](frames - 1, seed) : 0;           \
        return below;                                                                              \
    }
STEP(step_north)
STEP(step_east)
STEP(step_south)
STEP(step_west)
static int (*const steps[STEPS])(int, unsigned *) = {step_north, step_east, step_south, step_west};

static void *varied_thread(void *arg)
{
    static atomic_uint seeds;
    for (unsigned seed = ++seeds * 2654435761U; has_time_left();)
        step_north(VARIED_FRAMES, &seed);
    return arg;
}

/* Deep stacks that never repeat. */
static long varied(long milliseconds)
{
    run_for(milliseconds, 2, varied_thread);
    return 0;
}

int main(void)
{
    static const struct command commands[] = {
        {"crowd", crowd},
        {"split", split},
        {"short_threads", short_threads},
        {"empty_threads", empty_threads},
        {"blocked", blocked},
        {"varied", varied},
    };
    return obey(commands, COUNT(commands));
}
