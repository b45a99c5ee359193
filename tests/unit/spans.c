/* A million distinct spans cost neither the store in memory nor the one on disk any of their
 * history, and the newest can still be found. */
#include "collector/base/clock.h"
#include "collector/store/requests.h"
#include "proto/labels.h"
#include "tests/unit/support/made_up_news.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SPANS = 1000 * 1000, START = 1700000000, WEEK = 7 * 86400, SAMPLE_NS = 1000 };

static struct trace_span span_numbered(uint64_t number)
{
    return (struct trace_span){
        .words = {hash_word(number), hash_word(~number), hash_word(number) | 1}};
}

static bool has_comment(const struct snapshot *snapshot, const char *part)
{
    return snapshot->comments.size > 0 &&
           memmem(snapshot->comments.data, snapshot->comments.size, part, strlen(part));
}

static int64_t total_of(const struct snapshot *snapshot, const struct trace_span *filter)
{
    const struct snapshot_sample *const samples = snapshot->samples.data;
    int64_t total = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        if (labels_pass(snapshot_text(snapshot, samples[i].labels), filter))
            total += samples[i].values[0];
    return total;
}

static void take_past(struct requests *requests, struct trace_span filter,
                      struct snapshot *snapshot)
{
    const struct profile_query query = {PROFILE_CPU, .from_unix_ns = 1, .to_unix_ns = INT64_MAX / 4,
                                        .until_now = true, .trace = filter};
    struct profile_request *request;
    assert_int_equal(requests->service.begin(requests, &query, &request, &(struct reason){""}), 0);
    assert_int_equal(requests->service.peek(requests, request, snapshot), 0);
    requests->service.end(requests, request);
}

static void test_in_memory(void **state)
{
    (void)state;
    static const struct settings settings = {.hz = 100, .history_ns = 900 * SECOND_NS};
    static struct lock lock;
    static struct modules modules;
    static struct gatherer gatherer = {.settings = &settings, .modules = &modules};
    static struct requests requests = {.lock = &lock, .gatherer = &gatherer};
    assert_int_equal(requests_open(&requests), 0);
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    struct sample sample = {
        PROFILE_CPU, 1, monotonic_ns(), .values = {SAMPLE_NS}, .frames = &frame, .frame_count = 1};
    for (uint64_t i = 1; i <= SPANS; i++) {
        sample.span = span_numbered(i);
        requests_add(&requests, &sample);
    }
    assert_true(requests.store.tree.count < 10 && requests.store.texts.count < 10);
    assert_true(history_bytes(&requests.store.history) < HISTORY_SPAN_BYTES_MAX + 64 * KIB);

    const struct trace_span all = {0}, oldest = span_numbered(1),
                            old = span_numbered(SPANS - 100000);
    struct snapshot snapshot = {0};
    take_past(&requests, all, &snapshot);
    assert_int_equal(total_of(&snapshot, &all), (int64_t)SPANS * SAMPLE_NS);
    assert_int_equal(total_of(&snapshot, &sample.span), SAMPLE_NS);
    assert_true(has_comment(&snapshot, "too many spans"));
    snapshot_free(&snapshot);
    take_past(&requests, old, &snapshot);
    assert_int_equal(total_of(&snapshot, &old), SAMPLE_NS);
    snapshot_free(&snapshot);
    take_past(&requests, oldest, &snapshot);
    assert_int_equal(total_of(&snapshot, &oldest), 0);
    assert_true(has_comment(&snapshot, "let go of spans"));
    snapshot_free(&snapshot);
    assert_int_equal(requests.store.tally_bytes, 0);
    requests_close(&requests, false);
}

enum { SECONDS = 200, STORE_BYTES = 12 << 20 };

static void add_second(struct disk_writer *writer, int64_t second)
{
    CLEANUP(chunk_free) struct chunk news = {0};
    made_up_entry(&news, SERIES_CPU, "plain", START + second, 1, SAMPLE_NS, 0);
    made_up_entry(&news, SERIES_CPU, "traced", START + second, 1, 0, 0);
    struct chunk_site site = *(const struct chunk_site *)chunk_row(&news, CHUNK_SITES, 2);
    for (int64_t i = 1; i <= SPANS / SECONDS; i++) {
        site.span = span_numbered((uint64_t)(second * (SPANS / SECONDS) + i));
        chunk_append(&news, CHUNK_ENTRIES,
                     &(struct chunk_entry){
                         chunk_intern(&news, CHUNK_SITES, &site), START + second, 1, {SAMPLE_NS}});
    }
    made_up_state(&news, START + second, START + second + 1, 0, second == 0);
    assert_int_equal(disk_writer_add(writer, &news), 0);
}

static void read_stored(struct disk *disk, struct trace_span filter, struct chunk *chunk)
{
    const struct profile_query query = {PROFILE_CPU, .from_unix_ns = START * SECOND_NS,
                                        .to_unix_ns = (START + SECONDS + 1) * SECOND_NS,
                                        .trace = filter};
    struct stored_service service;
    struct reason why;
    chunk_free(chunk);
    assert_int_equal(disk_find_service(disk, 0, "shop", &service, &why), 0);
    assert_int_equal(disk_read_profile(disk, &service, &query, chunk, &why), 0);
}

/* Their ids alone are twice as large as the store. */
static void test_on_disk(void **state)
{
    (void)state;
    struct made_up_store store;
    made_up_store_open(&store, STORE_BYTES, WEEK);
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "shop", 1);
    for (int64_t second = 0; second < SECONDS; second++)
        add_second(writer, second);
    disk_writer_close(writer, RUN_EXITED, 0);
    assert_true(made_up_store_bytes(&store) < STORE_BYTES);

    CLEANUP(chunk_free) struct chunk chunk = {0};
    read_stored(store.disk, (struct trace_span){0}, &chunk);
    assert_int_equal(made_up_total(&chunk, SERIES_CPU, "plain", 0), SECONDS * SAMPLE_NS);
    assert_int_equal(made_up_total(&chunk, SERIES_CPU, "traced", 0), (int64_t)SPANS * SAMPLE_NS);
    assert_true(made_up_has_comment(&chunk, "too many spans"));
    read_stored(store.disk, span_numbered(SPANS - 50000), &chunk);
    assert_int_equal(made_up_total(&chunk, SERIES_CPU, "traced", 0), SAMPLE_NS);
    read_stored(store.disk, span_numbered(1), &chunk);
    assert_int_equal(made_up_total(&chunk, SERIES_CPU, "traced", 0), 0);
    assert_true(made_up_has_comment(&chunk, "let go of spans"));
    made_up_store_remove(&store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_in_memory),
                                       cmocka_unit_test(test_on_disk)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
