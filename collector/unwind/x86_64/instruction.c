/* Decodes x86-64's user-mode instructions, up to AVX-512: the length of each, and which general
 * registers it writes. Decoders such as Capstone's allocate, and would be loaded into every host.
 */
#include "collector/unwind/instruction.h"

#include <string.h>

enum { WORD = sizeof(uint64_t), LENGTH_MAX = 15 };

/* As instructions number them. */
enum { AX, CX, DX, BX, SP, BP, SI, DI, R11 = 11 };

enum map {
    MAP_PLAIN,
    MAP_0F,
    MAP_0F38,
    MAP_0F3A,
    MAP_HALF = 5,
    MAP_HALF_38,
    MAP_XOP_8 = 8,
    MAP_XOP_9
};

const struct calling_convention arch_convention = {
    .has_decoder = true,
    .stack_alignment = 16,
    .at_entry = {
        .kind = RULE_FRAME, .base = REGISTER_SP, .frame_offset = WORD, .return_offset = -WORD}};

/* What follows each opcode:
 *   .  nothing          m  a ModRM operand       x  it is no instruction
 *   b  a byte           B  an operand and that   w  two bytes        e  three bytes
 *   z  2 or 4 bytes     Z  an operand and that   d  four bytes       v  2, 4 or 8 bytes
 *   a  an address       t  an operand and, for TEST alone, a constant */
static const char operands[2][256 + 1] = {
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "xxxxxxxxxxxxxxxx"
    "................"
    "xxxmxxxxzZbB...."
    "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "aaaa....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..bx."
    "mmmmxxx.mmmmmmmm"
    "bbbbbbbbddxb...."
    "x.xx..tt......mm",

    "mmmmx.....x.xm.B"
    "mmmmmmmmmmmmmmmm"
    "xxxxxxxxmmmmmmmm"
    "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd"
    "mmmmmmmmmmmmmmmm"
    "...mBmxx...mBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm",
};

/* Which general registers each opcode writes:
 *   .  none, or it is treated apart   r  ModRM's reg   m  ModRM's r/m   x  both
 *   o  the one in the opcode          a  rax           d  rax and rdx   s  those of strings
 * A capital letter is for one byte of it. */
static const char results[2][256 + 1] = {
    "MmRraa..MmRraa.."
    "MmRraa..MmRraa.."
    "MmRraa..MmRraa.."
    "MmRraa.........."
    "................"
    "................"
    "...r.....r.rssss"
    "................"
    "......XxMmRrmr.."
    "........ad.....a"
    "aa..ssss..ssssss"
    "OOOOOOOOoooooooo"
    "Mm....Mm........"
    "MmMm...a........"
    "....aa......aa.."
    "................",

    "..rr............"
    "................"
    "............rr.."
    ".ddd............"
    "rrrrrrrrrrrrrrrr"
    "r..............."
    "................"
    "..............m."
    "................"
    "MMMMMMMMMMMMMMMM"
    "....mm.....mmm.r"
    "Mmrmrrrrr..mrrrr"
    "Xx...r.moooooooo"
    ".......r........"
    "................"
    "................",
};

struct decoded {
    const uint8_t *next;
    struct instruction *result;
    uint8_t map;
    uint8_t opcode;
    uint8_t repeat; /* 0xf2, 0xf3 or 0 */
    bool has_rex, is_vector, wide, narrow, short_address, segmented;
    uint8_t reg_high, index_high, base_high; /* 0 or 8 */
    uint8_t third;                           /* VEX's vvvv */
    uint8_t reg;
    uint8_t direct; /* the r/m operand if it is a register, or NO_REGISTER */
    uint8_t base;   /* if it is memory at a register plus `displacement`, or NO_REGISTER */
    bool is_relative;
    int32_t displacement;
    int64_t constant;
};

static int64_t take(struct decoded *work, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, work->next, size);
    work->next += size;
    const uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
    return (int64_t)((value ^ sign) - sign);
}

static void set_extensions(struct decoded *work, unsigned bits)
{
    work->reg_high = bits & 4 ? 8 : 0;
    work->index_high = bits & 2 ? 8 : 0;
    work->base_high = bits & 1 ? 8 : 0;
}

static void take_prefixes(struct decoded *work)
{
    uint8_t rex = 0;
    for (int i = 0; i < LENGTH_MAX - 1; i++, work->next++) {
        const uint8_t byte = *work->next;
        if (byte == 0x66)
            work->narrow = true;
        else if (byte == 0x67)
            work->short_address = true;
        else if (byte == 0xf2 || byte == 0xf3)
            work->repeat = byte;
        else if (byte == 0x64 || byte == 0x65)
            work->segmented = true;
        else if (byte >> 4 != 4 && byte != 0xf0 && (byte & 0xe7) != 0x26)
            break;
        rex = byte >> 4 == 4 ? byte : 0;
    }
    work->has_rex = rex != 0;
    work->wide = rex & 8;
    set_extensions(work, rex);
}

/* VEX in two or three bytes, AMD's XOP in three, or EVEX in four. */
static bool take_vector_prefix(struct decoded *work, uint8_t escape)
{
    static const uint8_t repeats[] = {0, 0, 0xf3, 0xf2};
    const uint8_t first = *work->next++;
    const uint8_t last = escape == 0xc5 ? first : *work->next++;
    work->next += escape == 0x62;
    work->is_vector = work->has_rex = true;
    work->map = escape == 0xc5 ? MAP_0F : first & (escape == 0x62 ? 0x0f : 0x1f);
    set_extensions(work, (first ^ 0xffU) >> 5 & (escape == 0xc5 ? 4 : 7));
    work->third = (last ^ 0xffU) >> 3 & 15;
    work->repeat = repeats[last & 3];
    work->opcode = *work->next++;
    if (escape == 0x8f)
        return work->map == MAP_XOP_8 || work->map == MAP_XOP_9;
    return (work->map >= MAP_0F && work->map <= MAP_0F3A) ||
           (escape == 0x62 && (work->map == MAP_HALF || work->map == MAP_HALF_38));
}

static bool take_opcode(struct decoded *work)
{
    work->opcode = *work->next++;
    if (work->opcode == 0xc4 || work->opcode == 0xc5 || work->opcode == 0x62 ||
        (work->opcode == 0x8f && *work->next & 0x38))
        return take_vector_prefix(work, work->opcode);
    if (work->opcode != 0x0f)
        return true;
    work->map = *work->next == 0x38 ? MAP_0F38 : *work->next == 0x3a ? MAP_0F3A : MAP_0F;
    work->next += work->map != MAP_0F;
    work->opcode = *work->next++;
    return true;
}

static void take_operand(struct decoded *work)
{
    const uint8_t byte = *work->next++, mode = byte >> 6;
    uint8_t base = byte & 7;
    work->reg = (byte >> 3 & 7) | work->reg_high;
    if (mode == 3) {
        work->direct = base | work->base_high;
        return;
    }
    bool indexed = false;
    work->is_relative = mode == 0 && base == BP;
    if (base == SP) {
        indexed = ((*work->next >> 3 & 7) | work->index_high) != SP;
        base = *work->next++ & 7;
    }
    const bool absolute = mode == 0 && base == BP;
    work->displacement = (int32_t)take(work, mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
    if (!absolute && !indexed && !work->segmented && !work->short_address)
        work->base = base | work->base_high;
}

static bool take_operands(struct decoded *work)
{
    const int form = work->map <= MAP_0F ? operands[work->map][work->opcode]
                     : work->map == MAP_0F3A || work->map == MAP_XOP_8 ? 'B'
                                                                       : 'm';
    const size_t full = work->narrow && !work->wide ? 2 : 4;
    if (strchr("mBZt", form))
        take_operand(work);
    size_t size = 0;
    if (form == 'b' || form == 'B')
        size = 1;
    else if (form == 'z' || form == 'Z')
        size = full;
    else if (form == 'w' || form == 'e' || form == 'd')
        size = form == 'w' ? 2 : form == 'e' ? 3 : 4;
    else if (form == 'v')
        size = work->wide ? WORD : full;
    else if (form == 'a')
        size = work->short_address ? 4 : WORD;
    else if (form == 't' && work->reg % 8 < 2)
        size = work->opcode == 0xf6 ? 1 : full;
    work->constant = take(work, size);
    return form != 'x';
}

static uint8_t dwarf_number(uint8_t number)
{
    static const uint8_t low[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return number < COUNT_OF(low) ? low[number] : number;
}

static void overwrite(struct decoded *work, uint8_t number)
{
    if (number != NO_REGISTER)
        work->result->overwritten |= UINT64_C(1) << dwarf_number(number);
}

/* With no REX prefix, 4 to 7 are ah, ch, dh and bh. */
static void overwrite_byte(struct decoded *work, uint8_t number)
{
    overwrite(work, !work->has_rex && number >= SP && number <= DI ? number - SP : number);
}

static void add_effect(struct decoded *work, enum effect_kind kind, uint8_t reg, uint8_t base,
                       int64_t offset)
{
    work->result->effects[work->result->effect_count++] =
        (struct effect){(uint8_t)kind, dwarf_number(reg), dwarf_number(base), (int32_t)offset};
}

static void push(struct decoded *work, uint8_t number)
{
    add_effect(work, EFFECT_STORE, number, SP, -WORD);
    add_effect(work, EFFECT_COPY, SP, SP, work->narrow ? -2 : -WORD);
}

static void pop(struct decoded *work, uint8_t number)
{
    if (number != NO_REGISTER)
        add_effect(work, EFFECT_LOAD, number, SP, 0);
    if (number != SP)
        add_effect(work, EFFECT_COPY, SP, SP, work->narrow ? 2 : WORD);
}

static void overwrite_results(struct decoded *work, int form)
{
    const uint8_t in_opcode = (work->opcode & 7) | work->base_high;
    void (*const write)(struct decoded *, uint8_t) = form < 'a' ? overwrite_byte : overwrite;
    form |= 'a' - 'A';
    if (form == 'r' || form == 'x')
        write(work, work->reg);
    if (form == 'm' || form == 'x')
        write(work, work->direct);
    if (form == 'o')
        write(work, in_opcode);
    if (form == 'a' || form == 'd' || form == 's')
        overwrite(work, AX);
    if (form == 'd')
        overwrite(work, DX);
    if (form == 's') {
        overwrite(work, CX);
        overwrite(work, SI);
        overwrite(work, DI);
    }
}

/* The moves and sums of whole words, which can carry a stack pointer or a saved register. */
static bool describe_move(struct decoded *work)
{
    const uint8_t op = work->opcode, operation = work->reg % 8;
    const bool direct = work->direct != NO_REGISTER, based = work->base != NO_REGISTER;
    if (!work->wide)
        return false;
    if (op == 0x89 && direct)
        add_effect(work, EFFECT_COPY, work->direct, work->reg, 0);
    else if (op == 0x8b && direct)
        add_effect(work, EFFECT_COPY, work->reg, work->direct, 0);
    else if ((op == 0x89 || op == 0x8b || op == 0x8d) && based)
        add_effect(work,
                   op == 0x89   ? EFFECT_STORE
                   : op == 0x8b ? EFFECT_LOAD
                                : EFFECT_COPY,
                   work->reg, work->base, work->displacement);
    else if ((op == 0x81 || op == 0x83) && direct && (operation == 0 || operation == 5))
        add_effect(work, EFFECT_COPY, work->direct, work->direct,
                   operation == 0 ? work->constant : -work->constant);
    else if (op == 0x05 || op == 0x2d)
        add_effect(work, EFFECT_COPY, AX, AX, op == 0x05 ? work->constant : -work->constant);
    return work->result->effect_count > 0;
}

static bool describe_stack(struct decoded *work)
{
    const uint8_t op = work->opcode, in_opcode = (op & 7) | work->base_high;
    if (op >= 0x50 && op <= 0x57) {
        push(work, in_opcode);
    } else if (op >= 0x58 && op <= 0x5f) {
        pop(work, in_opcode);
    } else if (op == 0x68 || op == 0x6a || op == 0x9c || (op == 0xff && work->reg % 8 == 6) ||
               (op == 0xe8 && work->constant == 0)) {
        push(work, work->direct);
    } else if (op == 0x8f || op == 0x9d) {
        pop(work, work->direct);
    } else if (op == 0xc9) { /* leave */
        add_effect(work, EFFECT_COPY, SP, BP, 0);
        pop(work, BP);
    } else if (op == 0xc8) { /* enter */
        add_effect(work, EFFECT_STORE, BP, SP, -WORD);
        add_effect(work, EFFECT_COPY, BP, SP, -WORD);
        add_effect(work, EFFECT_COPY, SP, BP, -(work->constant & 0xffff));
    }
    return work->result->effect_count > 0;
}

static enum flow plain_flow(const struct decoded *work)
{
    const uint8_t op = work->opcode, operation = work->reg % 8;
    if (op >> 4 == 7 || (op >= 0xe0 && op <= 0xe3))
        return FLOW_BRANCH;
    if (op == 0xe9 || op == 0xeb)
        return FLOW_JUMP;
    if (op == 0xe8 || (op == 0xff && operation == 2))
        return FLOW_CALL;
    if (op == 0xff && operation == 4)
        return work->is_relative ? FLOW_LEAVE : FLOW_COMPUTED_JUMP;
    if (op == 0xc2 || op == 0xc3)
        return FLOW_LEAVE;
    if (op == 0xcc || op == 0xf4)
        return FLOW_TRAP;
    /* Two zero bytes are an addition that no program makes, and what fills unused memory. */
    if (op == 0xca || op == 0xcb || op == 0xcf || op == 0xf1 ||
        (op == 0xff && operation % 2 == 1 && operation > 1) ||
        (op == 0 && work->reg == AX && work->base == AX && work->result->length == 2))
        return FLOW_DATA;
    return FLOW_NEXT;
}

static void describe_plain(struct decoded *work)
{
    const uint8_t op = work->opcode, operation = work->reg % 8;
    if (describe_move(work) || describe_stack(work))
        return;
    work->result->flow = (uint8_t)plain_flow(work);
    overwrite_results(work, results[MAP_PLAIN][op]);
    if ((op >= 0x80 && op <= 0x83 && operation != 7) ||
        ((op == 0xf6 || op == 0xf7) && operation / 2 == 1) || (op >= 0xfe && operation < 2))
        overwrite_results(work, op % 2 ? 'm' : 'M');
    else if ((op == 0xf6 || op == 0xf7) && operation >= 4)
        overwrite_results(work, 'd');
    else if (op == 0xdf && operation == 4 && work->direct != NO_REGISTER) /* fnstsw */
        overwrite(work, AX);
    else if (op >= 0xe0 && op <= 0xe2) /* loop */
        overwrite(work, CX);
    else if (op >> 3 == 0x90 >> 3 && (op != 0x90 || work->base_high)) { /* xchg */
        overwrite_results(work, 'o');
        overwrite(work, AX);
    }
}

static void describe_0f(struct decoded *work)
{
    const uint8_t op = work->opcode;
    if (op >> 4 == 8) {
        work->result->flow = FLOW_BRANCH;
    } else if (op == 0x0b || op == 0xb9 || op == 0xff) {
        work->result->flow = FLOW_TRAP;
    } else if (op == 0xa0 || op == 0xa8) {
        push(work, NO_REGISTER);
    } else if (op == 0xa1 || op == 0xa9) {
        pop(work, NO_REGISTER);
    } else if (op == 0x01 || op == 0x05 || op == 0xa2) { /* rdtscp and its kin, syscall, cpuid */
        overwrite_results(work, op == 0x05 ? 'a' : 'd');
        overwrite(work, CX);
        overwrite(work, op == 0x05 ? R11 : op == 0xa2 ? BX : NO_REGISTER);
    } else if (op == 0xba && work->reg % 8 > 4) {
        overwrite(work, work->direct);
    } else if (op == 0xb0 || op == 0xb1) { /* cmpxchg */
        overwrite(work, AX);
    }
}

/* Most instructions of these maps write vector or mask registers. */
static int extended_result(const struct decoded *work)
{
    const uint8_t op = work->opcode;
    if (work->map == MAP_0F38)
        return op >= 0xf0 && op <= 0xf7 && (op != 0xf1 || work->repeat == 0xf2) && op != 0xf3 ? 'r'
                                                                                              : '.';
    if (work->map == MAP_0F3A)
        return op >= 0x14 && op <= 0x17 ? 'm' : op == 0xf0 ? 'r' : '.';
    if (work->map >= MAP_HALF_38)
        return '.';
    if (op == 0x7e)
        return work->repeat == 0xf3 ? '.' : 'm';
    if (op == 0x2c || op == 0x2d || op == 0x78 || op == 0x79)
        return work->repeat && (work->is_vector || op < 0x78) ? 'r' : '.';
    if (work->is_vector)
        return op == 0x50 || op == 0x93 || op == 0xc5 || op == 0xd7 ? 'r' : '.';
    return results[MAP_0F][op];
}

static void describe_extended(struct decoded *work)
{
    const uint8_t op = work->opcode;
    overwrite_results(work, extended_result(work));
    if (work->map == MAP_0F && !work->is_vector)
        describe_0f(work);
    else if (work->map == MAP_0F38 && work->is_vector && (op == 0xf3 || op == 0xf6))
        overwrite(work, work->third); /* blsr and its kin, mulx */
    else if (work->map == MAP_0F3A && (op == 0x61 || op == 0x63))
        overwrite(work, CX); /* pcmpestri, pcmpistri */
}

bool arch_decode(const uint8_t code[INSTRUCTION_WINDOW_BYTES], uint64_t address,
                 struct instruction *instruction)
{
    struct instruction result = {0};
    struct decoded work = {code, &result, .direct = NO_REGISTER, .base = NO_REGISTER};
    take_prefixes(&work);
    if (!take_opcode(&work) || !take_operands(&work) || work.next - code > LENGTH_MAX)
        return false;
    result.length = (uint8_t)(work.next - code);
    if (work.map == MAP_PLAIN)
        describe_plain(&work);
    else
        describe_extended(&work);
    if (result.flow == FLOW_BRANCH || result.flow == FLOW_JUMP)
        result.target = address + result.length + (uint64_t)work.constant;
    *instruction = result;
    return true;
}
