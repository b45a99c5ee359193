/* Threads that come and go take their stacks with the library's own code, while the gatherer drains
 * the channel and teaches them rules. Nothing is lost, doubled or given to another thread. */
#include "collector/capture/agent_module.h"
#include "collector/capture/heap.h"
#include "collector/capture/labels.h"
#include "collector/capture/profiling.h"
#include "collector/capture/reports.h"
#include "collector/capture/thread_life.h"
#include "tests/unit/support/joined.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

enum {
    WRITERS = 4,
    WAVES = 8,
    REPORTS = 200, /* by each thread */
    KEPT_EVERY = 10,
    BLOCK_BYTES = 64,
    STACK_BYTES = 4 << 20,
};

struct writer {
    pthread_t handle;
    struct thread *thread;
    int number;
};

static struct registry registry;
static struct label_sets sets;
static _Atomic int running;
static _Atomic uintptr_t next_block = BLOCK_BYTES;
static int with_stacks;

static bool call(uint32_t calls, int64_t timeout_ns)
{
    (void)timeout_ns;
    registry.channel->calls |= calls;
    registry.channel->asked++;
    sched_yield();
    return true;
}

/* Each wait's length is its thread's number, as is its label. */
__attribute__((noinline)) static void report(const struct writer *writer, bool keeps_block)
{
    const struct reporter reporter = {.registry = &registry,
                                      .thread = writer->thread,
                                      .return_address = __builtin_return_address(0)};
    const uintptr_t block = atomic_fetch_add(&next_block, BLOCK_BYTES);
    reports_wait(&registry, &reporter, PROFILE_MUTEX, (struct weight){1, writer->number}, 0);
    heap_add(&reporter, block, BLOCK_BYTES, (struct weight){1, BLOCK_BYTES});
    if (!keeps_block)
        live_table_remove(&pprofd_private_heap.blocks, block);
}

static void *write_reports(void *context)
{
    const struct writer *const writer = context;
    char value[16];
    uint32_t set = 0;
    thread_begin(writer->thread, __builtin_frame_address(0));
    (void)snprintf(value, sizeof value, "%d", writer->number);
    label_sets_change(&sets, &set, "writer", value);
    labels_carry(writer->thread, &sets, set);
    for (int i = 0; i < REPORTS; i++)
        report(writer, i % KEPT_EVERY == 0);
    thread_end(writer->thread);
    running--;
    return NULL;
}

static void observe(const struct sample *sample)
{
    char label[32];
    if (sample->kind != PROFILE_MUTEX || sample->frames[0] == frame_marker(MARKER_LOST))
        return;
    (void)snprintf(label, sizeof label, "writer=%d\n", (int)sample->values[1]);
    assert_string_equal(sample->labels, label);
    with_stacks += frame_module(sample->frames[0]) >= FRAME_FIRST_MODULE;
}

static void run_wave(struct joined *joined, int first_number)
{
    struct writer writers[WRITERS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    running = WRITERS;
    for (int i = 0; i < WRITERS; i++) {
        writers[i].thread =
            thread_prepare(&registry, &(struct thread_start){.stack_size = STACK_BYTES});
        writers[i].number = first_number + i;
        assert_int_equal(
            pthread_create(&writers[i].handle, &attributes, write_reports, &writers[i]), 0);
    }
    for (int turn = 0; running > 0; turn++) {
        joined->sweep_wanted = true;
        joined_visit(joined, turn % 2);
        if (turn % 4 == 0)
            joined_flush(joined, 1U << PROFILE_HEAP | 1U << PROFILE_WALL);
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(writers[i].handle, NULL);
    pthread_attr_destroy(&attributes);
}

static void every_report_arrives_once(void **state)
{
    (void)state;
    enum { THREADS = WAVES * WRITERS };
    static const struct agent_module agent = {.call = call};
    /* One mapping for both sides, so that ThreadSanitizer sees them meet. */
    struct shared_channel *const shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct thread *self = NULL;
    registry.supervised = true;
    /* With its signal lost, it makes no timers. */
    assert_int_equal(profiling_prepare(&registry, &agent, SIGRTMIN, true, NULL), 0);
    profiling_begin(&registry, &shared->channel, 0, true, &self);
    heap_note_reported(&registry);
    struct joined *const joined = joined_open(getpid(), shared);
    joined->observe = observe;
    joined->gatherer.demand.hz[PROFILE_WALL] = JOINED_HZ;

    for (int wave = 0; wave < WAVES; wave++)
        run_wave(joined, 1 + wave * WRITERS);
    do
        joined_flush(joined, 1U << PROFILE_MUTEX);
    while (joined->remote->target.is_behind);
    joined->gatherer.sink.begin_peak = NULL;
    joined->totals[PROFILE_HEAP][2] = 0;
    joined_flush(joined, 1U << PROFILE_HEAP);

    assert_false(joined->remote->target.is_garbled);
    assert_int_equal(joined->totals[PROFILE_MUTEX][0], THREADS * REPORTS);
    assert_int_equal(joined->totals[PROFILE_MUTEX][1], THREADS * (THREADS + 1) / 2 * REPORTS);
    assert_int_equal(joined->totals[PROFILE_HEAP][0], THREADS * REPORTS);
    assert_int_equal(joined->totals[PROFILE_HEAP][2], THREADS * REPORTS / KEPT_EVERY);
    assert_true(with_stacks > THREADS * REPORTS / 2);
    joined_close(joined);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_report_arrives_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
