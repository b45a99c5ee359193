/* What outlasts a request: the cumulative totals, and the sites of live blocks. */
#include "collector/store/totals.h"

#include "collector/base/clock.h"
#include "collector/store/sites.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static struct modules modules;
static struct store store = {.modules = &modules};
static struct tally totals;

static int open_totals(void **state)
{
    (void)state;
    totals = (struct tally){.kind = PROFILE_HEAP};
    store_attach(&store, &totals);
    return 0;
}

static int close_totals(void **state)
{
    (void)state;
    store_free(&store);
    return 0;
}

static void add(pid_t pid, uint64_t key)
{
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    struct sample sample = {.kind = PROFILE_HEAP,
                            .pid = pid,
                            .key = key,
                            .values = {1, 100, 7, 7},
                            .frames = &frame,
                            .frame_count = 1};
    (void)snprintf(sample.thread, sizeof sample.thread, "worker-%d", pid);
    totals_add(&store, &totals, &sample, store_intern(&store, &sample));
}

static int64_t exported_count(pid_t pid)
{
    struct snapshot snapshot = {0};
    assert_int_equal(store_export(&store, &totals, pid, 0, &snapshot), 0);
    assert_true(snapshot.comments.size > 0);
    const struct snapshot_sample *const samples = snapshot.samples.data;
    int64_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot.samples, struct snapshot_sample); i++) {
        assert_int_equal(samples[i].values[3], 0);
        count += samples[i].values[0];
    }
    snapshot_free(&snapshot);
    return count;
}

static void endless_processes_keep_their_stacks_and_leave_room(void **state)
{
    (void)state;
    enum { PROCESSES = 100000 };
    for (pid_t pid = 1; pid <= PROCESSES; pid++) {
        add(pid, 16);
        if (pid % 5000 == 0)
            store_maintain(&store, pid * SECOND_NS);
    }
    add(1, 16);
    assert_int_equal(exported_count(0), PROCESSES + 1);
    assert_int_equal(exported_count(1), 2);
    assert_int_equal(totals.overflow[0], 0);
    assert_true(text_table_percent_full(&store.texts) <= TOTAL_CONTEXT_TEXT_PERCENT);
}

static void endless_stacks_are_lost_but_counted(void **state)
{
    (void)state;
    enum { STACKS = TOTAL_HEAP_ENTRIES_MAX + 1000 };
    for (uint64_t key = 1; key <= STACKS; key++)
        add(1, key);
    store_maintain(&store, 3600 * SECOND_NS);
    assert_int_equal(exported_count(0), STACKS);
    assert_int_equal(exported_count(2), 0);
    assert_int_equal(totals.overflow[0], 1000);
    assert_int_equal(store.tree.count, 1 + store.tree.pinned_count);
    assert_true(store.tally_bytes < TALLIES_BYTES_MAX / 4);
}

static void endless_libraries_leave_room_for_more(void **state)
{
    (void)state;
    enum { LIBRARIES = 2 * MODULES_MAX };
    for (uint64_t i = 1; i <= LIBRARIES; i++) {
        const uint32_t number = modules_acquire(&modules, &(struct module_info){.kind = MODULE_ELF},
                                                &(struct file_identity){.inode = i}, -1);
        assert_int_not_equal(number, 0);
        const frame_t frame = frame_make(number, 16);
        const struct sample sample = {
            .kind = PROFILE_HEAP, .values = {1, 100}, .frames = &frame, .frame_count = 1};
        totals_add(&store, &totals, &sample, store_intern(&store, &sample));
        modules_release(&modules, number);
        if (i % 256 == 0)
            store_maintain(&store, (int64_t)i * SECOND_NS);
    }
    assert_int_equal(exported_count(0), LIBRARIES);
    assert_int_equal(totals.overflow[0], LIBRARIES - TOTAL_MODULES_MAX);
    modules_free(&modules);
}

static void history_is_not_shed_for_what_a_request_holds(void **state)
{
    (void)state;
    enum { SECONDS = 64 };
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    struct sample sample = {.frames = &frame, .frame_count = 1};
    history_open(&store.history, 3600 * SECOND_NS, 0, 0);
    const uint32_t node = store_intern(&store, &sample);
    for (int64_t second = 0; second < SECONDS; second++)
        history_add(&store.history, (struct history_entry){node, (uint32_t)second, .values = {1}});
    for (int i = 0; text_table_percent_full(&store.texts) < 90; i++) {
        (void)snprintf(sample.thread, sizeof sample.thread, "%d", i);
        tally_add(&totals, store_intern(&store, &sample), sample.values, &store.tally_bytes);
    }
    for (int64_t second = SECONDS; second < 2 * (int64_t)SECONDS; second++)
        store_maintain(&store, second * SECOND_NS);
    assert_int_equal(history_count(&store.history, SERIES_CPU), SECONDS / 2);
}

static void site_survives_a_sweep_with_all_that_it_names(void **state)
{
    (void)state;
    static struct sites sites;
    const struct site_store table = sites_open(&sites, &modules);
    const uint32_t number =
        modules_acquire(&modules, &(struct module_info){0}, &(struct file_identity){0}, -1);
    const frame_t frames[] = {frame_make(FRAME_TEXT, 2), frame_make(number, 64)};
    struct sample sample = {.thread = "worker",
                            .labels = "a=b\n",
                            .frames = frames,
                            .frame_count = 2,
                            .text = "x\0script",
                            .text_size = 9};
    uint32_t node = 0;
    while (!table.needs_sweep(table.context)) {
        sample.key++;
        node = table.intern(table.context, &sample);
    }
    modules_release(&modules, number);
    table.mark(table.context, node);
    table.sweep(table.context);
    modules_sweep(&modules);
    assert_true(sites.store.tree.count == 5 && modules_get(&modules, number));

    struct sample told = {0};
    table.describe(table.context, node, &told);
    assert_true(told.key == sample.key && told.frame_count == 2 && told.frames[1] == frames[1]);
    assert_string_equal(told.text + frame_offset(told.frames[0]), "script");
    assert_string_equal(told.thread, "worker");
    assert_string_equal(told.labels, "a=b\n");
    table.sweep(table.context);
    modules_sweep(&modules);
    assert_null(modules_get(&modules, number));
    sites_free(&sites);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(endless_processes_keep_their_stacks_and_leave_room,
                                        open_totals, close_totals),
        cmocka_unit_test_setup_teardown(endless_stacks_are_lost_but_counted, open_totals,
                                        close_totals),
        cmocka_unit_test_setup_teardown(endless_libraries_leave_room_for_more, open_totals,
                                        close_totals),
        cmocka_unit_test_setup_teardown(history_is_not_shed_for_what_a_request_holds, open_totals,
                                        close_totals),
        cmocka_unit_test(site_survives_a_sweep_with_all_that_it_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
