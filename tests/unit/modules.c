/* When the table of modules holds a file, and when it lets go. */
#include "collector/unwind/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include <cmocka.h>

enum { DESCRIPTOR_LIMIT = 64, FILES_MAX = 200 };

static struct modules modules;
static char directory[64];
static struct rlimit first_limit;

static void path_of(int index, char path[MODULE_PATH_MAX])
{
    snprintf(path, MODULE_PATH_MAX, "%s/%d", directory, index);
}

static void set_limit(rlim_t limit)
{
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, first_limit.rlim_max}), 0);
}

static int set_up(void **state)
{
    (void)state;
    snprintf(directory, sizeof directory, "/tmp/pprofd-modules-XXXXXX");
    return mkdtemp(directory) ? getrlimit(RLIMIT_NOFILE, &first_limit) : -1;
}

static int tear_down(void **state)
{
    (void)state;
    modules_free(&modules);
    set_limit(first_limit.rlim_cur);
    char path[MODULE_PATH_MAX];
    for (int i = 0; i < FILES_MAX; i++) {
        path_of(i, path);
        unlink(path);
    }
    return rmdir(directory);
}

/* Each file holds its own path. */
static uint32_t map(int index)
{
    struct module_info info = {.kind = MODULE_ELF};
    path_of(index, info.path);
    const int fd = open(info.path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lseek(fd, 0, SEEK_END) == 0)
        assert_true(dprintf(fd, "%s", info.path) > 0);
    struct file_identity identity;
    assert_true(file_identity_read(fd, &identity));
    return modules_acquire(&modules, &info, &identity, fd);
}

static void assert_opens_as(const struct module *module, const char *expected)
{
    char text[MODULE_PATH_MAX] = "";
    CLEANUP(close_fd) const int fd = modules_open(&modules, module->info.serial);
    assert_true(pread(fd, text, sizeof text - 1, 0) > 0);
    assert_string_equal(text, expected);
}

static void save(struct module *module, char *text, size_t size)
{
    module_begin_naming(module);
    modules_end_naming(&modules, module->info.serial, &(struct buffer){.data = text, .size = size});
}

static void test_file_goes_with_the_last_mapping(void **state)
{
    (void)state;
    const uint32_t number = map(0);
    const struct module *const module = modules_get(&modules, number);
    assert_int_equal(map(0), number);
    modules_pin(&modules, number);
    modules_release(&modules, number);
    assert_false(modules_close_unmapped(&modules));
    assert_true(module->fd >= 0);
    modules_release(&modules, number);
    assert_false(modules_close_unmapped(&modules));
    assert_true(module->fd < 0 && modules.open_count == 0);
    modules_sweep(&modules);
    assert_non_null(modules_get(&modules, number));
    modules_unpin(&modules, number);
    modules_sweep(&modules);
    assert_null(modules_get(&modules, number));
}

static void delete_file(int index)
{
    char path[MODULE_PATH_MAX];
    path_of(index, path);
    assert_int_equal(unlink(path), 0);
}

static void test_file_stays_until_every_frame_is_named(void **state)
{
    (void)state;
    const uint32_t number = map(0);
    struct module *const module = modules_get(&modules, number);
    delete_file(0);
    modules_note_frame(&modules, frame_make(number, 1));
    modules_release(&modules, number);
    assert_true(modules_close_unmapped(&modules));

    module_begin_naming(module);
    modules_note_frame(&modules, frame_make(number, 2));
    assert_false(modules_close_unmapped(&modules));
    modules_end_naming(&modules, module->info.serial, &(struct buffer){.data = "one", .size = 3});
    assert_true(modules_close_unmapped(&modules));
    assert_opens_as(module, module->info.path);

    save(module, "two", 3);
    assert_true(module->fd < 0);
    assert_opens_as(module, "two");
}

static void test_saved_names_are_capped(void **state)
{
    (void)state;
    static char text[SAVED_NAMES_BYTES_MAX / 4] = "names";
    struct module *saved[6];
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        const uint32_t number = map((int)i);
        saved[i] = modules_get(&modules, number);
        modules_release(&modules, number);
        save(saved[i], text, sizeof text);
    }
    assert_int_equal(modules.saved_bytes, SAVED_NAMES_BYTES_MAX);
    assert_opens_as(saved[1], saved[1]->info.path);
    assert_opens_as(saved[2], "names");
}

static void test_deleted_files_are_the_last_to_be_closed(void **state)
{
    (void)state;
    set_limit(DESCRIPTOR_LIMIT);
    struct module *mapped[FILES_MAX];
    for (int i = 0; i < FILES_MAX; i++) {
        mapped[i] = modules_get(&modules, map(i));
        if (i % 20 == 0)
            delete_file(i);
        assert_in_range(modules.open_count, 1, DESCRIPTOR_LIMIT / 4);
    }
    for (int i = 0; i < FILES_MAX; i++) {
        assert_opens_as(mapped[i], mapped[i]->info.path);
        assert_true(modules_file(&modules, mapped[i]) >= 0);
    }
}

static void test_last_descriptors_stay_free(void **state)
{
    (void)state;
    set_limit(DESCRIPTOR_LIMIT);
    int others[DESCRIPTOR_LIMIT], count = 0;
    for (int i = 0; i < 8; i++)
        map(i);
    do
        others[count] = dup(STDERR_FILENO);
    while (others[count++] < DESCRIPTOR_LIMIT - 9);
    for (int i = 8; i < FILES_MAX; i++)
        map(i);
    for (int i = 0; i < 8; i++)
        assert_true((others[count++] = dup(STDERR_FILENO)) >= 0);
    while (count > 0)
        close(others[--count]);
}

static void test_lowered_limit_is_followed(void **state)
{
    (void)state;
    for (int i = 0; i < 100; i++)
        map(i);
    set_limit(DESCRIPTOR_LIMIT);
    modules_close_unmapped(&modules);
    assert_int_equal(modules.open_count, DESCRIPTOR_LIMIT / 4);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_file_goes_with_the_last_mapping),
        TEST(test_file_stays_until_every_frame_is_named),
        TEST(test_saved_names_are_capped),
        TEST(test_deleted_files_are_the_last_to_be_closed),
        TEST(test_last_descriptors_stay_free),
        TEST(test_lowered_limit_is_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
