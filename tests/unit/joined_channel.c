/* What the gatherer makes of channels that no library wrote. */
#include "tests/unit/support/channel_script.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

static struct channel *channel;
static struct shared_channel *shared;

static struct joined *play_seed(const char *name)
{
    char path[128];
    uint8_t data[4096];
    (void)snprintf(path, sizeof path, "tests/fuzz/seeds/channel/%s", name);
    FILE *const file = fopen(path, "rb");
    assert_non_null(file);
    const size_t size = fread(data, 1, sizeof data, file);
    (void)fclose(file);
    return channel_script_play(data, size, false);
}

#define ASSERT_SEED_GIVES(name, condition)                                                         \
    do {                                                                                           \
        struct joined *const joined = play_seed(name);                                             \
        const struct target *const target = &joined->remote->target;                               \
        assert_true(!target->is_garbled && target->threads.entries[0].slot == 0);                  \
        assert_true(condition);                                                                    \
        joined_close(joined);                                                                      \
    } while (0)

static void fuzz_seeds_reach_every_reader(void **state)
{
    (void)state;
    ASSERT_SEED_GIVES("labels", joined->labelled == 1 && joined->cpu_ns[CPU_STREAM_FAST] > 0);
    ASSERT_SEED_GIVES("cold", joined->gatherer.counters.values[COUNTER_RULES_LEARNED] > 0);
    ASSERT_SEED_GIVES("locks", joined->totals[PROFILE_MUTEX][1] == 6);
    ASSERT_SEED_GIVES("heap", joined->totals[PROFILE_HEAP][3] >= 4096);
    ASSERT_SEED_GIVES("notice", joined->with_text > 0);
    ASSERT_SEED_GIVES("tracer", joined->with_text > 0 && target->channel->tracer_call.asked > 1);
    ASSERT_SEED_GIVES("python", joined->with_text > 0);
    ASSERT_SEED_GIVES("backtrace", target->channel->backtrace_call.count > 0);
    ASSERT_SEED_GIVES("wall", joined->totals[PROFILE_WALL][0] > 0 &&
                                  joined->totals[PROFILE_THREADS][0] > 0);
    ASSERT_SEED_GIVES("calls", target->channel->answered == 1);
}

static int join(void **state)
{
    static pid_t sleeper;
    sleeper = sleeper ? sleeper : joined_start_sleeper();
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    channel = &shared->channel;
    *state = joined_open(sleeper, shared);
    return 0;
}

static int leave(void **state)
{
    joined_close(*state);
    return 0;
}

static void queue(struct record record)
{
    const struct ring ring = channel_shared_ring(channel, 0);
    record.slot = NO_SLOT;
    memcpy(ring_reserve(&ring, sizeof record / sizeof(uint64_t)), &record, sizeof record);
    ring_commit(&ring, sizeof record / sizeof(uint64_t));
    channel->pending = true;
}

static void labels_that_the_library_refuses_are_dropped(void **state)
{
    static const char *const texts[] = {"pid=1\n", "a=1\na=2\n", "a=\n",
                                        "a=1",     "a\nb=1\n",   "a=1\nb=2\n"};
    struct joined *const joined = *state;
    channel->label_offsets[1] = 1;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        memcpy(channel->label_text + 1, texts[i], strlen(texts[i]) + 1);
        queue((struct record){.kind = PROFILE_CPU, .labels = 1, .values = {1}});
        joined_flush(joined, 1U << PROFILE_CPU);
        assert_int_equal(joined->labelled, i == COUNT_OF(texts) - 1);
    }
}

static void block_that_was_never_used_keeps_no_site(void **state)
{
    struct joined *const joined = *state;
    channel->heap.reported = channel->heap.mirrored = 1;
    shared->blocks[0] = (struct mirrored_block){.state = BLOCK_QUEUED, .bytes = 8, .count = 1};
    queue((struct record){.kind = PROFILE_HEAP, .values = {heap_record_pack(1, 8), 8}, .key = 1});
    joined->sweep_wanted = true;
    joined_visit(joined, true);
    joined_flush(joined, 1U << PROFILE_HEAP);
    assert_int_equal(joined->totals[PROFILE_HEAP][3], 0);
}

static void mirror_is_read_to_its_end_and_no_further(void **state)
{
    struct joined *const joined = *state;
    channel->heap.reported = channel->heap.mirrored = UINT32_MAX;
    shared->blocks[LIVE_SLOTS_MAX - 1] =
        (struct mirrored_block){.state = UINT64_C(1) << 32 | BLOCK_LOST, .bytes = 8, .count = 1};
    joined_flush(joined, 1U << PROFILE_HEAP);
    assert_int_equal(joined->totals[PROFILE_HEAP][3], 8);
}

static void double_the_heap(void *context)
{
    (void)context;
    channel->heap.live_bytes = 2000000;
}

static void growth_while_a_peak_is_taken_counts_toward_the_next(void **state)
{
    struct joined *const joined = *state;
    joined->gatherer.sink.begin_peak = double_the_heap;
    channel->heap.reported = 1;
    channel->heap.live_bytes = 1000000;
    heap_watch_peak(&joined->gatherer);
    assert_int_equal(channel->heap.live_bytes, 2000000);
    assert_in_range(channel->heap.peak_bytes, 1000000, 1020000);
}

static void time_is_not_believed_once_in_each_stream(void **state)
{
    struct joined *const joined = *state;
    queue((struct record){.kind = PROFILE_CPU, .values = {0, SECOND_NS}});
    queue((struct record){.kind = PROFILE_CPU, .values = {SECOND_NS, 0}});
    joined_flush(joined, 1U << PROFILE_CPU);
    const int64_t periods = 2 + joined->remote->target.threads.count;
    assert_in_range(joined->cpu_ns[CPU_STREAM_ALL] + joined->cpu_ns[CPU_STREAM_FAST], 1,
                    remote_cpu_ns(joined->remote) + periods * SECOND_NS / JOINED_HZ);
}

static void invented_threads_are_not_followed(void **state)
{
    struct joined *const joined = *state;
    channel->used = THREADS_MAX;
    for (pid_t i = 0; i < THREADS_MAX; i++)
        channel->threads[i] =
            (struct thread_slot){.state = THREAD_LIVE, .tid = joined->pid + 1 + i};
    channel->thread_changes++;
    joined_visit(joined, true);
    assert_in_range(joined->remote->target.threads.count, 1, 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fuzz_seeds_reach_every_reader),
        cmocka_unit_test_setup_teardown(labels_that_the_library_refuses_are_dropped, join, leave),
        cmocka_unit_test_setup_teardown(block_that_was_never_used_keeps_no_site, join, leave),
        cmocka_unit_test_setup_teardown(mirror_is_read_to_its_end_and_no_further, join, leave),
        cmocka_unit_test_setup_teardown(growth_while_a_peak_is_taken_counts_toward_the_next, join,
                                        leave),
        cmocka_unit_test_setup_teardown(time_is_not_believed_once_in_each_stream, join, leave),
        cmocka_unit_test_setup_teardown(invented_threads_are_not_followed, join, leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
