/* The symbolizer's cache, deadline and limits, and what it does when its files or its memory fail.
 * The module is a copy of this program. */
#include "collector/symbol/symbolizer.h"
#include "collector/base/buffer.h"

#include <dirent.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <cmocka.h>

#define NEVER INT64_MAX
#define PASSED 0

struct fixture {
    struct symbolizer *symbolizer;
    struct module_info module;
    int fd;
    int opens;
    bool refuse;
};

static long calls_until_failure;
static Dwarf_OOM libdw_handler;

static bool fails_now(void)
{
    return calls_until_failure > 0 && --calls_until_failure == 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names.
__typeof__(pages_allocate) __real_pages_allocate, __wrap_pages_allocate;
__typeof__(buffer_append) __real_buffer_append, __wrap_buffer_append;
__typeof__(dwarf_new_oom_handler) __real_dwarf_new_oom_handler, __wrap_dwarf_new_oom_handler;
__typeof__(dwarf_child) __real_dwarf_child, __wrap_dwarf_child;

void *__wrap_pages_allocate(size_t size)
{
    return fails_now() ? NULL : __real_pages_allocate(size);
}

int __wrap_buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    return !buffer->data && fails_now() ? -ENOMEM : __real_buffer_append(buffer, bytes, size);
}

Dwarf_OOM __wrap_dwarf_new_oom_handler(Dwarf *dwarf, Dwarf_OOM handler)
{
    libdw_handler = handler;
    return __real_dwarf_new_oom_handler(dwarf, handler);
}

int __wrap_dwarf_child(Dwarf_Die *entry, Dwarf_Die *child)
{
    if (dwarf_tag(entry) == DW_TAG_compile_unit && fails_now())
        libdw_handler();
    return __real_dwarf_child(entry, child);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int open_copy(void *context, uint64_t serial)
{
    (void)serial;
    struct fixture *const fixture = context;
    fixture->opens++;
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
    assert_false(symbol.hurried);
    assert_string_equal(symbol.lines[symbol.count - 1].name, name);
    assert_non_null(strstr(symbol.lines[symbol.count - 1].file, "symbolizer.c"));
    assert_true(symbol.lines[symbol.count - 1].start_line > 0);
}

static void assert_unnamed(struct fixture *fixture, uint64_t offset)
{
    char expected[64];
    snprintf(expected, sizeof(expected), "copy+0x%lx", offset);
    assert_string_equal(find(fixture, offset, NEVER).lines->name, expected);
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
    assert_true(hurried.hurried);
    assert_complete(find(*state, OFFSET_OF(set_up), NEVER), "set_up");
    assert_string_equal(hurried.lines->name, "set_up");
    assert_string_equal(hurried.lines->file, "");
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
    assert_true(symbolizer_bytes(fixture->symbolizer) > 8 * MIB);
    symbolizer_trim(fixture->symbolizer);
    assert_in_range(symbolizer_bytes(fixture->symbolizer), 1, 8 * MIB);
}

static void test_many_answers_stay_within_the_cap(void **state)
{
    struct fixture *const fixture = *state;
    fixture->refuse = true;
    for (uint64_t offset = 0; offset < 70000; offset++)
        find(fixture, offset, NEVER);
    assert_true(symbolizer_bytes(fixture->symbolizer) > 8 * MIB);
    symbolizer_trim(fixture->symbolizer);
    assert_in_range(symbolizer_bytes(fixture->symbolizer), 0, 8 * MIB);
    assert_unnamed(fixture, 1);
}

static void test_each_allocation_may_fail(void **state)
{
    struct fixture *const fixture = *state;
    long failures = 0;
    for (bool failed = true; failed; failures++) {
        calls_until_failure = failures + 1;
        const struct symbol symbol = find(fixture, OFFSET_OF(set_up), NEVER);
        failed = calls_until_failure == 0;
        calls_until_failure = 0;
        assert_true(symbol.count > 0 && symbol.lines->name[0]);
        symbolizer_trim(fixture->symbolizer);
        assert_complete(find(fixture, OFFSET_OF(set_up), NEVER), "set_up");
        symbolizer_free(fixture->symbolizer);
        fixture->symbolizer = symbolizer_new(open_copy, fixture);
    }
    assert_true(failures > 10);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_answers_outlive_the_descriptor),
        TEST(test_hurried_answer_is_worked_out_again),
        TEST(test_unopened_module_is_tried_again),
        TEST(test_file_with_another_build_id_is_refused),
        TEST(test_truncation_while_in_use),
        TEST(test_anonymous_module),
        TEST(test_many_modules_stay_within_limits),
        TEST(test_many_answers_stay_within_the_cap),
        TEST(test_each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
