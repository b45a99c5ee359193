/* Which user a plain service name stands for, as services come and go. */
#include "daemon/serve/claims.h"

#include "collector/base/clock.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

enum { SYSTEM = 901, FIRST = 50001, SECOND = 50002, NO_HOLDER = 1 << 30 };

static struct claims claims;

/* `owners` ends with 0; each started its service "shop" after the one before. */
static uid_t holder_among(const uid_t *owners, int64_t now_seconds)
{
    struct service services[4];
    size_t count = 0;
    for (; owners[count]; count++)
        services[count] = (struct service){
            .name = "shop", .file = {.st_uid = owners[count], .st_ctim.tv_sec = (time_t)count}};
    claims_settle(&claims, services, count, now_seconds * SECOND_NS);
    uid_t holder = NO_HOLDER;
    for (size_t i = 0; i < count; i++)
        if (services[i].holds_name) {
            assert_int_equal(holder, NO_HOLDER);
            holder = services[i].file.st_uid;
        }
    return holder;
}

static void holder_keeps_the_name_through_a_restart(void **state)
{
    (void)state;
    claims.count = 0;
    assert_int_equal(holder_among((const uid_t[]){SECOND, FIRST, 0}, 0), SECOND);
    assert_int_equal(holder_among((const uid_t[]){FIRST, 0}, 1), NO_HOLDER);
    assert_int_equal(holder_among((const uid_t[]){FIRST, SECOND, 0}, 2), SECOND);
    assert_int_equal(holder_among((const uid_t[]){FIRST, 0}, 2 + CLAIM_KEPT_SECONDS), NO_HOLDER);
    holder_among((const uid_t[]){FIRST, 0}, 3 + CLAIM_KEPT_SECONDS);
    assert_int_equal(holder_among((const uid_t[]){FIRST, 0}, 4 + CLAIM_KEPT_SECONDS), FIRST);
}

static void system_account_takes_the_name_at_once(void **state)
{
    (void)state;
    claims.count = 0;
    assert_int_equal(holder_among((const uid_t[]){FIRST, 0}, 0), FIRST);
    assert_int_equal(holder_among((const uid_t[]){FIRST, SYSTEM, 0}, 1), SYSTEM);
}

static void full_table_still_gives_one_holder(void **state)
{
    (void)state;
    claims = (struct claims){.count = CLAIMS_MAX};
    assert_int_equal(holder_among((const uid_t[]){FIRST, SYSTEM, SECOND, 0}, 0), SYSTEM);
    assert_int_equal(claims.count, CLAIMS_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(holder_keeps_the_name_through_a_restart),
        cmocka_unit_test(system_account_takes_the_name_at_once),
        cmocka_unit_test(full_table_still_gives_one_holder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
