/* What a broker refuses, and what it does, for processes and files that this test makes. */
#include "daemon/privilege/files.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cmocka.h>

struct scene {
    int lifeline[2]; /* each process ends when this is closed */
    pid_t first, child, stranger;
    char directory[32];
    int directory_fd;
    struct targets targets;
};

static void await_end(const struct scene *scene)
{
    close(scene->lifeline[1]);
    char byte;
    (void)!read(scene->lifeline[0], &byte, 1);
    wait(NULL);
    _exit(0);
}

static pid_t start_parent(const struct scene *scene, pid_t *child)
{
    int report[2];
    assert_int_equal(pipe(report), 0);
    const pid_t parent = fork();
    if (parent == 0) {
        const pid_t pid = fork();
        if (pid > 0)
            (void)!write(report[1], &pid, sizeof pid);
        await_end(scene);
    }
    assert_int_equal(read(report[0], child, sizeof *child), sizeof *child);
    close(report[0]);
    close(report[1]);
    return parent;
}

static int set_up(void **state)
{
    static struct scene scene = {.directory = "/tmp/pprofd-broker-XXXXXX"};
    assert_int_equal(pipe(scene.lifeline), 0);
    start_parent(&scene, &scene.stranger);
    scene.first = start_parent(&scene, &scene.child);
    assert_non_null(mkdtemp(scene.directory));
    scene.directory_fd = open(scene.directory, O_PATH);
    assert_int_equal(targets_open(&scene.targets, scene.first, true), 0);
    /* As if the broker had started after all of them. */
    scene.targets.own_start = UINT64_MAX;
    *state = &scene;
    return 0;
}

static int tear_down(void **state)
{
    const struct scene *const scene = *state;
    close(scene->lifeline[1]);
    while (wait(NULL) > 0)
        continue;
    return rmdir(scene->directory);
}

static int try_open(struct scene *scene, const char *path, int flags)
{
    const int fd = files_open(&scene->targets, scene->directory_fd, path, flags);
    close_fd(&fd);
    return MINIMUM(fd, 0);
}

static int try_proc(struct scene *scene, pid_t pid, const char *name, int flags)
{
    char path[96];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return try_open(scene, path, flags);
}

static int try_file(struct scene *scene, const char *name, const void *bytes, size_t size)
{
    const int fd = openat(scene->directory_fd, name, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(write(fd, bytes, size), size);
    close(fd);
    const int result = try_open(scene, name, O_RDONLY);
    unlinkat(scene->directory_fd, name, 0);
    return result;
}

static void test_only_descendants_are_targets(void **state)
{
    struct scene *const scene = *state;
    assert_int_equal(targets_check(&scene->targets, scene->child), 0);
    assert_int_equal(targets_check(&scene->targets, scene->first), 0);
    assert_int_equal(targets_check(&scene->targets, scene->stranger), -EACCES);
    assert_int_equal(targets_check(&scene->targets, getpid()), -EACCES);
    assert_int_equal(targets_check(&scene->targets, -1), -ESRCH);
    assert_int_equal(targets_check(&scene->targets, INT32_MAX), -ESRCH);

    static struct targets alone;
    assert_int_equal(targets_open(&alone, scene->first, false), 0);
    assert_int_equal(targets_check(&alone, scene->first), 0);
    assert_int_equal(targets_check(&alone, scene->child), -EACCES);
}

static void test_files_in_proc(void **state)
{
    struct scene *const scene = *state;
    assert_int_equal(try_proc(scene, scene->child, "maps", O_RDONLY), 0);
    assert_int_equal(try_proc(scene, scene->child, "task", O_RDONLY | O_DIRECTORY), 0);
    assert_int_equal(try_proc(scene, scene->child, "exe", O_RDONLY), 0);
    assert_int_equal(try_proc(scene, scene->child, "root", O_PATH), 0);
    assert_int_equal(try_proc(scene, scene->child, "root", O_RDONLY), -EACCES);
    assert_int_equal(try_proc(scene, scene->child, "cwd", O_PATH), -EACCES);
    assert_int_equal(try_proc(scene, scene->child, "comm", O_RDWR), -EACCES);
    assert_int_equal(try_proc(scene, scene->child, "../version", O_RDONLY), -EACCES);
    assert_int_equal(try_proc(scene, scene->stranger, "maps", O_RDONLY), -EACCES);
    assert_int_equal(try_proc(scene, scene->stranger, "root", O_PATH), -EACCES);
    char around[48];
    (void)snprintf(around, sizeof around, "root/proc/%d/maps", scene->stranger);
    assert_int_equal(try_proc(scene, scene->child, around, O_RDONLY), -EACCES);
}

static void test_other_files(void **state)
{
    struct scene *const scene = *state;
    Elf64_Ehdr header = {.e_ident = ELFMAG, .e_type = ET_DYN};
    assert_int_equal(try_file(scene, "library", &header, sizeof header), 0);
    header.e_type = ET_CORE;
    assert_int_equal(try_file(scene, "core", &header, sizeof header), -EACCES);
    assert_int_equal(try_file(scene, "notes", "text", 4), -EACCES);
    assert_int_equal(try_file(scene, "perf-12.map", "1 1 f\n", 6), 0);
    assert_int_equal(try_open(scene, ".", O_PATH), -EACCES);

    assert_int_equal(symlinkat("notes", scene->directory_fd, "perf-13.map"), 0);
    assert_int_equal(try_file(scene, "perf-13.map", "text", 4), -EACCES);
    unlinkat(scene->directory_fd, "notes", 0);
    assert_int_equal(mkfifoat(scene->directory_fd, "pipe", 0600), 0);
    assert_int_equal(try_open(scene, "pipe", O_RDONLY), -EACCES);
    unlinkat(scene->directory_fd, "pipe", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_descendants_are_targets),
        cmocka_unit_test(test_files_in_proc),
        cmocka_unit_test(test_other_files),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
