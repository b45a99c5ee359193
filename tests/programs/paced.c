/* Loops that keep step with the kernel's tick, or share it. Each command takes milliseconds of the
 * thread's CPU time, and returns the thousandths of it that its first part took. */
#include "tests/programs/commands.h"

#include <sys/time.h>

enum { CYCLE_NS = 1000000, FAULTED_BYTES = 4 << 20, PAGE_BYTES = 4096 };

static volatile long first_turns, second_turns;

static long clock_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

NOINLINE static void first_part(void)
{
    spin(5);
    first_turns++;
}

NOINLINE static void second_part(void)
{
    spin(5);
    second_turns++;
}

/* Both parts do the same work, so their turns give their shares, however busy the machine is. */
static long first_permille(void)
{
    const long turns = first_turns + second_turns;
    const long permille = turns > 0 ? 1000 * first_turns / turns : 0;
    first_turns = second_turns = 0;
    return permille;
}

static long spinning(long milliseconds)
{
    for (struct cpu_time time = cpu_time_begin((double)milliseconds / 1000);
         cpu_time_is_left(&time);)
        (clock_ns() % CYCLE_NS < CYCLE_NS / 2 ? first_part : second_part)();
    return first_permille();
}

/* The tick falls as each cycle begins, unless the kernel skews it, so this sleeps through all. */
static long sleep_and_work(long milliseconds, long until_ns, long first_count)
{
    for (struct cpu_time time = cpu_time_begin((double)milliseconds / 1000);
         cpu_time_is_left(&time);) {
        const long next_ns = (clock_ns() / CYCLE_NS + 1) * CYCLE_NS + CYCLE_NS / 10;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){next_ns / 1000000000, next_ns % 1000000000}, NULL);
        for (long turn = 0; clock_ns() % CYCLE_NS < until_ns; turn++)
            (turn < first_count ? first_part : second_part)();
    }
    return first_permille();
}

static long sleeping(long milliseconds)
{
    return sleep_and_work(milliseconds, CYCLE_NS * 8 / 10, 30);
}

NOINLINE static void on_tick(int number)
{
    (void)number;
}

NOINLINE static void on_tick_at_length(int number)
{
    (void)number;
    for (int i = 0; i < 200; i++)
        first_part();
}

/* Its own timer fires on the same ticks as the profiler's. */
static long with_handler(void (*handler)(int), long milliseconds)
{
    const struct timeval period = {.tv_usec = handler == on_tick ? 1000 : 4000};
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = handler}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){period, period}, NULL);
    for (struct cpu_time time = cpu_time_begin((double)milliseconds / 1000);
         cpu_time_is_left(&time);)
        second_part();
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    return first_permille();
}

NOINLINE static long ticking(long milliseconds)
{
    const long permille = with_handler(on_tick, milliseconds);
    __asm__ volatile("");
    return permille;
}

static long handling(long milliseconds)
{
    return with_handler(on_tick_at_length, milliseconds);
}

NOINLINE static void fault_pages(void)
{
    volatile char *const pages =
        mmap(NULL, FAULTED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, FAULTED_BYTES, MADV_NOHUGEPAGE);
    for (int i = 0; i < FAULTED_BYTES; i += PAGE_BYTES)
        pages[i] = 1;
    munmap((void *)pages, FAULTED_BYTES);
}

static long faulting(long milliseconds)
{
    for (struct cpu_time time = cpu_time_begin((double)milliseconds / 1000);
         cpu_time_is_left(&time);)
        fault_pages();
    return 0;
}

/* Page faults and user time by turns. Returns the faults' share. */
static long mixing(long milliseconds)
{
    const double began = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    double faults = 0, before = began;
    for (unsigned seed = 1; before - began < (double)milliseconds / 1000;) {
        for (int i = 3 + rand_r(&seed) % 3; i > 0; i--)
            fault_pages();
        const double took = seconds_on(CLOCK_THREAD_CPUTIME_ID) - before;
        faults += took;
        for (struct cpu_time time = cpu_time_begin(took); cpu_time_is_left(&time);)
            second_part();
        before = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    }
    return (long)(1000 * faults / (before - began));
}

/* It wakes as often as it can, in step with nothing. */
static long napping(long milliseconds)
{
    unsigned seed = 1;
    for (struct cpu_time time = cpu_time_begin((double)milliseconds / 1000);
         cpu_time_is_left(&time);) {
        spin(20);
        usleep(1 + rand_r(&seed) % 50);
    }
    return 0;
}

/* Like `sleeping`, but too briefly for an event to be cheap. */
static long blinking(long milliseconds)
{
    return sleep_and_work(milliseconds, CYCLE_NS * 3 / 10, 10);
}

static long handle(long number)
{
    return sigaction((int)number, &(struct sigaction){.sa_handler = on_tick}, NULL);
}

int main(void)
{
    static const struct command commands[] = {
        {"spinning", spinning}, {"sleeping", sleeping}, {"ticking", ticking},
        {"handling", handling}, {"faulting", faulting}, {"mixing", mixing},
        {"napping", napping},   {"blinking", blinking}, {"handle", handle},
    };
    return obey(commands, COUNT(commands));
}
