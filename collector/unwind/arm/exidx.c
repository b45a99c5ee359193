#include "collector/unwind/arm/exidx.h"

#include "collector/unwind/arm/decoder.h"

enum { WORD = 4, ENTRY_BYTES = 2 * WORD, CANTUNWIND = 1, FRAME_BYTES_MAX = 1 << 29 };

enum { OPCODE_FINISH = 0xb0 };

#define COMPACT (UINT32_C(1) << 31)

/* Opcodes are packed into words from the top down. */
struct opcodes {
    const struct exidx *table;
    uint32_t address; /* of `word` */
    uint32_t word;
    uint32_t bytes_left; /* in `word` */
    uint32_t words_left;
    bool failed;
};

/* Places are relative to the register `base`. */
struct unwinding {
    uint8_t base;
    int64_t sp;
    uint32_t popped; /* a bit for each register */
    int64_t places[ARM_REGISTERS];
};

static bool read_word(const struct exidx *table, uint32_t address, uint32_t *word)
{
    return table->read(table->context, address, word, sizeof *word);
}

/* A signed 31-bit distance from the word that holds it. */
static uint32_t relative_address(uint32_t address, uint32_t word)
{
    const uint32_t sign = COMPACT >> 1;
    return address + ((word & ~COMPACT) ^ sign) - sign;
}

static bool has_opcodes(const struct opcodes *opcodes)
{
    return !opcodes->failed && opcodes->bytes_left + opcodes->words_left > 0;
}

static uint32_t take_byte(struct opcodes *opcodes)
{
    opcodes->failed |= !has_opcodes(opcodes);
    if (opcodes->failed)
        return 0;
    if (opcodes->bytes_left == 0) {
        opcodes->address += WORD;
        opcodes->failed = !read_word(opcodes->table, opcodes->address, &opcodes->word);
        opcodes->bytes_left = WORD;
        opcodes->words_left--;
    }
    return opcodes->word >> --opcodes->bytes_left * 8 & 0xff;
}

static int64_t take_leb128(struct opcodes *opcodes)
{
    int64_t value = 0;
    for (unsigned shift = 0; shift < 32; shift += 7) {
        const uint32_t byte = take_byte(opcodes);
        value |= (int64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    opcodes->failed = true;
    return 0;
}

/* A generic entry names its personality routine. What follows is that routine's own affair, but
 * those of C, C++ and Rust all begin with a count of words and the same opcodes. */
static bool find_opcodes(uint32_t address, struct opcodes *opcodes)
{
    uint32_t *const word = &opcodes->word;
    if (!read_word(opcodes->table, address, word) || *word == CANTUNWIND)
        return false;
    const bool is_inline = *word & COMPACT;
    opcodes->address = is_inline ? address : relative_address(address, *word);
    if (!is_inline && !read_word(opcodes->table, opcodes->address, word))
        return false;
    const uint32_t personality = (*word & ~COMPACT) >> 24;
    if (!(*word & COMPACT)) {
        opcodes->address += WORD;
        if (!read_word(opcodes->table, opcodes->address, word))
            return false;
        opcodes->bytes_left = WORD;
    } else if (personality > (is_inline ? 0 : 2)) {
        return false;
    } else {
        opcodes->bytes_left = WORD - 1;
        if (personality == 0)
            return true;
    }
    opcodes->words_left = take_byte(opcodes);
    return true;
}

static bool pop(struct unwinding *unwinding, uint32_t list)
{
    for (unsigned reg = 0; reg < ARM_REGISTERS; reg++)
        if (list >> reg & 1) {
            unwinding->places[reg] = unwinding->sp;
            unwinding->sp += WORD;
        }
    unwinding->popped |= list;
    return list != 0 && !(list >> ARM_SP & 1);
}

/* How many bytes of a coprocessor's registers an opcode pops; 0 if it is no such opcode. */
static uint32_t coprocessor_bytes(uint32_t opcode, struct opcodes *opcodes)
{
    if (opcode == 0xc7)
        return (uint32_t)__builtin_popcount(take_byte(opcodes) & 15) * WORD;
    const bool has_count = opcode == 0xb3 || opcode == 0xc6 || opcode == 0xc8 || opcode == 0xc9;
    if (!has_count && (opcode < 0xb8 || opcode > 0xc5) && (opcode & 0xf8) != 0xd0)
        return 0;
    const uint32_t count = 1 + (has_count ? take_byte(opcodes) & 15 : opcode & 7);
    return count * 2 * WORD + (opcode < 0xc0 ? WORD : 0); /* fldmx has a word more */
}

static bool run_opcode(struct unwinding *unwinding, uint32_t opcode, struct opcodes *opcodes)
{
    if (opcode < 0x80) {
        unwinding->sp += ((int64_t)(opcode & 0x3f) + 1) * (opcode < 0x40 ? WORD : -WORD);
    } else if (opcode < 0x90) {
        return pop(unwinding, ((opcode & 15) << 8 | take_byte(opcodes)) << 4);
    } else if (opcode < 0xa0) {
        unwinding->base = opcode & 15;
        unwinding->sp = 0;
        return unwinding->popped == 0 && (unwinding->base == ARM_R7 || unwinding->base == ARM_R11);
    } else if (opcode < 0xb0) {
        return pop(unwinding, ((2U << (opcode & 7)) - 1) << 4 | (opcode >> 3 & 1) << ARM_LR);
    } else if (opcode == 0xb1) {
        const uint32_t list = take_byte(opcodes);
        return list < 16 && pop(unwinding, list);
    } else if (opcode == 0xb2) {
        unwinding->sp += 0x204 + take_leb128(opcodes) * WORD;
    } else {
        const uint32_t bytes = coprocessor_bytes(opcode, opcodes);
        unwinding->sp += bytes;
        return bytes != 0;
    }
    return true;
}

static bool saved_offset(const struct unwinding *unwinding, unsigned reg, int32_t *offset)
{
    const bool is_popped = unwinding->popped >> reg & 1;
    const int64_t distance = is_popped ? unwinding->places[reg] - unwinding->sp : SAVED_UNCHANGED;
    *offset = (int32_t)distance;
    return !is_popped || (distance < 0 && distance > SAVED_NOWHERE);
}

static struct rule read_rule(const struct exidx *table, uint32_t address)
{
    static const struct rule unknown;
    struct opcodes opcodes = {.table = table};
    struct unwinding unwinding = {.base = ARM_SP};
    if (!find_opcodes(address, &opcodes))
        return unknown;
    for (uint32_t opcode; has_opcodes(&opcodes) && (opcode = take_byte(&opcodes)) != OPCODE_FINISH;)
        if (!run_opcode(&unwinding, opcode, &opcodes) || llabs(unwinding.sp) > FRAME_BYTES_MAX)
            return unknown;
    struct rule rule = {
        .kind = RULE_FRAME, .base = unwinding.base, .frame_offset = (int32_t)unwinding.sp};
    int32_t extra_offset;
    if (opcodes.failed || (rule.base == ARM_SP && rule.frame_offset < 0) ||
        !saved_offset(&unwinding, unwinding.popped >> ARM_PC ? ARM_PC : ARM_LR,
                      &rule.return_offset) ||
        !saved_offset(&unwinding, ARM_R7, &rule.fp_offset) ||
        !saved_offset(&unwinding, ARM_R11, &extra_offset))
        return unknown;
    rule.extra_offset = (int16_t)extra_offset;
    return rule;
}

bool exidx_find(const struct exidx *table, uint32_t address, struct exidx_entry *entry)
{
    uint32_t low = 0, high = table->size / ENTRY_BYTES, start = 0;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2, at = table->address + middle * ENTRY_BYTES;
        uint32_t word;
        if (!read_word(table, at, &word))
            return false;
        const uint32_t function = relative_address(at, word) & ~1U;
        if (function > address) {
            high = middle;
        } else {
            start = function;
            low = middle + 1;
        }
    }
    if (low > 0)
        *entry = (struct exidx_entry){start,
                                      read_rule(table, table->address + low * ENTRY_BYTES - WORD)};
    return low > 0;
}
