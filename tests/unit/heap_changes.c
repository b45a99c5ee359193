/* The changes in a made-up process's live heap, as a sink that may be full hears them. */
#include "collector/base/clock.h"
#include "collector/gather/target.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct gatherer gatherer;
static int64_t live_bytes, heard_bytes;
static uint32_t changes;
static bool is_full;

static uint32_t block_limit(struct target *target)
{
    (void)target;
    return 1;
}

static bool read_block(struct target *target, uint32_t slot, struct live_block *block)
{
    (void)target, (void)slot;
    *block = (struct live_block){.uses = 1, .state = BLOCK_LOST, .weight = {1, live_bytes}};
    return live_bytes > 0;
}

static uint32_t block_changes(struct target *target)
{
    (void)target;
    return changes;
}

static bool parent_lives(struct target *target)
{
    (void)target;
    return false;
}

static uint32_t intern(void *context, const struct sample *sample)
{
    (void)context, (void)sample;
    return 1;
}

static void describe(void *context, uint32_t site, struct sample *sample)
{
    (void)context, (void)site, (void)sample;
}

static void add(void *context, const struct sample *sample)
{
    (void)context;
    if (is_full)
        gatherer.sink_refusals++;
    else
        heard_bytes += sample->values[3];
}

static void tick(struct target *target, bool sink_is_full)
{
    is_full = sink_is_full;
    gatherer.now_ns = target->heap.report_due_ns;
    heap_tick(target);
}

static void refused_change_is_sent_again(void **state)
{
    (void)state;
    static const struct target_operations operations = {.block_limit = block_limit,
                                                        .read_block = read_block,
                                                        .block_changes = block_changes,
                                                        .parent_lives = parent_lives};
    static const int64_t sizes[] = {0, 1000, 300, 0};
    static struct target target = {.operations = &operations, .gatherer = &gatherer};
    gatherer = (struct gatherer){.sink.add = add,
                                 .sites = {.intern = intern, .describe = describe},
                                 .demand.history = HISTORY_KEPT};
    target.channel = pages_allocate(sizeof *target.channel);
    target.channel->heap.reported = true;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        live_bytes = sizes[i];
        changes++;
        tick(&target, true);
        tick(&target, false);
        assert_int_equal(heard_bytes, live_bytes);
    }
    heap_free(&target.heap);
    pages_free(target.channel, sizeof *target.channel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(refused_change_is_sent_again)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
