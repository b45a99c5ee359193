/* Which Host and Authorization headers pass. */
#include "web/guard.h"

#include "collector/base/settings.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void test_hosts(void **state)
{
    (void)state;
    static const char *const local[] = {
        "localhost",    "LocalHost.:6060", "app.localhost",        "10.1.2.3",
        "127.0.0.1:1 ", "[::1]",           "[::ffff:127.0.0.1]:80"};
    static const char *const foreign[] = {"",
                                          "example",
                                          "localhost.example",
                                          "notlocalhost",
                                          "127.0.0.1.example",
                                          "[::1",
                                          "[::1].example",
                                          "[localhost]",
                                          "localhost:x",
                                          "localhost:1@example",
                                          "localhost..",
                                          "example:localhost"};
    assert_true(guard_host_is_local(NULL));
    for (size_t i = 0; i < COUNT_OF(local); i++)
        if (!guard_host_is_local(local[i]))
            fail_msg("%s was refused", local[i]);
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (guard_host_is_local(foreign[i]))
            fail_msg("%s passed", foreign[i]);
}

static void test_tokens(void **state)
{
    (void)state;
    /* In base 64: ":Key", "me:Key"; "Key:", "Key", ":Key\0", ":Keys". */
    static const char *const right[] = {"Bearer Key", "bearer   Key ",
                                        "Basic OktleQ==", "BASIC bWU6S2V5"};
    static const char *const wrong[] = {"",
                                        "Key",
                                        "Bearer",
                                        "Bearer ",
                                        "BearerKey",
                                        "Bearer key",
                                        "Bearer Ke",
                                        "Bearer Keys",
                                        "Basic Key",
                                        "Basic S2V5Og==",
                                        "Basic S2V5",
                                        "Basic OktleQA=",
                                        "Basic OktleXM=",
                                        "Digest Key"};
    assert_false(guard_token_matches(NULL, "Key"));
    for (size_t i = 0; i < COUNT_OF(right); i++)
        if (!guard_token_matches(right[i], "Key"))
            fail_msg("%s was refused", right[i]);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        if (guard_token_matches(wrong[i], "Key"))
            fail_msg("%s passed", wrong[i]);
}

static void test_the_longest_token_counts_to_its_last_byte(void **state)
{
    (void)state;
    char token[TOKEN_MAX] = "";
    char header[2 * TOKEN_MAX] = "Bearer ";
    memset(token, 'a', TOKEN_MAX - 1);
    char *const end = stpcpy(header + strlen(header), token);
    assert_true(guard_token_matches(header, token));
    *end = 'a';
    assert_false(guard_token_matches(header, token));
    *end = '\0';
    end[-1] = 'b';
    assert_false(guard_token_matches(header, token));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hosts),
        cmocka_unit_test(test_tokens),
        cmocka_unit_test(test_the_longest_token_counts_to_its_last_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
