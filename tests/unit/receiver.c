/* A receiver's queue keeps within its bounds, and counts what it drops. Nothing is sent. */
#include "daemon/push/receiver.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>

#include <cmocka.h>

enum { BODIES = 50 };

static void test_full_queue_drops_the_oldest_and_says_so(void **state)
{
    (void)state;
    static const struct settings settings = {.push_pyroscope.url = "http://127.0.0.1"};
    static struct receiver receiver;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct reporter reporter = {.socket = ends[0]};
    assert_int_equal(
        receiver_open(&receiver, PUSH_PYROSCOPE, &settings, NULL, &reporter, &(struct reason){""}),
        0);
    CLEANUP(buffer_free) struct buffer body = {0};
    assert_non_null(buffer_extend(&body, MIB));
    for (int i = 0; i < BODIES; i++)
        receiver_add(&receiver, 0, &body);
    assert_in_range(reporter.report.figures[PUSH_QUEUED_BYTES][PUSH_PYROSCOPE], 31 * MIB, 32 * MIB);
    receiver_close(&receiver);

    struct push_report report;
    assert_int_equal(recv(ends[1], &report, sizeof report, MSG_DONTWAIT), sizeof report);
    assert_string_equal(report.notice.text, "dropped 19 profiles for Pyroscope at "
                                            "http://127.0.0.1:80: the queue is full");
    assert_int_equal(recv(ends[1], &report, sizeof report, MSG_DONTWAIT), sizeof report);
    assert_int_equal(report.figures[PUSH_DROPPED][PUSH_PYROSCOPE], BODIES);
    assert_int_equal(report.figures[PUSH_QUEUED_BYTES][PUSH_PYROSCOPE], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_full_queue_drops_the_oldest_and_says_so)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
