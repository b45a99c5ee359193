/* The symbolizer's cache, deadline and limits, and what it does when its files or its memory fail.
 * The module is a copy of this program. */
#include "collector/symbol/symbolizer.h"
#include "collector/symbol/deadline.h"
#include "collector/symbol/saved_names.h"
#include "collector/symbol/spare_memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>

#include <cmocka.h>

#define NEVER INT64_MAX
#define PASSED 0

struct fixture {
    struct symbolizer *symbolizer;
    struct module_info module;
    int fd;
    int opens;
    bool refuse;
    unsigned delay_seconds;
};

static long calls_until_failure;
static bool failures_go_on;
static bool has_failed;
static time_t skipped_seconds;
static uint64_t spare_bytes = UINT64_MAX;

static bool fails_now(void)
{
    const bool fails = calls_until_failure > 0 && --calls_until_failure == 0;
    has_failed |= fails;
    return fails || (has_failed && failures_go_on);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names.
__typeof__(pages_allocate) __real_pages_allocate, __wrap_pages_allocate;
__typeof__(memory_gauge_spare) __wrap_memory_gauge_spare;
__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    const int result = __real_clock_gettime(clock, time);
    time->tv_sec += skipped_seconds;
    return result;
}

void *__wrap_pages_allocate(size_t size)
{
    return fails_now() ? NULL : __real_pages_allocate(size);
}

uint64_t __wrap_memory_gauge_spare(struct memory_gauge *gauge)
{
    (void)gauge;
    return spare_bytes;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int open_copy(void *context, uint64_t serial)
{
    (void)serial;
    struct fixture *const fixture = context;
    fixture->opens++;
    sleep(fixture->delay_seconds);
    return fixture->refuse ? -EMFILE : dup(fixture->fd);
}

static int set_up(void **state)
{
    struct fixture *const fixture = malloc(sizeof(*fixture));
    *fixture = (struct fixture){.module = {.serial = 1, .path = "/nowhere/copy (deleted)"},
                                .fd = memfd_create("copy", MFD_CLOEXEC)};
    CLEANUP(close_fd) const int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    while (sendfile(fixture->fd, self, NULL, 64 * MIB) > 0)
        continue;
    fixture->symbolizer = symbolizer_new(open_copy, fixture);
    spare_bytes = UINT64_MAX;
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *const fixture = *state;
    symbolizer_free(fixture->symbolizer);
    close(fixture->fd);
    free(fixture);
    return 0;
}

#define OFFSET_OF(function) ((uintptr_t)(function)-_r_debug.r_map->l_addr)

static struct symbol find(struct fixture *fixture, uint64_t offset, int64_t deadline_ns)
{
    return symbolizer_find(fixture->symbolizer, &fixture->module, offset, deadline_ns);
}

static void assert_complete(struct symbol symbol, const char *name)
{
    assert_int_equal(symbol.shortfall, SHORTFALL_NONE);
    assert_string_equal(symbol.lines[symbol.count - 1].name, name);
    assert_non_null(strstr(symbol.lines[symbol.count - 1].file, "symbolizer.c"));
    assert_true(symbol.lines[symbol.count - 1].start_line > 0);
}

static void assert_unnamed(struct fixture *fixture, uint64_t offset)
{
    char expected[64];
    snprintf(expected, sizeof(expected), "copy+0x%lx", offset);
    const struct symbol symbol = find(fixture, offset, NEVER);
    assert_string_equal(symbol.lines->name, expected);
    assert_int_not_equal(symbol.shortfall, SHORTFALL_NONE);
}

static int descriptor_count(void)
{
    int count = 0;
    DIR *const directory = opendir("/proc/self/fd");
    while (directory && readdir(directory))
        count++;
    if (directory)
        closedir(directory);
    return count;
}

static void test_answers_outlive_the_descriptor(void **state)
{
    struct fixture *const fixture = *state;
    const int descriptors = descriptor_count();
    assert_complete(find(fixture, OFFSET_OF(set_up), NEVER), "set_up");
    symbolizer_trim(fixture->symbolizer);
    assert_int_equal(descriptor_count(), descriptors);
    assert_complete(find(fixture, OFFSET_OF(set_up), PASSED), "set_up");
    assert_int_equal(fixture->opens, 1);
    assert_complete(find(fixture, OFFSET_OF(tear_down), NEVER), "tear_down");
}

static void test_hurried_answer_is_worked_out_again(void **state)
{
    const struct symbol hurried = find(*state, OFFSET_OF(set_up), PASSED);
    assert_int_equal(hurried.shortfall, SHORTFALL_NO_TIME);
    assert_complete(find(*state, OFFSET_OF(set_up), NEVER), "set_up");
    assert_string_equal(hurried.lines->name, "set_up");
    assert_string_equal(hurried.lines->file, "");
}

static void test_hurry_overrides_any_deadline(void **state)
{
    deadline_set_hurry(true);
    const struct symbol hurried = find(*state, OFFSET_OF(set_up), NEVER);
    deadline_set_hurry(false);
    assert_int_equal(hurried.shortfall, SHORTFALL_NO_TIME);
    assert_complete(find(*state, OFFSET_OF(set_up), NEVER), "set_up");
}

static size_t bytes_after_resting(struct fixture *fixture, time_t seconds)
{
    skipped_seconds += seconds;
    symbolizer_rest(fixture->symbolizer);
    return symbolizer_bytes();
}

static void test_memory_ebbs_while_no_address_is_new(void **state)
{
    struct fixture *const fixture = *state;
    symbolizer_rest(fixture->symbolizer);
    find(fixture, OFFSET_OF(set_up), NEVER);
    const size_t with_sections = symbolizer_bytes();
    assert_int_equal(bytes_after_resting(fixture, 0), with_sections);
    const size_t with_units = bytes_after_resting(fixture, 4);
    const size_t with_symbols = bytes_after_resting(fixture, 120);
    assert_in_range(with_units, with_symbols + 1, with_sections - 1);
    assert_in_range(bytes_after_resting(fixture, 180), 1, with_symbols - 1);
    assert_complete(find(fixture, OFFSET_OF(set_up), PASSED), "set_up");
}

static void test_slow_files_are_given_up_soon_after_the_deadline(void **state)
{
    struct fixture *const fixture = *state;
    fixture->delay_seconds = 3;
    assert_string_equal(find(fixture, OFFSET_OF(set_up), PASSED).lines->name, "set_up");
    fixture->module.serial++;
    assert_int_equal(find(fixture, OFFSET_OF(set_up), PASSED).shortfall, SHORTFALL_NO_TIME);
    assert_int_equal(fixture->opens, 1);
    fixture->delay_seconds = 0;
    assert_complete(find(fixture, OFFSET_OF(set_up), NEVER), "set_up");
}

static void test_unopened_module_is_tried_again(void **state)
{
    struct fixture *const fixture = *state;
    fixture->refuse = true;
    assert_unnamed(fixture, OFFSET_OF(set_up));
    symbolizer_trim(fixture->symbolizer);
    fixture->refuse = false;
    assert_complete(find(fixture, OFFSET_OF(set_up), NEVER), "set_up");
}

static void test_file_with_another_build_id_is_refused(void **state)
{
    struct fixture *const fixture = *state;
    fixture->module.build_id_size = 20;
    assert_unnamed(fixture, OFFSET_OF(set_up));
}

static void test_truncation_while_in_use(void **state)
{
    struct fixture *const fixture = *state;
    const struct symbol before = find(fixture, OFFSET_OF(set_up), NEVER);
    assert_int_equal(ftruncate(fixture->fd, lseek(fixture->fd, 0, SEEK_END) / 2), 0);
    assert_unnamed(fixture, OFFSET_OF(symbolizer_new) + 1);
    assert_complete(before, "set_up");
}

static void test_anonymous_module(void **state)
{
    struct fixture *const fixture = *state;
    fixture->module = (struct module_info){.kind = MODULE_ANONYMOUS, .path = "/memfd:jit.cold"};
    assert_string_equal(find(fixture, 0x7f0000001234, NEVER).lines->name, "/memfd:jit.cold");
    assert_int_equal(fixture->opens, 0);
}

static void test_many_modules_stay_within_limits(void **state)
{
    struct fixture *const fixture = *state;
    const int descriptors = descriptor_count();
    for (; fixture->module.serial < 80; fixture->module.serial++)
        assert_complete(find(fixture, OFFSET_OF(set_up), NEVER), "set_up");
    assert_in_range(descriptor_count(), descriptors, descriptors + 8);
    assert_true(symbolizer_bytes() > 8 * MIB);
    symbolizer_trim(fixture->symbolizer);
    assert_in_range(symbolizer_bytes(), 1, 8 * MIB);
}

static void test_many_answers_stay_within_the_cap(void **state)
{
    struct fixture *const fixture = *state;
    fixture->refuse = true;
    for (uint64_t offset = 0; offset < 70000; offset++)
        find(fixture, offset, NEVER);
    assert_true(symbolizer_bytes() > 8 * MIB);
    symbolizer_trim(fixture->symbolizer);
    assert_in_range(symbolizer_bytes(), 0, 8 * MIB);
    assert_unnamed(fixture, 1);
}

static void fail_each_allocation(struct fixture *fixture, bool and_later_ones)
{
    long failures = 0;
    for (bool failed = true; failed; failures++) {
        calls_until_failure = failures + 1;
        failures_go_on = and_later_ones;
        const struct symbol symbol = find(fixture, OFFSET_OF(set_up), NEVER);
        failed = has_failed;
        calls_until_failure = 0;
        has_failed = false;
        assert_true(symbol.count > 0 && symbol.lines->name[0]);
        if (symbol.shortfall != SHORTFALL_NO_MEMORY)
            assert_complete(symbol, "set_up");
        symbolizer_trim(fixture->symbolizer);
        assert_complete(find(fixture, OFFSET_OF(set_up), NEVER), "set_up");
        symbolizer_free(fixture->symbolizer);
        fixture->symbolizer = symbolizer_new(open_copy, fixture);
    }
    assert_true(failures > 10);
}

static void test_each_allocation_may_fail(void **state)
{
    fail_each_allocation(*state, false);
    fail_each_allocation(*state, true);
}

/* The copy's DWARF is read for each of many modules, so the others' indexes must give way. */
static void test_a_quarter_of_spare_memory_is_enough(void **state)
{
    struct fixture *const fixture = *state;
    spare_bytes = 12 * MIB;
    for (; fixture->module.serial < 40; fixture->module.serial++) {
        assert_complete(find(fixture, OFFSET_OF(set_up), NEVER), "set_up");
        assert_in_range(symbolizer_bytes(), 1, 4 * MIB);
    }
}

static void test_files_are_closed_after_a_batch(void **state)
{
    struct fixture *const fixture = *state;
    const int descriptors = descriptor_count();
    assert_complete(find(fixture, OFFSET_OF(set_up), NEVER), "set_up");
    symbolizer_close_files(fixture->symbolizer);
    assert_int_equal(descriptor_count(), descriptors);
    assert_complete(find(fixture, OFFSET_OF(tear_down), NEVER), "tear_down");
}

static void test_saved_names_stand_in_for_the_file(void **state)
{
    struct fixture *const fixture = *state;
    const uint64_t first = MINIMUM(OFFSET_OF(set_up), OFFSET_OF(tear_down));
    const uint64_t second = MAXIMUM(OFFSET_OF(set_up), OFFSET_OF(tear_down));
    CLEANUP(names_writer_free) struct names_writer writer = {0};
    CLEANUP(buffer_free) struct buffer saved = {0};
    names_writer_add(&writer, first, find(fixture, first, NEVER));
    names_writer_add(&writer, second, find(fixture, second, PASSED));
    names_writer_finish(&writer, &saved);
    assert_int_equal(ftruncate(fixture->fd, 0), 0);
    assert_int_equal(pwrite(fixture->fd, saved.data, saved.size, 0), saved.size);

    fixture->module.serial++;
    const bool in_order = first == OFFSET_OF(set_up);
    assert_complete(find(fixture, first, NEVER), in_order ? "set_up" : "tear_down");
    const struct symbol hurried = find(fixture, second, NEVER);
    assert_string_equal(hurried.lines->name, in_order ? "tear_down" : "set_up");
    assert_int_equal(hurried.shortfall, SHORTFALL_CLOSED_EARLY);
    assert_unnamed(fixture, first + 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_answers_outlive_the_descriptor),
        TEST(test_hurried_answer_is_worked_out_again),
        TEST(test_hurry_overrides_any_deadline),
        TEST(test_memory_ebbs_while_no_address_is_new),
        TEST(test_slow_files_are_given_up_soon_after_the_deadline),
        TEST(test_unopened_module_is_tried_again),
        TEST(test_file_with_another_build_id_is_refused),
        TEST(test_truncation_while_in_use),
        TEST(test_anonymous_module),
        TEST(test_many_modules_stay_within_limits),
        TEST(test_many_answers_stay_within_the_cap),
        TEST(test_each_allocation_may_fail),
        TEST(test_a_quarter_of_spare_memory_is_enough),
        TEST(test_files_are_closed_after_a_batch),
        TEST(test_saved_names_stand_in_for_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
