/* Buffers whose mappings are used again. */
#include "collector/base/buffer_spares.h"

#include "collector/base/buffer.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void spare_is_used_again_and_is_blank(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    assert_int_equal(buffer_append(&buffer, "secret", 6), 0);
    const char *const first = buffer.data;
    buffer.size = 0;
    buffer_free(&buffer);
    assert_int_equal(first[0], 's'); /* so it is still mapped */
    assert_ptr_equal(buffer_extend(&buffer, 1), first);
    assert_memory_equal(first, "\0\0\0\0\0", 6);
    assert_non_null(buffer_extend(&buffer, MIB));
    buffer_free(&buffer);
}

/* Returns null if no other thread wrote to its buffers. */
static void *fill_and_free(void *mark)
{
    void *result = NULL;
    for (int round = 0; round < 50; round++) {
        struct buffer buffers[40] = {0};
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            buffer_append(&buffers[i], &mark, sizeof mark);
        for (size_t i = 0; i < COUNT_OF(buffers); i++) {
            result = *(void **)buffers[i].data == mark ? result : mark;
            buffer_free(&buffers[i]);
        }
    }
    return result;
}

static void no_two_threads_get_one_spare(void **state)
{
    (void)state;
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, fill_and_free, &threads[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_null(result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(spare_is_used_again_and_is_blank),
                                       cmocka_unit_test(no_two_threads_get_one_spare)};
    buffer_keep_spares();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
