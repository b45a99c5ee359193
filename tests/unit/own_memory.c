/* The arena, and buffers whose pages are used again. */
#include "collector/base/own_memory.h"

#include "collector/base/buffer.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { RUN_BYTES = 64 << 10 };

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

struct run {
    unsigned char *bytes;
    size_t size;
};

static bool has_only(const unsigned char *bytes, size_t size, unsigned char value)
{
    for (size_t i = 0; i < size; i += PAGE_BYTES_MIN)
        if (bytes[i] != value)
            return false;
    return true;
}

/* Takes, grows, shortens and frees runs. Returns null if each came blank and stayed its own. */
static void *churn_pages(void *context)
{
    const unsigned char mark = *(const unsigned char *)context;
    const size_t page = (size_t)getpagesize();
    struct run runs[32] = {0};
    bool sound = true;
    unsigned seed = mark;
    for (int turn = 0; turn < 600; turn++) {
        struct run *const run = &runs[rand_r(&seed) % COUNT_OF(runs)];
        const size_t size = rand_r(&seed) % 70 * page, kept = MINIMUM(size, run->size);
        sound &= has_only(run->bytes, run->size, mark);
        if (size > run->size)
            run->bytes = kept ? pages_grow(run->bytes, kept, size) : pages_allocate(size);
        else if (size < run->size)
            pages_free(run->bytes + size, run->size - size);
        run->size = size;
        for (size_t i = kept; i < size; i += PAGE_BYTES_MIN) {
            sound &= run->bytes[i] == 0;
            run->bytes[i] = mark;
        }
    }
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        pages_free(runs[i].size ? runs[i].bytes : NULL, runs[i].size);
    return sound ? NULL : context;
}

static void runs_of_pages_are_blank_and_apart(void **state)
{
    (void)state;
    static unsigned char marks[] = {1, 2, 3};
    pthread_t threads[COUNT_OF(marks)];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn_pages, &marks[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_null(result);
    }
}

static int count_mappings(void)
{
    FILE *const maps = fopen("/proc/self/maps", "re");
    int count = 0;
    for (int byte; (byte = getc(maps)) != EOF;)
        count += byte == '\n';
    (void)fclose(maps);
    return count;
}

static void holes_cost_no_mappings(void **state)
{
    (void)state;
    void *runs[200];
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        assert_non_null(runs[i] = pages_allocate(RUN_BYTES));
    const int before = count_mappings();
    for (size_t i = 0; i < COUNT_OF(runs); i += 2)
        pages_free(runs[i], RUN_BYTES);
    /* A sanitizer maps a little of its own. */
    assert_in_range(count_mappings(), 1, before + COUNT_OF(runs) / 10);
    for (size_t i = 1; i < COUNT_OF(runs); i += 2)
        pages_free(runs[i], RUN_BYTES);
}

static void full_arena_is_no_limit(void **state)
{
    (void)state;
    void *runs[64 * MIB / RUN_BYTES];
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        assert_non_null(runs[i] = pages_allocate(RUN_BYTES));
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        pages_free(runs[i], RUN_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(spare_is_used_again_and_is_blank),
                                       cmocka_unit_test(no_two_threads_get_one_spare),
                                       cmocka_unit_test(runs_of_pages_are_blank_and_apart),
                                       cmocka_unit_test(holes_cost_no_mappings),
                                       cmocka_unit_test(full_arena_is_no_limit)};
    own_memory_begin();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
