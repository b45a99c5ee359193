/* Something to look at in the page. One thread works lightly, under names that hold markup. The
 * main thread has a spike for each line of its input. */
#define _GNU_SOURCE
#include "tests/programs/cpu_time.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { SPIKE_SECONDS = 3, ROUNDS = 1000000, BURST_MS = 20, REST_US = 200000 };

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void churn(void)
{
    for (unsigned long round = 0; round < ROUNDS; round++)
        sink += round;
}

/* Longer than the kernel's tick, between two of which a shorter burst could always fall. */
__attribute__((noinline)) void tick(void)
{
    for (struct cpu_time time = cpu_time_begin(BURST_MS / 1e3); cpu_time_is_left(&time);)
        churn();
}

/* Calls tick. In assembly, since no compiler would give a function this name. */
void markup(void);
__asm__(".pushsection .text\n"
        ".type \"<img src=x onerror=alert(1)>\", @function\n"
        "\"<img src=x onerror=alert(1)>\":\n"
        ".Lmarkup: .cfi_startproc\n"
        "push %rax; .cfi_adjust_cfa_offset 8\n"
        "call tick\n"
        "pop %rax; .cfi_adjust_cfa_offset -8\n"
        "ret; .cfi_endproc\n"
        ".size \"<img src=x onerror=alert(1)>\", . - .Lmarkup\n"
        "markup: jmp .Lmarkup\n"
        ".popsection");

static void *work_lightly(void *unused)
{
    pthread_setname_np(pthread_self(), "<b>ticks</b>");
    for (;;) {
        markup();
        usleep(REST_US);
    }
    return unused;
}

/* Prints the whole Unix seconds that it filled. */
__attribute__((noinline)) void spike(void)
{
    const time_t start = time(NULL);
    while (time(NULL) < start + SPIKE_SECONDS)
        churn();
    printf("spike from %ld to %ld\n", (long)start + 1, (long)start + SPIKE_SECONDS);
    fflush(stdout);
}

int main(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work_lightly, NULL) != 0)
        return 1;
    for (int letter; (letter = getchar()) != EOF;)
        if (letter == '\n')
            spike();
    return 0;
}
