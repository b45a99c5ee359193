/* The web module's side of its contract with the agent: stopping, moving, draining, ending. */
#include "web/web.h"

#include "tests/unit/support/made_up_service.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sanitizer/allocator_interface.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

#include <cmocka.h>

static const struct web_module *const module = &pprofd_web_module;

static struct {
    struct made_up_service made_up;
    struct settings settings;
    int listener;
    struct web *web;
    pthread_t thread;
} server;

static int set_up(void **state)
{
    (void)state;
    struct reason why;
    made_up_service_open(&server.made_up, "/dev/null");
    assert_int_equal(listen_address_parse("127.0.0.1:0", &server.settings.listen, &why), 0);
    server.listener = listen_open(&server.settings.listen, &why);
    const struct web_config config = {.service = &server.made_up.service,
                                      .settings = &server.settings,
                                      .token = "",
                                      .listener = server.listener};
    return module->create(&config, &server.web, &why);
}

static int tear_down(void **state)
{
    (void)state;
    module->destroy(server.web);
    made_up_service_close(&server.made_up);
    /* The listener stays its owner's. */
    return server.made_up.open != 0 || close(server.listener) < 0;
}

static void *run(void *web)
{
    module->run(web);
    return NULL;
}

static void start(void)
{
    assert_int_equal(pthread_create(&server.thread, NULL, run, server.web), 0);
}

static void stop_serving(void)
{
    module->interrupt(server.web);
    assert_int_equal(pthread_join(server.thread, NULL), 0);
}

static int open_window(const char *seconds)
{
    const struct listen_address *const address = &server.settings.listen;
    const int open_before = server.made_up.open;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&address->socket, address->size), 0);
    assert_true(dprintf(fd, "GET /debug/pprof/profile?seconds=%s HTTP/1.0\r\n\r\n", seconds) > 0);
    /* A short window can open and end while this thread waits for a CPU. */
    while (server.made_up.open == open_before && poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1) == 0)
        continue;
    return fd;
}

static void assert_answered(int fd, int flags)
{
    char status[sizeof "HTTP/1.1 200"] = "";
    (void)recv(fd, status, sizeof status - 1, flags);
    assert_string_equal(status, "HTTP/1.1 200");
    close(fd);
}

static atomic_int allocations;

static void count_allocation(const volatile void *pointer, size_t size)
{
    (void)pointer, (void)size;
    allocations++;
}

static void ignore_free(const volatile void *pointer)
{
    (void)pointer;
}

/* Also shows that an interruption holds until the next run. */
static void test_nothing_is_allocated_without_a_client(void **state)
{
    (void)state;
    __sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_free);
    loop_turn(&server.web->loop, monotonic_ns() + 50 * MILLISECOND_NS);
    module->interrupt(server.web);
    module->run(server.web);
    module->drain(server.web, SECOND_NS);
    assert_int_equal(allocations, 0);
    void *volatile proof = malloc(1);
    free(proof);
    assert_int_not_equal(allocations, 0);
}

static void test_a_request_carries_on_in_another_thread(void **state)
{
    (void)state;
    start();
    const int client = open_window("0.5");
    stop_serving();
    start();
    assert_answered(client, MSG_WAITALL);
    stop_serving();
}

static void test_drain_answers_what_has_finished_and_destroy_ends_the_rest(void **state)
{
    (void)state;
    start();
    const int unfinished = open_window("1h");
    const int finished = open_window("0.5");
    stop_serving();
    usleep(500 * 1000);
    module->drain(server.web, 10 * SECOND_NS);
    assert_answered(finished, MSG_DONTWAIT);
    assert_int_equal(server.made_up.open, 1);
    module->destroy(server.web);
    server.web = NULL;
    char byte;
    assert_true(recv(unfinished, &byte, 1, 0) >= 0);
    close(unfinished);
}

static void test_write_profile(void **state)
{
    (void)state;
    CLEANUP(snapshot_free) struct snapshot snapshot = {.kind = PROFILE_HEAP, .period = 1};
    const int32_t node = snapshot_add_node(&snapshot, frame_marker(MARKER_LOST), SNAPSHOT_NO_NODE);
    snapshot_add_sample(&snapshot, &(struct snapshot_sample){.node = node, .values = {1}});
    assert_int_equal(module->write_profile(&server.made_up.service, &snapshot, -1), -EBADF);
    const int fd = memfd_create("profile", MFD_CLOEXEC);
    assert_int_equal(module->write_profile(&server.made_up.service, &snapshot, fd), 0);
    lseek(fd, 0, SEEK_SET);
    gzFile file = gzdopen(fd, "r");
    char bytes[1024];
    const int size = gzread(file, bytes, sizeof bytes);
    assert_false(gzdirect(file));
    assert_int_equal(gzclose(file), Z_OK);
    assert_non_null(memmem(bytes, (size_t)size, "inuse_space", strlen("inuse_space")));
    assert_non_null(memmem(bytes, (size_t)size, "[lost]", strlen("[lost]")));
}

#define SERVER_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVER_TEST(test_nothing_is_allocated_without_a_client),
        SERVER_TEST(test_a_request_carries_on_in_another_thread),
        SERVER_TEST(test_drain_answers_what_has_finished_and_destroy_ends_the_rest),
        SERVER_TEST(test_write_profile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
