/* Measures, from inside the profiled program, how long one sample stops a thread.
 *
 * From 32 distinct frames deep it sends itself the profiler's own timer signal, in short bursts,
 * and in turn a signal whose handler is empty, which is the limit for any signal-based profiler.
 * It prints both medians, then waits for a line, so that the samples can be checked. */
#include "bench/measure.h"

enum { BURSTS = 301, BURST = 8, REST_US = 10000 };

static volatile int sink;

static double burst_ns(const siginfo_t *info)
{
    const pid_t pid = getpid(), tid = gettid();
    usleep(REST_US);
    const double start = clock_now_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < BURST; i++)
        syscall(SYS_rt_tgsigqueueinfo, pid, tid, info->si_signo, info);
    return (clock_now_ns(CLOCK_MONOTONIC) - start) / BURST;
}

static void empty_handler(int number)
{
    (void)number;
}

NOINLINE static void pause_work(void)
{
    static double sampled[BURSTS], empty[BURSTS];
    (void)signal(SIGUSR1, empty_handler);
    sleep(1);
    const siginfo_t sample = profiler_signal(),
                    nothing = {.si_signo = SIGUSR1, .si_code = SI_TIMER};
    for (int i = 0; i < BURSTS; i++) {
        sampled[i] = burst_ns(&sample);
        empty[i] = burst_ns(&nothing);
    }
    dprintf(STDOUT_FILENO, "%d samples, %.0f ns each, empty handler %.0f ns\n", BURSTS * BURST,
            median(sampled, BURSTS), median(empty, BURSTS));
}

#define FRAME(name, callee)                                                                        \
    NOINLINE static void name(void)                                                                \
    {                                                                                              \
        volatile char locals[96] = {1};                                                            \
        callee();                                                                                  \
        sink += locals[0];                                                                         \
    }

// clang-format off
#define FOUR(p, callee) FRAME(p##0, callee) FRAME(p##1, p##0) FRAME(p##2, p##1) FRAME(p##3, p##2)
FOUR(a, pause_work) FOUR(b, a3) FOUR(c, b3) FOUR(d, c3)
FOUR(e, d3) FOUR(f, e3) FOUR(g, f3) FOUR(h, g3)

int main(void)
// clang-format on
{
    h3();
    wait_for_a_line();
    return 0;
}
