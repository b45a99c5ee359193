#include "collector/symbol/jumps.h"

#include "collector/symbol/scanner.h"

#include <errno.h>

enum { JUMP_BYTES_MAX = 9, CANDIDATES_MAX = 1 << 16, LANDING_PAD_BYTES = 4 };

struct search {
    const struct image *code;
    struct range_table *jumps;
    size_t candidates;
};

static void skip_landing_pad(struct scanner *scanner, uint64_t instruction)
{
    struct scanner ahead = *scanner;
    if (scanner_unsigned(&ahead, LANDING_PAD_BYTES) == instruction)
        *scanner = ahead;
}

/* These two return the target, or 0. `end` is the address after the code. */
static uint64_t x86_64_target(struct scanner *scanner, uint64_t end)
{
    enum { JUMP_SHORT = 0xeb, JUMP_NEAR = 0xe9 };
    skip_landing_pad(scanner, 0xfa1e0ff3); /* endbr64 */
    const uint64_t opcode = scanner_unsigned(scanner, 1);
    if (opcode == JUMP_SHORT)
        return end + (scanner_unsigned(scanner, 1) ^ 0x80) - 0x80;
    return opcode == JUMP_NEAR ? end + (uint64_t)(int32_t)scanner_unsigned(scanner, 4) : 0;
}

static uint64_t aarch64_target(struct scanner *scanner, uint64_t end)
{
    enum { BRANCH = 5, DISTANCE_BITS = 26, SIGN = 1 << (DISTANCE_BITS - 1), INSTRUCTION_BYTES = 4 };
    skip_landing_pad(scanner, 0xd503245f); /* bti c */
    const uint64_t instruction = scanner_unsigned(scanner, INSTRUCTION_BYTES);
    const uint64_t distance = (instruction % (1 << DISTANCE_BITS) ^ SIGN) - SIGN;
    return instruction >> DISTANCE_BITS == BRANCH ? end + (distance - 1) * INSTRUCTION_BYTES : 0;
}

static int add_if_jump(void *context, const Elf64_Sym *symbol, uint32_t number)
{
    struct search *const search = context;
    uint8_t bytes[JUMP_BYTES_MAX];
    if (symbol->st_size < 2 || symbol->st_size > sizeof bytes ||
        search->candidates++ >= CANDIDATES_MAX)
        return 0;
    const struct extent extent = image_extent_at(search->code, symbol->st_value);
    if (extent.size < symbol->st_size ||
        image_read(search->code, extent.offset, bytes, symbol->st_size) < 0)
        return 0;
    struct scanner scanner = {.at = bytes, .left = symbol->st_size};
    const uint64_t end = symbol->st_value + symbol->st_size;
    const uint64_t target = search->code->machine == EM_X86_64    ? x86_64_target(&scanner, end)
                            : search->code->machine == EM_AARCH64 ? aarch64_target(&scanner, end)
                                                                  : 0;
    return target && !scanner.failed && scanner.left == 0
               ? range_table_add(search->jumps, target, 1, number)
               : 0;
}

int jumps_read(const struct symbol_table *symbols, const struct image *code,
               struct range_table *jumps)
{
    if (symbol_table_visit(symbols, add_if_jump, &(struct search){code, jumps, 0}) == -ENOMEM) {
        range_table_free(jumps);
        return -ENOMEM;
    }
    range_table_sort(jumps);
    return 0;
}
