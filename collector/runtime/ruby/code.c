/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/ruby/code.h"

enum { WORD = sizeof(uint64_t), NAME_BYTES_HASHED = 256 };

/* The index of a line table answers how many entries begin at or before an instruction. For the
 * first instructions it has that count. For the rest it has blocks, with a bit for each. */
enum {
    COUNTED_WORDS = 6,
    COUNTS_PER_WORD = 9,
    COUNT_BITS = 7,
    BLOCK_WORDS = 8,
    BLOCK_COUNT_BITS = 9,
};

struct index_block {
    uint32_t before;
    uint64_t before_each_word; /* but the first, within this block */
    uint64_t bits[BLOCK_WORDS];
};

int ruby_read_path(struct ruby_reader reader, const void *body, char *text, size_t size)
{
    /* It is a string, or a pair of the path as it was given and the real one. */
    const uint64_t path = member_64(body, RUBY_BODY_PATH);
    const uint64_t given = ruby_read_element(reader, path, 0);
    return ruby_read_string(reader, given ? given : path, text, size);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = hash * 0x100000001b3U + (uint8_t)*text;
    return hash;
}

/* Code that runs once often gets the memory of the last such code, and its strings that of the
 * last's strings, so only their text tells the two apart. */
uint64_t ruby_code_fingerprint(struct ruby_reader reader, const void *body)
{
    uint64_t hash = hash_word(member_64(body, 0)) + member_64(body, RUBY_BODY_INSTRUCTIONS);
    for (size_t offset = RUBY_BODY_PATH; offset < RUBY_BODY_LOCATION_END; offset += WORD)
        hash = hash_word(hash) + member_64(body, offset);
    const uint32_t type = member_32(body, RUBY_BODY_TYPE);
    const bool has_own_label = type == RUBY_CODE_CLASS || type == RUBY_CODE_EVAL;
    char text[NAME_BYTES_HASHED];
    if (has_own_label &&
        ruby_read_string(reader, member_64(body, RUBY_BODY_LABEL), text, sizeof text) >= 0)
        hash = hash_text(hash, text);
    if ((has_own_label || type == RUBY_CODE_TOP) &&
        ruby_read_path(reader, body, text, sizeof text) >= 0)
        hash = hash_text(hash, text);
    return hash_word(hash);
}

bool ruby_read_body(struct ruby_reader reader, uint64_t iseq, struct ruby_body *body)
{
    uint64_t object[RUBY_ISEQ_BODY / WORD + 1];
    return ruby_read(reader, iseq, object, sizeof object) &&
           ruby_is_internal(object, RUBY_INTERNAL_ISEQ) &&
           ruby_read(reader, member_64(object, RUBY_ISEQ_BODY), body, sizeof *body);
}

static uint64_t bit_field(uint64_t word, uint64_t index, uint64_t bits)
{
    return word >> index * bits & ((UINT64_C(1) << bits) - 1);
}

/* __builtin_popcountll may be a call into the compiler's library. */
static uint64_t count_bits(uint64_t word)
{
    uint64_t count = 0;
    for (; word != 0; word >>= 1)
        count += word & 1;
    return count;
}

static uint64_t count_entries(struct ruby_reader reader, uint64_t index, uint64_t position)
{
    enum { COUNTED = COUNTED_WORDS * COUNTS_PER_WORD, BLOCK_BITS = BLOCK_WORDS * 64 };
    if (position < COUNTED)
        return bit_field(ruby_read_word(reader, index + position / COUNTS_PER_WORD * WORD),
                         position % COUNTS_PER_WORD, COUNT_BITS);
    const uint64_t blocks = index + (uint64_t)COUNTED_WORDS * WORD, bit = position - COUNTED;
    const uint64_t word = bit % BLOCK_BITS / 64;
    struct index_block block;
    if (!ruby_read(reader, blocks + bit / BLOCK_BITS * sizeof block, &block, sizeof block))
        return 0;
    return block.before +
           (word > 0 ? bit_field(block.before_each_word, word - 1, BLOCK_COUNT_BITS) : 0) +
           count_bits(block.bits[word] << (63 - bit % 64));
}

/* A frame's pc is past the instruction that it is running. YJIT leaves an earlier frame's there
 * until it has reason to set it. */
int ruby_read_line(struct ruby_reader reader, const struct ruby_body *body, uint64_t pc_words)
{
    const size_t lines = reader.layout->body.lines;
    const uint64_t size = member_32(body, RUBY_BODY_WORDS);
    const uint64_t count = member_32(body, lines + RUBY_LINES_COUNT);
    const uint64_t next =
        bit_field(pc_words - member_64(body, RUBY_BODY_INSTRUCTIONS) / WORD, 0, RUBY_SPARE_BITS);
    if (next > size || size >> RUBY_SPARE_BITS != 0)
        return 0;
    const uint64_t entries =
        count <= 1
            ? count
            : count_entries(reader, member_64(body, lines + RUBY_LINES_INDEX), next - (next > 0));
    int32_t line;
    return entries > 0 && entries <= count &&
                   ruby_read(reader, member_64(body, lines) + (entries - 1) * RUBY_LINE_BYTES,
                             &line, sizeof line)
               ? line
               : 0;
}
