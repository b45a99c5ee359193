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

/* These three return the target, or 0. `end` is the address after the code. */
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

/* The symbol no longer shows whether it is Thumb code, but the three branches differ. */
static uint64_t arm_target(struct scanner *scanner, uint64_t end)
{
    const uint64_t first = scanner_unsigned(scanner, 2);
    if (scanner->left == 0)
        return first >> 11 == 0x1c ? end + 2 + (((first & 0x7ff) ^ 0x400) - 0x400) * 2 : 0;
    const uint64_t second = scanner_unsigned(scanner, 2), sign = 1 << 23;
    if (second >> 8 == 0xea)
        return end + 4 + ((((second & 0xff) << 16 | first) ^ sign) - sign) * 4;
    if (first >> 11 != 0x1e || (second & 0xd000) != 0x9000)
        return 0;
    /* Thumb's long one stores its two bits below the sign as whether they equal it. */
    const uint64_t s = first >> 10 & 1, i1 = (second >> 13 & 1) == s, i2 = (second >> 11 & 1) == s;
    const uint64_t halves =
        s << 23 | i1 << 22 | i2 << 21 | (first & 0x3ff) << 11 | (second & 0x7ff);
    return end + ((halves ^ sign) - sign) * 2;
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
                            : search->code->machine == EM_ARM     ? arm_target(&scanner, end)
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
