/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/ruby/objects.h"

#include <errno.h>

enum { WORD = sizeof(uint64_t), PAGE_AWAITS_SWEEP = 1 };

bool ruby_read(struct ruby_reader reader, uint64_t address, void *bytes, size_t size)
{
    const struct pprofd_range range = {address, size};
    return reader.trace->read_many(reader.trace, &range, 1, bytes) == 1;
}

uint64_t ruby_read_word(struct ruby_reader reader, uint64_t address)
{
    uint64_t word;
    return ruby_read(reader, address, &word, sizeof word) ? word : 0;
}

static bool read_object(struct ruby_reader reader, uint64_t address, uint64_t type,
                        uint64_t object[RUBY_OBJECT_BYTES / WORD])
{
    return ruby_may_be_address(address) && ruby_read(reader, address, object, RUBY_OBJECT_BYTES) &&
           (object[0] & RUBY_TYPE_MASK) == type;
}

int ruby_read_string(struct ruby_reader reader, uint64_t string, char *text, size_t size)
{
    uint64_t object[RUBY_OBJECT_BYTES / WORD];
    if (!read_object(reader, string, RUBY_TYPE_STRING, object))
        return -ESTALE;
    const bool is_separate = object[0] & RUBY_STRING_IS_SEPARATE;
    const uint64_t length = is_separate || reader.layout->embedded_string != RUBY_STRING_LENGTH
                                ? member_64(object, RUBY_STRING_LENGTH)
                                : object[0] >> RUBY_STRING_LENGTH_SHIFT & RUBY_STRING_LENGTH_MASK;
    const uint64_t start = is_separate ? member_64(object, RUBY_STRING_POINTER)
                                       : string + reader.layout->embedded_string;
    const size_t kept = MINIMUM(length, size - 1);
    if (kept > 0 && !ruby_read(reader, start, text, kept))
        return -EFAULT;
    text[kept] = '\0';
    return kept < length;
}

uint64_t ruby_read_element(struct ruby_reader reader, uint64_t array, uint64_t index)
{
    uint64_t object[RUBY_OBJECT_BYTES / WORD];
    if (!read_object(reader, array, RUBY_TYPE_ARRAY, object))
        return 0;
    const bool is_embedded = object[0] & RUBY_ARRAY_IS_EMBEDDED;
    const uint64_t length =
        is_embedded ? object[0] >> RUBY_ARRAY_LENGTH_SHIFT & reader.layout->array_length_mask
                    : member_64(object, RUBY_ARRAY_LENGTH);
    const uint64_t start =
        is_embedded ? array + RUBY_ARRAY_LENGTH : member_64(object, RUBY_ARRAY_POINTER);
    return index < length ? ruby_read_word(reader, start + index * WORD) : 0;
}

/* A page begins with a pointer to its header, which has a mark bit for each RUBY_OBJECT_BYTES. */
bool ruby_is_garbage(struct ruby_reader reader, uint64_t object)
{
    const uint64_t offset = object % (UINT64_C(1) << reader.layout->page.bits);
    const uint64_t page = ruby_read_word(reader, object - offset);
    const uint64_t bit = offset / RUBY_OBJECT_BYTES;
    uint8_t flags, marks;
    if (!ruby_read(reader, page + reader.layout->page.flags, &flags, 1) ||
        !ruby_read(reader, page + reader.layout->page.marks + bit / 8, &marks, 1))
        return true;
    return flags & PAGE_AWAITS_SWEEP && !(marks >> bit % 8 & 1);
}
