/* What is read ahead is always what memory holds at that sample, and it spares the fetches. */
#include "collector/runtime/batch.h"
#include "collector/runtime/tracers.h"

#include "tests/unit/support/draw.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { START = 1 << 20, PAGE = 4096, PAGES = 128, READ_BYTES_MAX = 3000 };

static uint8_t memory[PAGES * PAGE];
static bool is_unmapped[PAGES];
static size_t fetches, fetched_ranges;
static struct trace_space space;

static bool is_there(uint64_t address, size_t size)
{
    bool all = address >= START && address + size <= START + sizeof memory;
    for (uint64_t page = address / PAGE; all && page * PAGE < address + size; page++)
        all = !is_unmapped[page - START / PAGE];
    return all;
}

static bool fetch_many(void *context, const struct pprofd_range *ranges, size_t count, void *bytes,
                       size_t size)
{
    (void)context;
    size_t done = 0;
    fetches++;
    fetched_ranges += count;
    for (size_t i = 0; i < count && is_there(ranges[i].start, ranges[i].size); i++) {
        memcpy((uint8_t *)bytes + done, memory + (ranges[i].start - START), ranges[i].size);
        done += ranges[i].size;
    }
    return done == size;
}

static size_t fetch(void *context, uint64_t address, void *bytes, size_t size)
{
    return fetch_many(context, &(struct pprofd_range){address, size}, 1, bytes, size) ? size : 0;
}

static struct pprofd_trace *begin_sample(bool ranges_are_costly)
{
    static struct trace_target target = {.fetch = fetch, .fetch_many = fetch_many};
    target.ranges_are_costly = ranges_are_costly;
    fetches = fetched_ranges = 0;
    tracers_begin(&space, &target);
    struct pprofd_trace *const trace = tracers_request(&space, NULL, 0);
    tracers_read_ahead(trace);
    return trace;
}

/* The same seed gives the same reads, of all three kinds. */
static void check_reads(struct pprofd_trace *trace, uint64_t seed, size_t count)
{
    static struct batch batch;
    uint8_t bytes[READ_BYTES_MAX];
    for (size_t i = 0; i < count; i++) {
        struct pprofd_range range = {START + draw(&seed, sizeof memory - READ_BYTES_MAX),
                                     1 + draw(&seed, i % 30 == 0 ? READ_BYTES_MAX : 200)};
        const void *got;
        if (i % 3 == 0) {
            got = trace->read_many(trace, &range, 1, bytes) == 1 ? bytes : NULL;
        } else if (i % 3 == 1) {
            got = trace->read(trace, range.start, bytes, range.size) == 0 ? bytes : NULL;
        } else {
            range.start = range.start / sizeof(uint64_t) * sizeof(uint64_t);
            batch_begin(&batch, trace);
            got = batch_add(&batch, range.start, range.size);
            batch_read(&batch);
            got = member_32(got, 0) % 256 != 0 ? got : NULL;
        }
        assert_int_equal(got != NULL, is_there(range.start, range.size));
        if (got)
            assert_memory_equal(got, memory + (range.start - START), range.size);
    }
}

/* No byte is 0, which a batch gives for what is not there. */
static void change_memory(uint64_t *seed)
{
    for (size_t i = 0; i < sizeof memory; i += sizeof(uint64_t)) {
        const uint64_t word = hash_word(++*seed) | 0x0101010101010101U;
        memcpy(memory + i, &word, sizeof word);
    }
}

static int set_up(void **unused)
{
    (void)unused;
    memset(&space, 0, sizeof space);
    memset(is_unmapped, 0, sizeof is_unmapped);
    change_memory(&(uint64_t){0});
    return 0;
}

static void reads_follow_memory_that_changes_and_goes(void **unused)
{
    (void)unused;
    uint64_t seed = 1;
    for (int sample = 0; sample < 80; sample++) {
        change_memory(&seed);
        memset(is_unmapped, 0, sizeof is_unmapped);
        is_unmapped[draw(&seed, PAGES)] = sample % 4 == 0;
        struct pprofd_trace *const trace = begin_sample(sample / 20 % 2);
        check_reads(trace, 2, 40);
        check_reads(trace, 3 + draw(&seed, 3), sample % 7 == 0 ? 2 * READ_AHEAD_BLOCKS : 40);
    }
}

static void the_same_reads_take_one_fetch(void **unused)
{
    (void)unused;
    for (int costly = 0; costly < 2; costly++) {
        check_reads(begin_sample(costly), 2, 90);
        assert_true(fetches > 50);
        for (int sample = 0; sample < 40; sample++) {
            check_reads(begin_sample(costly), 2, 90);
            assert_int_equal(fetches, 1);
        }
    }
}

static void a_second_tracer_shares_the_fetch(void **unused)
{
    (void)unused;
    check_reads(begin_sample(false), 2, 90);
    begin_sample(false);
    tracers_read_ahead(tracers_request(&space, NULL, 0));
    check_reads(&space.request, 2, 90);
    assert_int_equal(fetches, 1);
}

static void what_is_not_used_is_forgotten(void **unused)
{
    (void)unused;
    for (int sample = 0; sample < 20; sample++)
        check_reads(begin_sample(false), 2, sample < 2 ? 90 : 0);
    assert_int_equal(fetched_ranges, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(reads_follow_memory_that_changes_and_goes, set_up),
        cmocka_unit_test_setup(the_same_reads_take_one_fetch, set_up),
        cmocka_unit_test_setup(a_second_tracer_shares_the_fetch, set_up),
        cmocka_unit_test_setup(what_is_not_used_is_forgotten, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
