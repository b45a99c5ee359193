/* The memory to spare, from a made-up /proc and made-up cgroups. */
#include "collector/symbol/spare_memory.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cmocka.h>

static char top[PATH_MAX];
static int proc;

PRINTF_LIKE(2, 3) static void put(const char *name, const char *format, ...)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", name);
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdirat(proc, path, 0700);
        *slash = '/';
    }
    CLEANUP(close_fd)
    const int fd = openat(proc, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    va_list arguments;
    va_start(arguments, format);
    assert_true(vdprintf(fd, format, arguments) > 0);
    va_end(arguments);
}

static int set_up(void **state)
{
    (void)state;
    snprintf(top, sizeof top, "/tmp/pprofd-spare-XXXXXX");
    proc = mkdtemp(top) ? open(top, O_PATH | O_CLOEXEC) : -1;
    put("meminfo", "MemTotal: 9000000 kB\nMemAvailable:    8388608 kB\n");
    put("thread-self/status", "VmSize:\t 4096 kB\nRssAnon:\t 1024 kB\nVmData:\t 2048 kB\n");
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    close(proc);
    return nftw(top, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static uint64_t spare(void)
{
    struct memory_gauge gauge = memory_gauge_make(proc);
    return memory_gauge_spare(&gauge);
}

static void put_version_2(void)
{
    put("thread-self/cgroup", "0::/slice/unit\n");
    put("thread-self/mountinfo",
        "1 0 0:1 / / rw - ext4 /dev/root rw\n"
        "2 1 0:2 / %s/with\\040space rw shared:9 - cgroup2 cgroup2 rw\n",
        top);
    put("with space/slice/unit/memory.current", "%zu\n", 60 * MIB);
    put("with space/slice/unit/memory.max", "%zu\n", 100 * MIB);
    put("with space/slice/unit/memory.high", "max\n");
}

static void test_machine_alone(void **state)
{
    (void)state;
    assert_int_equal(spare(), 8192 * MIB);
}

static void test_version_2(void **state)
{
    (void)state;
    put_version_2();
    assert_int_equal(spare(), 40 * MIB);
    put("with space/slice/unit/memory.stat", "anon 1\ninactive_file %zu\nactive_file %zu\n",
        8 * MIB, 2 * MIB);
    assert_int_equal(spare(), 50 * MIB);
    put("with space/slice/unit/memory.high", "%zu\n", 80 * MIB);
    assert_int_equal(spare(), 30 * MIB);
    put("with space/slice/memory.current", "%zu\n", 990 * MIB);
    put("with space/slice/memory.max", "%zu\n", 1000 * MIB);
    assert_int_equal(spare(), 10 * MIB);
    put("with space/slice/memory.max", "%zu\n", 900 * MIB);
    assert_int_equal(spare(), 0);
}

static void test_version_2_in_its_own_namespace(void **state)
{
    (void)state;
    put("thread-self/cgroup", "0::/\n");
    put("thread-self/mountinfo", "2 1 0:2 / %s/root rw - cgroup2 cgroup rw\n", top);
    put("root/memory.current", "%zu\n", 60 * MIB);
    put("root/memory.max", "%zu\n", 64 * MIB);
    assert_int_equal(spare(), 4 * MIB);
}

/* As in a container, whose mount starts at its own group. */
static void test_version_1_beside_version_2(void **state)
{
    (void)state;
    put("thread-self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/box\n0::/\n");
    put("thread-self/mountinfo",
        "2 1 0:2 /docker/box %s/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "3 1 0:3 /docker/bo %s/cpu rw - cgroup cgroup rw,memory\n"
        "4 1 0:3 /docker/box %s/memory rw - cgroup cgroup rw,memory\n",
        top, top, top);
    put("memory/memory.usage_in_bytes", "%zu\n", 60 * MIB);
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(spare(), 8192 * MIB);
    put("memory/memory.limit_in_bytes", "%zu\n", 100 * MIB);
    assert_int_equal(spare(), 40 * MIB);
    put("memory/memory.stat",
        "inactive_file 1\nhierarchical_memory_limit %zu\ntotal_inactive_file %zu\n", 70 * MIB,
        5 * MIB);
    assert_int_equal(spare(), 15 * MIB);
}

static void test_limit_is_remembered_after_chroot(void **state)
{
    (void)state;
    put_version_2();
    struct memory_gauge gauge = memory_gauge_make(proc);
    put("thread-self/mountinfo", "1 0 0:1 /jail / rw - ext4 /dev/root rw\n");
    assert_int_equal(memory_gauge_spare(&gauge), 99 * MIB);
}

/* The limits are real, and far beyond what a sanitizer maps. */
static void test_rlimits(void **state)
{
    (void)state;
    static const struct {
        int resource;
        size_t used;
    } cases[] = {{RLIMIT_AS, 4 * MIB}, {RLIMIT_DATA, 2 * MIB}};
    put("meminfo", "MemTotal: 1 kB\n");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rlimit before;
        const rlim_t limit = (rlim_t)1 << 56;
        assert_int_equal(getrlimit(cases[i].resource, &before), 0);
        assert_int_equal(setrlimit(cases[i].resource, &(struct rlimit){limit, before.rlim_max}), 0);
        assert_int_equal(spare(), limit - cases[i].used);
        assert_int_equal(setrlimit(cases[i].resource, &before), 0);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_machine_alone),
        TEST(test_version_2),
        TEST(test_version_2_in_its_own_namespace),
        TEST(test_version_1_beside_version_2),
        TEST(test_limit_is_remembered_after_chroot),
        TEST(test_rlimits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
