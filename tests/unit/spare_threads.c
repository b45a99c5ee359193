/* A call that hangs is left behind, and its object is not asked again until it has returned. */
#include "daemon/privilege/spare_threads.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static long read_byte(const int64_t *arguments, void *bytes)
{
    return read((int)arguments[0], bytes, 1);
}

static long read_pipe(const int ends[2], char *byte)
{
    return spare_threads_call(
        &(struct spare_call){read_byte, {ends[0]}, (uint64_t)ends[0], .output = byte});
}

static void test_hung_call_holds_up_only_its_object(void **state)
{
    (void)state;
    int hung[2], sound[2];
    char byte = 0;
    assert_int_equal(pipe(hung) | pipe(sound), 0);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(read_pipe(hung, &byte), -1);
        assert_int_equal(errno, ETIMEDOUT);
    }
    assert_int_equal(write(sound[1], "s", 1), 1);
    assert_int_equal(read_pipe(sound, &byte), 1);
    assert_int_equal(byte, 's');

    /* Only one call was made, and what it reads is dropped. */
    assert_int_equal(write(hung[1], "ab", 2), 2);
    while (read_pipe(hung, &byte) < 0)
        usleep(1000);
    assert_int_equal(byte, 'b');
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_hung_call_holds_up_only_its_object)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
