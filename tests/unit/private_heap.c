/* The private heap keeps blocks apart, gives memory back, and survives a fork at any moment. */
#include "collector/embedded/namespace/heap.h"

#include "tests/unit/support/draw.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cmocka.h>

enum { BLOCKS = 300, CHANGES = 10000, FORKS = 40 };

struct block {
    uint8_t *bytes;
    size_t size;
};

static bool holds(const uint8_t *bytes, size_t size, uint8_t value)
{
    return size == 0 || (bytes && bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* Replaces or resizes a block, which is filled with `value`. False if anything is amiss. */
static bool change(struct block *block, uint8_t value, uint64_t *seed)
{
    const size_t size = draw(seed, 2U << draw(seed, 16)), alignment = 1U << draw(seed, 14);
    const uint32_t way = draw(seed, 3);
    bool right = holds(block->bytes, private_heap_usable_size(block->bytes), value);
    if (way == 0) {
        block->bytes = private_heap_resize(block->bytes, size);
        right &= holds(block->bytes, MINIMUM(size, block->size), value);
    } else {
        private_heap_release(block->bytes);
        block->bytes =
            way == 1 ? private_heap_allocate_zeroed(size) : private_heap_allocate(size, alignment);
        right &= way == 1 ? holds(block->bytes, size, 0) : (uintptr_t)block->bytes % alignment == 0;
    }
    block->size = size;
    const size_t usable = private_heap_usable_size(block->bytes);
    memset(block->bytes, value, usable);
    return right && usable >= size && (uintptr_t)block->bytes % _Alignof(max_align_t) == 0;
}

static bool churn(uint64_t seed, int changes)
{
    struct block blocks[BLOCKS] = {0};
    bool right = true;
    while (changes-- > 0) {
        const uint32_t index = draw(&seed, BLOCKS);
        right &= change(&blocks[index], (uint8_t)index, &seed);
    }
    for (size_t i = 0; i < BLOCKS; i++)
        private_heap_release(blocks[i].bytes);
    return right;
}

static void every_small_size_is_whole(void **state)
{
    (void)state;
    for (size_t size = 0; size < 17 * KIB; size++) {
        void *const block = private_heap_allocate(size, 1);
        assert_in_range(private_heap_usable_size(block), size, size + size / 4 + 32);
        private_heap_release(block);
    }
}

static void *churn_on_thread(void *result)
{
    *(bool *)result = churn(2, CHANGES);
    return NULL;
}

static void blocks_keep_their_contents_among_threads(void **state)
{
    (void)state;
    pthread_t thread;
    bool theirs = false;
    assert_int_equal(pthread_create(&thread, NULL, churn_on_thread, &theirs), 0);
    const bool ours = churn(1, CHANGES);
    pthread_join(thread, NULL);
    assert_true(ours && theirs);
}

static void impossible_sizes_fail_and_change_nothing(void **state)
{
    (void)state;
    assert_null(private_heap_allocate(SIZE_MAX - 8, 1));
    assert_null(private_heap_allocate(8, SIZE_MAX / 2 + 1));
    for (size_t size = 8; size <= MIB; size *= 64) {
        void *const block = private_heap_allocate_zeroed(size);
        assert_null(private_heap_resize(block, SIZE_MAX - 8));
        assert_true(holds(block, size, 0));
        private_heap_release(block);
    }
}

static bool is_mapped(const void *address)
{
    const uintptr_t page = (uintptr_t)getpagesize();
    return msync((void *)((uintptr_t)address / page * page), 1, MS_ASYNC) == 0;
}

static void trimming_unmaps_what_is_unused(void **state)
{
    (void)state;
    static void *blocks[5000];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = private_heap_allocate(1000, 1);
    for (size_t i = 1; i < COUNT_OF(blocks); i++)
        private_heap_release(blocks[i]);
    private_heap_trim();
    size_t mapped = 0;
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        mapped += is_mapped(blocks[i]);
    assert_true(is_mapped(blocks[0]));
    assert_in_range(mapped, 1, 128);
    private_heap_release(blocks[0]);
}

static void *allocate_until(void *stop)
{
    while (!*(_Atomic bool *)stop)
        private_heap_release(private_heap_allocate(100, 1));
    return NULL;
}

static void child_frees_and_recovers_whenever_it_was_forked(void **state)
{
    (void)state;
    pthread_t thread;
    _Atomic bool stop = false;
    void *const before = private_heap_allocate(100, 1), *const after =
                                                            private_heap_allocate(100, 1);
    assert_int_equal(pthread_create(&thread, NULL, allocate_until, (void *)&stop), 0);
    int failures = 0;
    for (int i = 0, status; i < FORKS; i++) {
        if (fork() == 0) {
            alarm(60);
            private_heap_release(before);
            private_heap_recover();
            private_heap_release(after);
            _exit(!churn(3, 100));
        }
        failures += wait(&status) < 0 || status != 0;
    }
    stop = true;
    pthread_join(thread, NULL);
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_small_size_is_whole),
        cmocka_unit_test(trimming_unmaps_what_is_unused),
        cmocka_unit_test(impossible_sizes_fail_and_change_nothing),
        cmocka_unit_test(blocks_keep_their_contents_among_threads),
        cmocka_unit_test(child_frees_and_recovers_whenever_it_was_forked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
