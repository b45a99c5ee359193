/* The table of sampled blocks, alone and while threads change it under a reader. */
#include "collector/channel/live_table.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { THREADS = 3, ROUNDS = 20000, MANY = 50000 };

static struct live_table table;
static _Atomic int working;

/* Each block's bytes are twice its count, so a torn read would show. */
static live_ticket add(uintptr_t address, int64_t count)
{
    return live_table_add(&table, address, 2, (struct weight){count, 2 * count}, BLOCK_QUEUED);
}

static bool is_queued(live_ticket ticket)
{
    struct live_block block;
    return live_table_read(&table, live_ticket_slot(ticket), &block) &&
           block.uses == live_ticket_uses(ticket) && block.state == BLOCK_QUEUED;
}

static int64_t live_count(void)
{
    int64_t total = 0;
    struct live_block block;
    for (uint32_t slot = 0; slot < live_table_limit(&table); slot++) {
        if (!live_table_read(&table, slot, &block))
            continue;
        assert_int_equal(block.weight.amount, 2 * block.weight.count);
        total += block.weight.count;
    }
    return total;
}

static void assert_empty(void)
{
    assert_int_equal(live_count(), 0);
    for (size_t i = 0; i < COUNT_OF(table.filter); i++)
        assert_int_equal(table.filter[i], 0);
}

static void ticket_names_one_block(void **state)
{
    (void)state;
    const live_ticket old = add(4096, 1), newer = add(4096, 10);
    assert_int_equal(live_count(), 10);
    live_table_lose(&table, old);
    assert_true(is_queued(newer) && !is_queued(old));
    live_table_lose(&table, newer);
    assert_false(is_queued(newer));
    live_table_remove(&table, 4096);
    live_table_lose(&table, newer);
    assert_true(add(0, 1) == 0 && add(1, 1) == 0);
    assert_empty();
}

static void detached_block_is_not_its_successor(void **state)
{
    (void)state;
    add(4096, 1);
    live_table_settle(&table, live_table_detach(&table, 4096), 4096, true);
    const live_ticket moved = live_table_detach(&table, 4096);
    add(4096, 10);
    assert_int_equal(live_count(), 11);
    live_table_settle(&table, moved, 4096, false);
    assert_int_equal(live_count(), 10);
    live_table_remove(&table, 4096);
    assert_empty();
}

static void *churn(void *first)
{
    for (int64_t i = 0; i < ROUNDS; i++) {
        const uintptr_t address = (uintptr_t)first + (uintptr_t)i % 2000 * 16;
        const live_ticket ticket = add(address, 1 + i);
        if (ticket)
            live_table_lose(&table, ticket);
        else
            live_table_grow(&table);
    }
    for (uintptr_t i = 0; i < 2000; i++)
        live_table_remove(&table, (uintptr_t)first + i * 16);
    working--;
    return NULL;
}

static void reader_sees_whole_blocks(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    working = THREADS;
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, (void *)((i + 1) << 32)), 0);
    while (working > 0)
        live_count();
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_empty();
}

static void grows_for_any_stride(void **state)
{
    (void)state;
    const uintptr_t strides[] = {16, 112, 4096, 528384};
    for (size_t s = 0; s < COUNT_OF(strides); s++) {
        for (uintptr_t i = 1; i <= MANY; i++)
            while (!add(i * strides[s], 1))
                assert_true(live_table_grow(&table));
        assert_int_equal(live_count(), MANY);
        for (uintptr_t i = 1; i <= MANY; i++)
            live_table_remove(&table, i * strides[s]);
        assert_empty();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ticket_names_one_block),
        cmocka_unit_test(detached_block_is_not_its_successor),
        cmocka_unit_test(reader_sees_whole_blocks),
        cmocka_unit_test(grows_for_any_stride),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
