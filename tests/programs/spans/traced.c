/* Works and waits in the spans of traces, on command. It tells of them by pprofd_span_set, or by
 * the context_attach that it was linked with, or by that of the library in its argument. */
#include "tests/programs/commands.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>

struct record {
    uint8_t trace_id[16];
    uint8_t span_id[8];
    uint8_t valid;
};

__attribute__((weak)) void context_attach(const void *record);
static void (*attach)(const void *record);
static int (*span_set)(const uint8_t *trace_id, const uint8_t *span_id);

/* A record need only be aligned to two bytes. */
static _Thread_local struct {
    _Alignas(8) uint16_t skew;
    volatile struct record record;
} own;

/* Every byte of the trace's id is `trace`. The span's id is its number. 0 is none. */
static void enter(uint8_t trace, uint64_t span)
{
    struct record record = {.valid = 0};
    memset(record.trace_id, trace, sizeof record.trace_id);
    span = __builtin_bswap64(span);
    memcpy(record.span_id, &span, sizeof span);
    if (!attach) {
        CHECK(span_set(record.trace_id, record.span_id) == 0, "pprofd_span_set failed");
        return;
    }
    attach(NULL);
    own.record = record;
    own.record.valid = 1;
    attach((const void *)&own.record);
}

NOINLINE static double in_first(double seconds)
{
    return burn(3 * seconds);
}

NOINLINE static double in_second(double seconds)
{
    return burn(2 * seconds);
}

NOINLINE static double in_none(double seconds)
{
    return burn(seconds);
}

static void *interleave_thread(void *milliseconds)
{
    double first = 0, second = 0, none = 0;
    for (unsigned seed = 1; first + second + none < (double)(long)milliseconds / 1000;) {
        /* Uneven rounds cannot fall into step with the timer. */
        const double unit_seconds = (double)((long)milliseconds * (10 + rand_r(&seed) % 20)) / 1e6;
        enter(0xaa, 1);
        first += in_first(unit_seconds);
        enter(0xbb, 2);
        second += in_second(unit_seconds);
        enter(0, 0);
        none += in_none(unit_seconds);
    }
    dprintf(STDOUT_FILENO, "in_first %f\nin_second %f\nin_none %f\n", first, second, none);
    return NULL;
}

static long interleave(long milliseconds)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, interleave_thread, (void *)milliseconds) == 0, "thread");
    return pthread_join(thread, NULL);
}

NOINLINE static long churn(long spans)
{
    for (long i = 1; i <= spans; i++) {
        enter(0xcc, (uint64_t)i);
        for (volatile int j = 0; j < 200; j++)
            continue;
    }
    enter(0, 0);
    return 0;
}

/* It stays there while it waits for the next command. */
static long stay(long trace)
{
    enter((uint8_t)trace, 7);
    return 0;
}

NOINLINE static long in_child(long milliseconds)
{
    const pid_t child = fork();
    if (child == 0) {
        burn((double)milliseconds / 1000);
        exit(0);
    }
    return waitpid(child, NULL, 0) < 0;
}

/* A record that is being changed, one with half its ids, and pointers to nothing. */
NOINLINE static long mislead(long milliseconds)
{
    const size_t page = (size_t)getpagesize();
    char *const pages =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 1, page);
    mprotect(pages + page, page, PROT_NONE);
    const struct record changing = {{1}, {1}, 2}, half = {{1}, {0}, 1};
    const void *const records[] = {&changing,    &half,     pages + page - 8,
                                   pages + page, (void *)1, (void *)-8L};
    for (int i = 0; i < COUNT(records); i++) {
        attach(records[i]);
        burn((double)milliseconds / 1000 / COUNT(records));
    }
    attach(NULL);
    return 0;
}

static long set_half(NO_ARGUMENT)
{
    return span_set((const uint8_t[16]){1}, NULL);
}

int main(int count, char **arguments)
{
    static const struct command commands[] = {
        {"interleave", interleave}, {"churn", churn},     {"stay", stay},
        {"child", in_child},        {"mislead", mislead}, {"half", set_half}};
    attach = context_attach;
    if (count > 1)
        *(void **)&attach = dlsym(dlopen(arguments[1], RTLD_NOW), "context_attach");
    *(void **)&span_set = dlsym(RTLD_DEFAULT, "pprofd_span_set");
    CHECK(attach || (count == 1 && span_set), "no way to tell of spans");
    const volatile int status = obey(commands, COUNT(commands));
    return status;
}
