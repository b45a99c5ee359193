/* Profile parameters, as people type them and as they get them wrong. */
#include "web/query.h"

#include "collector/base/clock.h"
#include "tests/unit/support/parameter_list.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define NOW_NS (1700000000 * SECOND_NS) /* 2023-11-14T22:13:20Z */

static int parse(const char *route, const char *text, struct query *query, struct reason *why)
{
    struct parameter_list list;
    parameter_list_split(&list, text, strlen(text));
    return query_parse(profile_type_named(route), (struct parameters){parameter_list_find, &list},
                       NOW_NS, query, why);
}

static struct query accepted(const char *route, const char *text)
{
    struct query query;
    struct reason why;
    if (parse(route, text, &query, &why) < 0)
        fail_msg("%s?%s: %s", route, text, why.text);
    return query;
}

static void test_windows(void **state)
{
    (void)state;
    static const char *const thirty[] = {
        "", "seconds=0", "seconds= ", "seconds= 30S", "a=b", "seconds=0.5m&seconds=1"};
    for (size_t i = 0; i < COUNT_OF(thirty); i++)
        assert_int_equal(accepted("profile", thirty[i]).profile.duration_ns, 30 * SECOND_NS);
    const struct query query = accepted("wall", "seconds=1h&hz=250&pid=7&signal=TRUE&full=1");
    assert_int_equal(query.profile.kind, PROFILE_WALL);
    assert_int_equal(query.profile.duration_ns, 3600 * SECOND_NS);
    assert_int_equal(query.profile.hz, 250);
    assert_int_equal(query.profile.pid, 7);
    assert_true(query.profile.signal && query.options.full);
}

static void test_any_two_of_from_to_and_seconds(void **state)
{
    (void)state;
    static const char *const same[] = {
        "from=-5m&to=-4m",
        "from=-300s&seconds=1m",
        "to=1699999760&seconds=60",
        "from=2023-11-14T22:08:20Z&to=2023-11-15T00:09:20 02:00",
    };
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        const struct profile_query query = accepted("profile", same[i]).profile;
        assert_int_equal(query.from_unix_ns, NOW_NS - 300 * SECOND_NS);
        assert_int_equal(query.to_unix_ns, NOW_NS - 240 * SECOND_NS);
        assert_int_equal(query.duration_ns, 0);
    }
    assert_int_equal(accepted("profile", "from=-1s").profile.to_unix_ns, NOW_NS);
    assert_true(accepted("profile", "from=-1s").profile.until_now);
    assert_true(accepted("profile", "from=-1s&to=now").profile.until_now);
    assert_false(accepted("profile", "from=-2s&to=-1s").profile.until_now);
    assert_int_equal(accepted("heap", "to=-1m").profile.from_unix_ns, 0);
    assert_int_not_equal(accepted("heap", "from=0&to=-1m").profile.from_unix_ns, 0);
    assert_int_equal(accepted("mutex", "from=-3h&seconds=2h").profile.to_unix_ns,
                     NOW_NS - 3600 * SECOND_NS);
    assert_int_equal(accepted("mutex", "from=-3h&seconds=2h").delta_ns, 0);
}

static void test_deltas_and_formats(void **state)
{
    (void)state;
    const struct query delta = accepted("mutex", "seconds=2");
    assert_int_equal(delta.delta_ns, 2 * SECOND_NS);
    assert_int_equal(delta.profile.duration_ns, 0);
    assert_int_equal(accepted("goroutine", "seconds=2").delta_ns, 0);
    assert_int_equal(accepted("goroutine", "debug=2").options.format, FORMAT_THREAD_DUMP);
    assert_int_equal(accepted("heap", "debug=2").options.format, FORMAT_GROUPED);
    assert_int_equal(accepted("heap", "debug=0").options.format, FORMAT_PPROF);
    assert_int_equal(accepted("profile", "debug=1").options.format, FORMAT_PPROF);
    assert_int_equal(accepted("profile", "format=Folded").options.value_index, 0);
    assert_int_equal(accepted("heap", "format=folded").options.value_index, 3);
    assert_int_equal(accepted("heap", "format=folded&sample_index=2").options.value_index, 2);
}

static void test_refusals_name_their_cause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"profile", "seconds=-1", "seconds=-1"},
        {"profile", "seconds=3601", "limit of 3600"},
        {"profile", "seconds=99999999999999999999", "limit of 3600"},
        {"profile", "hz=0", "hz=0"},
        {"profile", "pid=me", "pid=me"},
        {"profile", "full=perhaps", "full=perhaps"},
        {"profile", "format=svg", "pprof or folded"},
        {"profile", "from=yesterday", "from=yesterday"},
        {"profile", "from=-1m&to=-2m", "earlier"},
        {"profile", "from=1800000000", "past"},
        {"profile", "to=-1m", "needs from"},
        {"profile", "from=-2m&to=-1m&seconds=5", "not all three"},
        {"profile", "from=-2m&hz=10", "hz"},
        {"threads", "from=-2m", "no history"},
        {"allocs", "to=-1m", "needs from"},
        {"heap", "seconds=0", "above 0"},
        {"heap", "seconds=1&debug=1", "debug"},
        {"heap", "format=folded&debug=1", "not both"},
        {"block", "format=folded&sample_index=cpu", "one of contentions delay"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct query query;
        struct reason why = {""};
        if (parse(cases[i][0], cases[i][1], &query, &why) != -EINVAL ||
            !strstr(why.text, cases[i][2]))
            fail_msg("%s?%s gave \"%s\"", cases[i][0], cases[i][1], why.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_windows),
        cmocka_unit_test(test_any_two_of_from_to_and_seconds),
        cmocka_unit_test(test_deltas_and_formats),
        cmocka_unit_test(test_refusals_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
