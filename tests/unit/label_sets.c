/* Label sets against a plain model, at their limits, and from several threads at once. */
#include "collector/channel/label_sets.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static struct label_sets sets;

static int empty_sets(void **state)
{
    (void)state;
    memset(&sets, 0, sizeof sets);
    return 0;
}

/* Returns null if every change gave the text that the model did. */
static void *follow_model(void *seed)
{
    static const char *const keys[] = {"a", "ab", "b", "route_of_the_request"};
    static const char *const values[] = {NULL, "", "x", "b=x", "/a/long/path/1", "/a/long/path/2"};
    const char *model[COUNT_OF(keys)] = {0};
    uint32_t set = 0;
    for (uint64_t i = 0; i < 20000; i++) {
        const uint64_t random = hash_word(i + ((uintptr_t)seed << 32));
        const size_t key = random % COUNT_OF(keys);
        model[key] = values[(random >> 8) % COUNT_OF(values)];
        char expected[LABEL_SET_BYTES_MAX] = "", *end = expected;
        for (size_t k = 0; k < COUNT_OF(keys); k++)
            if (model[k] && model[k][0])
                end = stpcpy(stpcpy(stpcpy(stpcpy(end, keys[k]), "="), model[k]), "\n");
        if (label_sets_change(&sets, &set, keys[key], model[key]) != 0 ||
            strcmp(label_sets_text(&sets, set), expected) != 0)
            return &sets;
    }
    return NULL;
}

static void threads_agree_with_a_model(void **state)
{
    (void)state;
    pthread_t threads[3];
    for (uintptr_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, follow_model, (void *)i), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *failed;
        assert_int_equal(pthread_join(threads[i], &failed), 0);
        assert_null(failed);
    }
}

static void bad_keys_change_nothing(void **state)
{
    (void)state;
    char long_key[LABEL_KEY_MAX + 2] = "";
    memset(long_key, 'k', LABEL_KEY_MAX + 1);
    const char *const keys[] = {NULL, "", "a=b", "a\n", "state", "pid", "pprof::base", long_key};
    uint32_t set = 0;
    assert_int_equal(label_sets_change(&sets, &set, "a", "b=c"), 0);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_int_equal(label_sets_change(&sets, &set, keys[i], "c"), -EINVAL);
    assert_string_equal(label_sets_text(&sets, set), "a=b=c\n");
}

static void limits_show_as_overflow(void **state)
{
    (void)state;
    char key[LABEL_KEY_MAX + 1] = "", value[LABEL_VALUE_MAX + 2] = "";
    memset(value, 'v', LABEL_VALUE_MAX + 1);
    uint32_t set = 0;
    assert_int_equal(label_sets_change(&sets, &set, "a", value), -E2BIG);
    assert_string_equal(label_sets_text(&sets, set), "a=[overflow]\n");
    set = 0;
    for (int i = 0; i <= LABELS_MAX; i++) {
        memset(key, 'a' + i, LABEL_KEY_MAX);
        assert_int_equal(label_sets_change(&sets, &set, key, value + 1),
                         i < LABELS_MAX ? 0 : -E2BIG);
    }
    assert_string_equal(label_sets_text(&sets, set), "labels=[overflow]\n");
    assert_int_equal(sets.overflows, 2);
}

static void a_full_table_still_says_so(void **state)
{
    (void)state;
    uint32_t set = 0;
    int error = 0;
    for (int i = 0; i < 2 * LABEL_SETS_MAX; i++) {
        char key[16];
        (void)snprintf(key, sizeof key, "k%d", i);
        set = 0;
        error = label_sets_change(&sets, &set, key, "v");
        assert_int_equal(error != 0, strstr(label_sets_text(&sets, set), "=[overflow]") != NULL);
    }
    assert_int_equal(error, -ENOSPC);
    assert_string_equal(label_sets_text(&sets, set), "labels=[overflow]\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(threads_agree_with_a_model, empty_sets),
        cmocka_unit_test_setup(bad_keys_change_nothing, empty_sets),
        cmocka_unit_test_setup(limits_show_as_overflow, empty_sets),
        cmocka_unit_test_setup(a_full_table_still_says_so, empty_sets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
