/* Values as people type them, and the mistakes that must not pass for values. */
#include "collector/base/parse.h"

#include "collector/base/instant.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include <cmocka.h>

#define SECONDS(count) ((int64_t)(count)*1000000000)

static const int64_t UNTOUCHED = -12345;
static const int64_t NOW_NS = SECONDS(1700000000);

struct example {
    const char *text;
    int64_t value; /* or a negative errno */
};

static void check(int (*parse)(const char *, int64_t *), const struct example *examples)
{
    for (; examples->text; examples++) {
        int64_t value = UNTOUCHED;
        const int error = parse(examples->text, &value);
        if ((error ? error : value) != examples->value || (error && value != UNTOUCHED))
            fail_msg("\"%s\" gave %lld with error %d", examples->text, (long long)value, error);
    }
}

static int parse_percent(const char *text, int64_t *value)
{
    return parse_integer(text, 0, 100, value);
}

static void integers(void **state)
{
    (void)state;
    check(parse_percent, (const struct example[]){{"0", 0},
                                                  {" 100\r\n", 100},
                                                  {"+7", 7},
                                                  {"010", 10},
                                                  {"101", -ERANGE},
                                                  {"-1", -ERANGE},
                                                  {"18446744073709551617", -ERANGE},
                                                  {"", -EINVAL},
                                                  {"1 2", -EINVAL},
                                                  {"0x1", -EINVAL},
                                                  {"1.0", -EINVAL},
                                                  {"--1", -EINVAL},
                                                  {0}});
    int64_t value;
    assert_int_equal(parse_integer("-9223372036854775808", INT64_MIN, 0, &value), 0);
    assert_true(value == INT64_MIN);
}

static int parse_bit(const char *text, int64_t *value)
{
    bool bit;
    const int error = parse_boolean(text, &bit);
    if (!error)
        *value = bit;
    return error;
}

static void booleans(void **state)
{
    (void)state;
    check(parse_bit, (const struct example[]){{"1", 1},
                                              {" TRUE ", 1},
                                              {"Yes", 1},
                                              {"on", 1},
                                              {"0", 0},
                                              {"false", 0},
                                              {"NO", 0},
                                              {"off\n", 0},
                                              {"", -EINVAL},
                                              {"2", -EINVAL},
                                              {"only", -EINVAL},
                                              {0}});
}

static void durations(void **state)
{
    (void)state;
    check(parse_duration, (const struct example[]){{"30", SECONDS(30)},
                                                   {"0", 0},
                                                   {"0.5", 500000000},
                                                   {".25", 250000000},
                                                   {"250ms", 250000000},
                                                   {" 30 S\r\n", SECONDS(30)},
                                                   {"2M", SECONDS(120)},
                                                   {"15min", SECONDS(900)},
                                                   {"1.5h", SECONDS(5400)},
                                                   {"1m30s", SECONDS(90)},
                                                   {"1h 2m", SECONDS(3720)},
                                                   {"0.1234567899", 123456789},
                                                   {"", -EINVAL},
                                                   {"-1", -EINVAL},
                                                   {"1h30", -EINVAL},
                                                   {"1 2s", -EINVAL},
                                                   {"0,5", -EINVAL},
                                                   {"1e3", -EINVAL},
                                                   {"s", -EINVAL},
                                                   {"nan", -EINVAL},
                                                   {"1month", -EINVAL},
                                                   {"9223372037", -ERANGE},
                                                   {"2000000h2000000h", -ERANGE},
                                                   {"99999999999999999999", -ERANGE},
                                                   {0}});
}

static void sizes(void **state)
{
    (void)state;
    check(parse_size, (const struct example[]){{"1", 1},
                                               {"512B", 512},
                                               {"64k", 65536},
                                               {"64 KB", 65536},
                                               {"1MiB", 1048576},
                                               {"1.5m", 1572864},
                                               {"2g", 2147483648},
                                               {"1k1", -EINVAL},
                                               {"k", -EINVAL},
                                               {"-1", -EINVAL},
                                               {"9999999999g", -ERANGE},
                                               {0}});
}

static int parse_signal(const char *text, int64_t *value)
{
    int number;
    const int error = parse_realtime_signal(text, &number);
    if (!error)
        *value = number;
    return error;
}

static void signals(void **state)
{
    (void)state;
    check(parse_signal, (const struct example[]){{"57", 57},
                                                 {"RTMIN+3", SIGRTMIN + 3},
                                                 {" sigrtmax-2 ", SIGRTMAX - 2},
                                                 {"RTMIN", SIGRTMIN},
                                                 {"SIGRTMAX", SIGRTMAX},
                                                 {"27", -ERANGE},
                                                 {"32", -ERANGE},
                                                 {"65", -ERANGE},
                                                 {"RTMIN-1", -ERANGE},
                                                 {"RTMAX+1", -ERANGE},
                                                 {"RTMIN3", -EINVAL},
                                                 {"SIGPROF", -EINVAL},
                                                 {"", -EINVAL},
                                                 {0}});
}

static int parse_moment(const char *text, int64_t *unix_ns)
{
    return parse_instant(text, NOW_NS, unix_ns);
}

static void instants(void **state)
{
    (void)state;
    check(parse_moment, (const struct example[]){{" NOW ", NOW_NS},
                                                 {"-90s", NOW_NS - SECONDS(90)},
                                                 {"now-5m", NOW_NS - SECONDS(300)},
                                                 {"-30", NOW_NS - SECONDS(30)},
                                                 {"1700000000.5", NOW_NS + 500000000},
                                                 {"2023-11-14T22:13:20Z", NOW_NS},
                                                 {"2023-11-14 22:13:20.25z", NOW_NS + 250000000},
                                                 {"2023-11-15T03:43:20+05:30", NOW_NS},
                                                 {"2023-11-15T03:43:20 05:30", NOW_NS},
                                                 {"2023-11-14T14:13:20-0800", NOW_NS},
                                                 {"2023-11-14T22:13:20", -EINVAL},
                                                 {"2023-02-29T00:00:00Z", -EINVAL},
                                                 {"2100-02-29T00:00:00Z", -EINVAL},
                                                 {"2023-00-01T00:00:00Z", -EINVAL},
                                                 {"2023-11-14T24:00:00Z", -EINVAL},
                                                 {"5m", -EINVAL},
                                                 {"now5", -EINVAL},
                                                 {"", -EINVAL},
                                                 {"1969-12-31T23:59:59Z", -ERANGE},
                                                 {"9999-01-01T00:00:00Z", -ERANGE},
                                                 {"1700000000000", -ERANGE},
                                                 {"-999999h", -ERANGE},
                                                 {0}});
}

static void dates_agree_with_the_c_library(void **state)
{
    (void)state;
    for (time_t moment = 0; moment < 9000000000; moment += 1000003) {
        char text[32], ours[INSTANT_TEXT_MAX];
        struct tm parts;
        strftime(text, sizeof text, "%FT%TZ", gmtime_r(&moment, &parts));
        check(parse_moment, (const struct example[]){{text, SECONDS(moment)}, {0}});
        assert_string_equal(instant_format(SECONDS(moment), ours), text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers),
        cmocka_unit_test(booleans),
        cmocka_unit_test(durations),
        cmocka_unit_test(sizes),
        cmocka_unit_test(signals),
        cmocka_unit_test(instants),
        cmocka_unit_test(dates_agree_with_the_c_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
