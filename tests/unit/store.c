/* What goes into the store comes out in snapshots: whole while there is room, with exact totals
 * when there is not, and unharmed by reclaiming. */
#include "collector/store/store.h"

#include "collector/base/clock.h"
#include "tests/unit/support/draw.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { DEPTH_MAX = 12, STORIES = 500, FIRST_PID = 100 };

static struct modules modules;
static struct store store;
static struct tally tally;
static uint32_t module;
static int64_t now_ns;

static uint32_t add_module(const char *path)
{
    struct module_info info = {0};
    (void)snprintf(info.path, sizeof info.path, "%s", path);
    return modules_acquire(&modules, &info, &(struct file_identity){0}, -1);
}

static int set_up(void **state)
{
    (void)state;
    store = (struct store){.modules = &modules};
    tally = (struct tally){.kind = PROFILE_CPU};
    store_attach(&store, &tally);
    add_module("/lib/unused.so");
    module = add_module("/bin/host");
    now_ns = 0;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    store_free(&store);
    modules_free(&modules);
    return 0;
}

static void add(struct tally *to, const struct sample *sample)
{
    tally_add(to, store_intern(&store, sample), sample->values, &store.tally_bytes);
}

static void maintain_later(void)
{
    now_ns += 60 * SECOND_NS;
    store_maintain(&store, now_ns);
}

/* A sample that follows wholly from its number, which is also its key. */
struct story {
    struct sample sample;
    frame_t frames[DEPTH_MAX];
    char labels[32];
    char text[32];
};

static void tell(struct story *story, uint64_t number)
{
    uint64_t seed = number;
    story->sample = (struct sample){.pid = FIRST_PID + (pid_t)(number % 3),
                                    .labels = story->labels,
                                    .key = number,
                                    .values = {(int64_t)number},
                                    .frames = story->frames,
                                    .frame_count = 1 + draw(&seed, DEPTH_MAX),
                                    .text = story->text,
                                    .text_size = sizeof story->text};
    (void)snprintf(story->sample.thread, THREAD_NAME_MAX, "worker-%u", draw(&seed, 50));
    (void)snprintf(story->labels, sizeof story->labels, "route=%u\n", draw(&seed, 50));
    (void)snprintf(story->text, sizeof story->text, "f%u\nf.py\n1", draw(&seed, 200));
    const frame_t choices[] = {frame_make(module, 16), frame_make(module, 32),
                               frame_make(FRAME_TEXT, 0), frame_marker(MARKER_TRUNCATED)};
    for (size_t i = 0; i < DEPTH_MAX; i++)
        story->frames[i] = choices[draw(&seed, COUNT_OF(choices))];
}

static void add_stories(struct tally *to, uint64_t first)
{
    for (uint64_t number = first; number < first + STORIES; number++) {
        struct story story;
        tell(&story, number);
        add(to, &story.sample);
    }
}

static void assert_told(const struct snapshot *snapshot, const struct snapshot_sample *sample)
{
    struct story story;
    tell(&story, sample->key);
    assert_int_equal(sample->pid, story.sample.pid);
    assert_string_equal(snapshot_text(snapshot, sample->thread), story.sample.thread);
    assert_string_equal(snapshot_text(snapshot, sample->labels), story.labels);
    int32_t place = sample->node;
    for (uint32_t i = 0; i < story.sample.frame_count; i++) {
        assert_int_not_equal(place, SNAPSHOT_NO_NODE);
        const struct snapshot_node node = ((struct snapshot_node *)snapshot->nodes.data)[place];
        const uint32_t told = frame_module(story.frames[i]);
        assert_int_equal(frame_module(node.frame), MINIMUM(told, (uint32_t)FRAME_FIRST_MODULE));
        if (told == FRAME_TEXT)
            assert_string_equal(snapshot_text(snapshot, frame_offset(node.frame)), story.text);
        else
            assert_int_equal(frame_offset(node.frame), frame_offset(story.frames[i]));
        place = node.caller;
    }
    assert_int_equal(place, SNAPSHOT_NO_NODE);
}

static void assert_stories(pid_t pid, size_t count, uint64_t times)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    assert_int_equal(store_export(&store, &tally, pid, module, &snapshot), 0);
    assert_int_equal(BUFFER_COUNT(&snapshot.samples, struct snapshot_sample), count);
    assert_int_equal(BUFFER_COUNT(&snapshot.modules, struct module_info), 1);
    assert_string_equal(((struct module_info *)snapshot.modules.data)->path, "/bin/host");
    assert_int_equal(snapshot.comments.size, 0);
    const struct snapshot_sample *const samples = snapshot.samples.data;
    for (size_t i = 0; i < count; i++) {
        assert_told(&snapshot, &samples[i]);
        assert_int_equal(samples[i].values[0], samples[i].key * times);
        assert_true(pid == 0 || samples[i].pid == pid);
    }
}

static void assert_exact_with_losses(int64_t expected_ns)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    assert_int_equal(store_export(&store, &tally, 0, module, &snapshot), 0);
    const struct snapshot_sample *const samples = snapshot.samples.data;
    const struct snapshot_node *const nodes = snapshot.nodes.data;
    int64_t total_ns = 0, lost_ns = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot.samples, struct snapshot_sample); i++) {
        total_ns += samples[i].values[0];
        if (nodes[samples[i].node].frame == frame_marker(MARKER_LOST))
            lost_ns += samples[i].values[0];
    }
    assert_int_equal(total_ns, expected_ns);
    assert_in_range(lost_ns, 1, total_ns / 2);
    assert_non_null(strstr(snapshot.comments.data, "totals are exact"));

    struct counters counters = {0};
    store_read_counters(&store, now_ns, &counters);
    assert_true(counters.values[GAUGE_STORE_BYTES] <= counters.values[GAUGE_STORE_LIMIT_BYTES]);
}

static void samples_come_back_as_they_went_in(void **state)
{
    (void)state;
    add_stories(&tally, 1);
    const uint32_t node_count = store.tree.count;
    add_stories(&tally, 1);
    assert_int_equal(store.tree.count, node_count);
    assert_stories(0, STORIES, 2);
    assert_stories(FIRST_PID, STORIES / 3, 2);
    assert_stories(1, 0, 2);
}

static void reclaiming_frees_only_what_nothing_refers_to(void **state)
{
    (void)state;
    add_stories(&tally, 1);
    const uint32_t node_count = store.tree.count, text_count = store.texts.count;
    const size_t tally_bytes = store.tally_bytes;
    modules_release(&modules, module);
    for (uint64_t round = 1; round <= 5; round++) {
        struct tally passing = {.kind = PROFILE_WALL};
        store_attach(&store, &passing);
        add_stories(&passing, 1 + round * STORIES);
        store_detach(&store, &passing);
        maintain_later();
        assert_int_equal(store.tree.count, node_count);
        assert_int_equal(store.texts.count, text_count);
        assert_int_equal(store.tally_bytes, tally_bytes);
        assert_stories(0, STORIES, round);
        add_stories(&tally, 1);
    }
    store_detach(&store, &tally);
    maintain_later();
    assert_int_equal(store.tree.count, 1);
    assert_int_equal(store.texts.count + store.tally_bytes, 0);
    assert_null(modules_get(&modules, module));
}

static void history_keeps_its_stacks_until_they_expire(void **state)
{
    (void)state;
    history_open(&store.history, 90 * SECOND_NS, now_ns, 0);
    struct story story;
    tell(&story, 1);
    history_add(&store.history,
                (struct history_entry){store_intern(&store, &story.sample), .values = {1}});
    const uint32_t node_count = store.tree.count;
    store.has_garbage = true;
    maintain_later();
    assert_int_equal(store.tree.count, node_count);
    maintain_later();
    assert_int_equal(store.tree.count, 1);
}

static void endless_stacks_stay_under_the_cap_and_the_store_recovers(void **state)
{
    (void)state;
    frame_t frames[SAMPLE_FRAMES_MAX];
    int64_t total_ns = 0;
    for (uint32_t number = 1; number <= CALL_TREE_NODES_MAX / SAMPLE_FRAMES_MAX + 50; number++) {
        for (size_t i = 0; i < SAMPLE_FRAMES_MAX; i++)
            frames[i] = frame_make(module, number);
        add(&tally, &(struct sample){
                        .values = {number}, .frames = frames, .frame_count = SAMPLE_FRAMES_MAX});
        total_ns += number;
    }
    assert_true(store.overflows > 0);
    assert_exact_with_losses(total_ns);

    store_detach(&store, &tally);
    maintain_later();
    store_attach(&store, &tally);
    add_stories(&tally, 1);
    assert_stories(0, STORIES, 1);
}

static void endless_allocations_leave_room_for_cpu_time(void **state)
{
    (void)state;
    frame_t frames[SAMPLE_FRAMES_MAX];
    struct sample sample = {
        .kind = PROFILE_HEAP, .frames = frames, .frame_count = SAMPLE_FRAMES_MAX};
    for (uint32_t number = 1; store.overflows == 0; number++) {
        for (size_t i = 0; i < SAMPLE_FRAMES_MAX; i++)
            frames[i] = frame_make(module, number);
        store_intern(&store, &sample);
    }
    /* Even a stack that is cut short takes a node for its size. */
    for (sample.key = 1, sample.frame_count = 1; store_intern(&store, &sample) != CALL_TREE_ROOT;)
        sample.key++;

    const uint64_t overflows = store.overflows;
    frames[SAMPLE_FRAMES_MAX - 1] = frame_make(module, 0);
    store_intern(
        &store,
        &(struct sample){.kind = PROFILE_CPU, .frames = frames, .frame_count = SAMPLE_FRAMES_MAX});
    assert_int_equal(store.overflows, overflows);
}

static void endless_thread_names_keep_the_total(void **state)
{
    (void)state;
    enum { NAMES = TEXTS_MAX + 1000 };
    const frame_t frame = frame_make(module, 16);
    struct sample sample = {.values = {3}, .frames = &frame, .frame_count = 1};
    for (int number = 0; number < NAMES; number++) {
        (void)snprintf(sample.thread, sizeof sample.thread, "%d", number);
        add(&tally, &sample);
    }
    assert_exact_with_losses(INT64_C(3) * NAMES);
}

static void tally_that_cannot_grow_keeps_the_total(void **state)
{
    (void)state;
    enum { KEYS = 250 };
    const frame_t frame = frame_make(module, 16);
    store.tally_bytes = TALLIES_BYTES_MAX - MIB;
    for (uint64_t key = 1; key <= KEYS; key++)
        add(&tally,
            &(struct sample){.key = key, .values = {5}, .frames = &frame, .frame_count = 1});
    assert_exact_with_losses(INT64_C(5) * KEYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(endless_allocations_leave_room_for_cpu_time, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(samples_come_back_as_they_went_in, set_up, tear_down),
        cmocka_unit_test_setup_teardown(reclaiming_frees_only_what_nothing_refers_to, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(history_keeps_its_stacks_until_they_expire, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(endless_stacks_stay_under_the_cap_and_the_store_recovers,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(endless_thread_names_keep_the_total, set_up, tear_down),
        cmocka_unit_test_setup_teardown(tally_that_cannot_grow_keeps_the_total, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
