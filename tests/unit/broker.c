/* What a broker refuses, and what it does, for processes and files that this test makes. */
#include "daemon/privilege/broker.h"
#include "daemon/privilege/files.h"
#include "daemon/privilege/message.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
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

static int64_t call(int socket, struct message request, void *bytes, size_t size)
{
    struct message reply = {.bytes = bytes, .size = size};
    assert_int_equal(message_send(socket, &request), 0);
    assert_int_equal(message_receive(socket, &reply), 0);
    close_fd(&reply.fd);
    return reply.header.code;
}

static int64_t ask(int socket, int64_t operation, int64_t first, int64_t second, int64_t third)
{
    char bytes[8];
    return call(socket, (struct message){{operation, {first, second, third}}, .fd = -1}, bytes,
                sizeof bytes);
}

static int64_t ask_for_event(int socket, pid_t tid, struct perf_event_attr attributes)
{
    const struct message request = {
        {OPERATION_OPEN_EVENT, {tid, 0}}, &attributes, sizeof attributes, -1};
    return call(socket, request, NULL, 0);
}

static int64_t ask_to_read_stat(int socket, pid_t pid)
{
    char path[32], bytes[4];
    (void)snprintf(path, sizeof path, "/proc/%d/stat", pid);
    CLEANUP(close_fd) const int fd = open(path, O_RDONLY);
    return call(socket, (struct message){{OPERATION_READ, {sizeof bytes}}, .fd = fd}, bytes,
                sizeof bytes);
}

static void test_requests(void **state)
{
    const struct scene *const scene = *state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    if (fork() == 0) {
        close(ends[0]);
        close(scene->lifeline[1]);
        broker_serve(ends[1], &(struct privilege_config){.pid = scene->first});
        _exit(0);
    }
    close(ends[1]);
    CLEANUP(close_fd) const int socket = ends[0];
    assert_int_equal(message_receive(socket, &(struct message){0}), 0);

    assert_int_equal(ask(socket, OPERATION_SIGNAL, scene->first, scene->first, 0), 0);
    assert_int_equal(ask(socket, OPERATION_SIGNAL, scene->first, scene->first, SIGWINCH), -EPERM);
    assert_int_equal(ask(socket, OPERATION_SIGNAL, scene->stranger, scene->stranger, 0), -EPERM);
    assert_int_equal(ask(socket, OPERATION_SIGNAL, scene->first, scene->stranger, 0), -ESRCH);
    assert_int_equal(ask(socket, OPERATION_READ_MEMORY, scene->stranger, 8, (intptr_t)scene),
                     -EPERM);
    assert_int_equal(ask_to_read_stat(socket, scene->first), 4);
    assert_int_equal(ask_to_read_stat(socket, scene->stranger), -EACCES);

    const struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE, .disabled = true};
    assert_int_equal(ask_for_event(socket, scene->stranger, clock), -EACCES);
    assert_int_equal(ask_for_event(socket, -1, clock), -ESRCH);
    assert_int_equal(ask_for_event(socket, 0, clock), -ESRCH);
    const struct perf_event_attr tracepoint = {.type = PERF_TYPE_TRACEPOINT, .disabled = true};
    assert_int_equal(ask_for_event(socket, scene->first, tracepoint), -EACCES);

    assert_int_equal(ask(socket, OPERATION_OPEN_EVENT, scene->first, 0, 0), -EINVAL);
    const struct perf_event_attr trap = {.type = PERF_TYPE_SOFTWARE, .sigtrap = true};
    assert_int_equal(ask_for_event(socket, scene->first, trap), -EACCES);
    assert_int_equal(ask(socket, OPERATION_OPEN_SIGNALLER, scene->first, SIGWINCH, 0), -EPERM);
    assert_int_equal(ask(socket, OPERATION_CLOSE_SIGNALLER, ends[1], 0, 0), -EBADF);
    assert_int_equal(ask(socket, OPERATION_REFRESH_SIGNALLER, -1, 1, 0), -EBADF);
    assert_int_equal(ask(socket, OPERATION_STEP, 0, 0, 0), -EINVAL);
    assert_int_equal(ask(socket, -1, 0, 0, 0), -ENOSYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_descendants_are_targets),
        cmocka_unit_test(test_files_in_proc),
        cmocka_unit_test(test_other_files),
        cmocka_unit_test(test_requests),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
