/* The names of generated code over time, and following a perf map into them. */
#include "collector/base/clock.h"
#include "collector/runtime/generated/perf_map.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static struct code_map map;
static struct perf_map file;

static int set_up(void **state)
{
    (void)state;
    file = (struct perf_map){.path = "/tmp/pprofd-map-XXXXXX"};
    return close(mkstemp(file.path));
}

static int tear_down(void **state)
{
    (void)state;
    code_map_free(&map);
    return unlink(file.path);
}

static void add(uint64_t start, uint64_t size, int64_t earliest_ns, int64_t latest_ns,
                const char *name)
{
    code_map_add(&map, &(struct code_range){start, size, .began = {earliest_ns, latest_ns}}, name,
                 strlen(name));
}

static const char *at(uint64_t address, int64_t time_ns)
{
    const char *const name = code_map_find(&map, address, time_ns);
    return name ? name : "";
}

static const char *now_at(uint64_t address)
{
    return at(address, INT64_MAX - 1);
}

static void write_and_follow(const char *mode, const char *text)
{
    FILE *const stream = fopen(file.path, mode);
    assert_true(stream && fputs(text, stream) >= 0 && fclose(stream) == 0);
    perf_map_follow(&file, &map, 0);
}

static void agrees_with_painting_each_address(void **state)
{
    (void)state;
    enum { ADDRESSES = 1 << 15, NAMES = 5 };
    static const char *const names[NAMES] = {"", "a", "b", "c", "d"};
    static uint8_t painted[ADDRESSES];
    uint64_t seed = 1;
    for (int round = 0; round < 1500; round++) {
        /* Few starts and sizes, so that entries often repeat. */
        const uint64_t start = hash_word(seed++) % 32 * 500;
        const uint64_t size = UINT64_C(3) << hash_word(seed++) % 5 * 3;
        const uint8_t name = (uint8_t)(hash_word(seed++) % NAMES);
        add(start, size, 0, 0, names[name]);
        memset(painted + start, name, size);
        const uint64_t probes[] = {start, start + size - 1, start + size,
                                   hash_word(seed++) % ADDRESSES};
        for (size_t i = 0; i < COUNT_OF(probes); i++)
            assert_string_equal(now_at(probes[i]), names[painted[probes[i]]]);
    }
}

static void a_sample_gets_the_name_of_its_time(void **state)
{
    (void)state;
    add(100, 50, 10, 20, "old");
    assert_string_equal(code_map_find_late(&map, 120), "old");
    add(110, 50, 30, 40, "new");
    assert_string_equal(at(120, 9), "");
    assert_string_equal(at(120, 15), "old");
    assert_string_equal(at(120, 29), "old");
    assert_string_equal(at(120, 35), "");
    assert_string_equal(at(155, 35), "new");
    assert_string_equal(at(120, 40), "new");
    assert_null(code_map_find_late(&map, 120));
    add(110, 50, 50, 60, "");
    assert_string_equal(at(120, 49), "new");
    assert_string_equal(at(120, 55), "");
    add(110, 50, 70, 80, "third");
    assert_string_equal(at(120, 75), "third");
}

static void a_full_map_keeps_what_still_holds(void **state)
{
    (void)state;
    add(1, 1, 0, 0, "lasting");
    for (uint64_t i = 0; i < CODE_ENTRIES_MAX; i++)
        add(4096 + i / 2 * 256, 256, 0, 0, i % 2 ? "second" : "first");
    assert_string_equal(now_at(1), "lasting");
    assert_string_equal(now_at(4096), "second");
    assert_false(map.overflowed);
    for (uint64_t i = 0; i < CODE_ENTRIES_MAX; i++)
        add((UINT64_C(1) << 32) + i * 256, 256, 0, 0, "flood");
    assert_true(map.overflowed);
    assert_string_equal(now_at(1), "");
    assert_string_equal(now_at((UINT64_C(1) << 32) + (CODE_ENTRIES_MAX - UINT64_C(1)) * 256),
                        "flood");
}

static void names_end_with_their_owners(void **state)
{
    (void)state;
    for (uint32_t owner = 0; owner < 4; owner++)
        code_map_add(&map, &(struct code_range){owner, 1, .owner = owner}, "name", CODE_NAME_MAX);
    code_map_end(&map, (const uint32_t[]){1, 3}, 2, 10);
    for (uint32_t owner = 0; owner < 4; owner++) {
        assert_string_equal(at(owner, 9), "name");
        assert_string_equal(at(owner, 10), owner % 2 ? "" : "name");
    }
}

static void reads_lines_as_runtimes_write_them(void **state)
{
    (void)state;
    write_and_follow("w", "10 8 plain\n0x20 0x0000000000000008 int A.b(int, long)\r\n"
                          "  3A\t6\tpadded  \n\nnonsense\n50 zz bad\n60 8\n70 8 unfini");
    assert_string_equal(now_at(0x17), "plain");
    assert_string_equal(now_at(0x18), "");
    assert_string_equal(now_at(0x20), "int A.b(int, long)");
    assert_string_equal(now_at(0x3f), "padded");
    for (uint64_t address = 0x50; address <= 0x70; address += 0x10)
        assert_string_equal(now_at(address), "");
    write_and_follow("a", "shed\n");
    assert_string_equal(now_at(0x70), "unfinished");
}

static void notices_a_longer_file_written_afresh(void **state)
{
    (void)state;
    write_and_follow("w", "10 8 old\n");
    write_and_follow("w", "10 8 new\n20 8 more\n");
    assert_string_equal(now_at(0x10), "new");
}

static void passes_over_an_endless_line(void **state)
{
    (void)state;
    static char text[200000];
    memset(text, '1', sizeof text - 1);
    write_and_follow("w", text);
    write_and_follow("a", " 8 tail\n10 8 next\n");
    assert_string_equal(now_at(0x10), "next");
    assert_int_equal(map.names.size, sizeof "next");
}

static void reads_only_what_was_added_to_a_stale_file(void **state)
{
    (void)state;
    file.born_unix_ns = clock_ns(CLOCK_REALTIME) + SECOND_NS;
    write_and_follow("w", "10 8 stale\n");
    file.born_unix_ns = 0;
    write_and_follow("a", "20 8 fresh\n");
    assert_string_equal(now_at(0x10), "");
    assert_string_equal(now_at(0x20), "fresh");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(agrees_with_painting_each_address),         TEST(a_sample_gets_the_name_of_its_time),
        TEST(a_full_map_keeps_what_still_holds),         TEST(reads_lines_as_runtimes_write_them),
        TEST(notices_a_longer_file_written_afresh),      TEST(passes_over_an_endless_line),
        TEST(reads_only_what_was_added_to_a_stale_file), TEST(names_end_with_their_owners),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
