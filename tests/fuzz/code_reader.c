/* Any bytes as code: reading them ends within its budget, and a rule that is made of a reading
 * leads to the same caller as the reading does. */
#include "collector/unwind/code_reader.h"
#include "tests/fuzz/code_input.h"

#include <assert.h>
#include <string.h>

enum { STACK = 0x7000000, STACK_WORDS = 512 };

static void check_range(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    const struct input *const input = context;
    assert(start >= START && start < limit && rule->kind == RULE_FRAME);
    assert(limit <= START + input->size + INSTRUCTION_WINDOW_BYTES);
}

static void check_reading(const struct reading *reading)
{
    static uint64_t words[STACK_WORDS];
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = STACK + hash_word(i) % sizeof words;
    struct stack_view view = {STACK, sizeof words, .bytes = (const uint8_t *)words};
    uint64_t address;
    struct walk walk = {.cursor.interrupted = true, .stack = &view, .addresses = &address};
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        walk.cursor.registers.values[i] = STACK + (i == REGISTER_SP ? 256 : 512 + 8 * i);
    struct cursor caller = walk.cursor;
    struct rule rule;
    if (!reading_follow(reading, &view, &caller) || !reading_to_rule(reading, &rule))
        return;
    assert(walker_step(&walk, &rule) == WALK_ON);
    assert(memcmp(&caller.registers, &walk.cursor.registers, sizeof caller.registers) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    uint32_t instructions_left = 3 * READ_INSTRUCTIONS_MAX;
    const struct code_source source = {read_input, &input, START, START + size, &instructions_left};
    struct readings readings;
    code_read_to_exit(&source, START, size % 2, &readings, check_range, &input);
    assert(readings.count <= READINGS_MAX && instructions_left >= 2 * READ_INSTRUCTIONS_MAX);
    for (size_t i = 0; i < readings.count; i++) {
        assert(i == 0 || readings.list[i - 1].doubt <= readings.list[i].doubt);
        check_reading(&readings.list[i]);
    }
    struct reading reading;
    if (code_read_from_entry(&source, START, START + size - 1, &reading))
        check_reading(&reading);
    code_moves_stack(&source, START);
    return 0;
}
