/* A child inherits the rules that its parent was offered, and never one that has been replaced. */
#include "collector/capture/supervised/inherited_rules.h"

#include "collector/base/buffer.h"
#include "tests/unit/support/draw.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include <cmocka.h>

#define CODE_START UINT64_C(0x7f0000001000)

enum { PIECES = 300, FORKS_FOR_A_PASS = 16 };

static struct registry registry;
static struct rule_writer writer;

static int set_up(void **state)
{
    (void)state;
    struct channel *const channel = pages_allocate(sizeof *channel);
    registry.channel = channel;
    channel->generation = 1;
    writer.cache = &channel->rules;
    rule_cache_set_generation(&writer, 1);
    return 0;
}

static uint64_t address_of(uint32_t piece)
{
    return CODE_START + (uint64_t)piece * PIECE_BYTES;
}

static void teach(uint32_t piece, int32_t frame_offset)
{
    rule_cache_add(&writer, address_of(piece), address_of(piece + 1),
                   &(struct rule){.kind = RULE_FRAME, .frame_offset = frame_offset});
}

static void offer(void)
{
    rule_cache_offer(&writer);
    registry.channel->offers_rules = true;
}

/* The caller goes on as the last child, with its parent's channel. Null for no rules. */
static const struct rule_cache *fork_children(uint32_t count)
{
    while (count-- > 0)
        inherited_rules_before_fork(&registry);
    inherited_rules_after_fork(&registry);
    return registry.inherited.generation == registry.channel->generation ? registry.inherited.rules
                                                                         : NULL;
}

static void nothing_is_copied_unless_offered(void **state)
{
    (void)state;
    teach(0, 8);
    assert_null(fork_children(FORKS_FOR_A_PASS));
}

static void all_that_is_offered_arrives(void **state)
{
    (void)state;
    for (uint32_t piece = 0; piece < PIECES; piece++)
        teach(piece, 8 * (int32_t)(piece + 1));
    offer();
    const struct rule_cache *const rules = fork_children(FORKS_FOR_A_PASS);
    for (uint32_t piece = 0; piece < PIECES; piece++)
        assert_int_equal(rule_cache_find(rules, address_of(piece))->frame_offset, 8 * (piece + 1));
}

static void nothing_arrives_while_the_gatherer_is_behind_the_loader(void **state)
{
    (void)state;
    registry.channel->generation++;
    assert_null(fork_children(FORKS_FOR_A_PASS));
    rule_cache_set_generation(&writer, registry.channel->generation);
}

/* Each round replaces the code in the middle of a pass, now and then by overflowing the cache. */
static void a_partial_copy_has_no_earlier_rule(void **state)
{
    (void)state;
    uint64_t seed = 1;
    uint32_t found = 0;
    for (int32_t round = 1; round <= 24; round++) {
        for (uint32_t forks = draw(&seed, FORKS_FOR_A_PASS); forks > 0; forks--)
            inherited_rules_before_fork(&registry);
        writer.last_piece = round % 3 ? writer.last_piece : PIECES_MAX - 1;
        if (round % 3)
            rule_cache_forget(&writer, address_of(0), address_of(PIECES));
        for (uint32_t i = 0; i < PIECES / 2; i++)
            teach(draw(&seed, PIECES), -round);
        if (round % 2)
            offer();
        const struct rule_cache *const rules = fork_children(1 + draw(&seed, FORKS_FOR_A_PASS));
        for (uint32_t piece = 0; piece < PIECES; piece++) {
            const struct rule *const rule = rule_cache_find(rules, address_of(piece));
            assert_true(rule->kind == RULE_UNKNOWN || rule->frame_offset == -round);
            found += rule->kind != RULE_UNKNOWN;
        }
    }
    assert_true(found > PIECES);
}

static void locked_memory_keeps_no_earlier_rule(void **state)
{
    (void)state;
    teach(0, 8);
    offer();
    /* Two buffers take turns, so this is the one that the fork after the next fills. */
    const struct rule_cache *const locked = fork_children(FORKS_FOR_A_PASS);
    if (syscall(SYS_mlock, locked, getpagesize()) < 0) /* a sanitizer's mlock does nothing */
        skip();
    fork_children(FORKS_FOR_A_PASS);
    rule_cache_forget(&writer, address_of(0), address_of(1));
    assert_null(fork_children(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_copied_unless_offered),
        cmocka_unit_test(all_that_is_offered_arrives),
        cmocka_unit_test(nothing_arrives_while_the_gatherer_is_behind_the_loader),
        cmocka_unit_test(a_partial_copy_has_no_earlier_rule),
        cmocka_unit_test(locked_memory_keeps_no_earlier_rule),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
