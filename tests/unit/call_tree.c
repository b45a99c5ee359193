/* One node for each distinct stack, which keeps its number until it is swept. */
#include "collector/store/call_tree.h"

#include "tests/unit/support/draw.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Stack N calls from stack N / FAN, through frame N % FAN. Stack 0 is the root. */
enum { FAN = 4, STACKS = 20000 };

static uint32_t intern_stack(struct call_tree *tree, uint32_t stack)
{
    uint32_t divisor = 1, node = CALL_TREE_ROOT;
    while (stack / divisor >= FAN)
        divisor *= FAN;
    for (; divisor > 0; divisor /= FAN)
        node = call_tree_intern(tree, node, stack / divisor % FAN, CALL_TREE_NODES_MAX);
    return node;
}

static uint32_t stack_of(const struct call_tree *tree, uint32_t node)
{
    uint32_t stack = 0;
    for (uint32_t weight = 1; node != CALL_TREE_ROOT; node = tree->nodes[node].caller) {
        stack += (uint32_t)tree->nodes[node].frame * weight;
        weight *= FAN;
    }
    return stack;
}

static void count_frame(void *count, frame_t frame)
{
    (void)frame;
    ++*(uint32_t *)count;
}

static uint32_t sweep(struct call_tree *tree)
{
    uint32_t kept = 0;
    call_tree_sweep(tree, count_frame, &kept);
    return kept;
}

static void marked_stacks_keep_their_numbers_and_the_rest_are_reused(void **state)
{
    (void)state;
    static uint32_t nodes[STACKS];
    struct call_tree tree = {0};
    uint64_t seed = 2;
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < STACKS / 2; i++) {
            const uint32_t stack = 1 + draw(&seed, STACKS - 1), node = intern_stack(&tree, stack);
            assert_int_equal(stack_of(&tree, node), stack);
            assert_true(nodes[stack] == 0 || nodes[stack] == node);
            nodes[stack] = node;
        }
        assert_true(tree.limit <= STACKS);

        bool needed[STACKS] = {0};
        uint32_t needed_count = 0;
        for (uint32_t stack = STACKS - 1; stack > 0; stack--) {
            if (nodes[stack] && draw(&seed, 4) == 0) {
                call_tree_mark(&tree, nodes[stack]);
                needed[stack] = true;
            }
            needed[stack / FAN] |= needed[stack];
            needed_count += needed[stack];
            nodes[stack] = needed[stack] ? nodes[stack] : 0;
        }
        assert_int_equal(sweep(&tree), needed_count);
        assert_int_equal(tree.count, needed_count + 1);
    }
    call_tree_free(&tree);
}

static void cap_refuses_only_new_nodes(void **state)
{
    (void)state;
    enum { CAP = 5000 };
    struct call_tree tree = {0};
    for (frame_t frame = 1; frame < CAP; frame++)
        assert_int_not_equal(call_tree_intern(&tree, CALL_TREE_ROOT, frame, CAP), CALL_TREE_ROOT);
    assert_int_equal(call_tree_intern(&tree, CALL_TREE_ROOT, CAP, CAP), CALL_TREE_ROOT);
    assert_int_equal(tree.nodes[call_tree_intern(&tree, CALL_TREE_ROOT, 7, CAP)].frame, 7);
    assert_int_equal(tree.count, CAP);
    call_tree_free(&tree);
}

static void sweep_with_no_marks_gives_the_memory_back(void **state)
{
    (void)state;
    struct call_tree tree = {0};
    assert_int_equal(sweep(&tree), 0);
    intern_stack(&tree, 1);
    const size_t first_bytes = call_tree_bytes(&tree);
    for (uint32_t stack = 1; stack < STACKS; stack++)
        call_tree_mark(&tree, intern_stack(&tree, stack));
    assert_int_equal(sweep(&tree), STACKS - 1);
    assert_int_equal(sweep(&tree), 0);
    assert_true(call_tree_bytes(&tree) <= first_bytes);
    call_tree_free(&tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marked_stacks_keep_their_numbers_and_the_rest_are_reused),
        cmocka_unit_test(cap_refuses_only_new_nodes),
        cmocka_unit_test(sweep_with_no_marks_gives_the_memory_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
