#include "collector/runtime/cpython/objects.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    ITEMS_MAX = 1 << 15,
    LOG_INDEX_BYTES_MAX = 24,
    KEY_BYTES_MAX = 24,
    CHUNK_WORDS = 384, /* a whole number of entries of either kind */
};

static int read_memory(struct python_reader *reader, uint64_t address, void *bytes, size_t size)
{
    return reader->process.trace.read(&reader->process.trace, address, bytes, size);
}

struct python_reader python_reader_make(const struct cpython_layout *layout,
                                        struct process_memory memory)
{
    return (struct python_reader){memory_reader_make(memory), layout};
}

uint64_t python_read_word(struct python_reader *reader, uint64_t address)
{
    uint64_t word;
    return read_memory(reader, address, &word, sizeof word) == 0 ? word : 0;
}

static uint64_t read_member(struct python_reader *reader, uint64_t object, size_t offset)
{
    return python_read_word(reader, cpython_object(reader->layout, object) + offset);
}

uint32_t python_read_small_integer(struct python_reader *reader, uint64_t address)
{
    enum { SIGN_AND_FLAG_BITS = 3 };
    const uint64_t size = read_member(reader, address, PYTHON_OBJECT_LENGTH);
    const uint64_t digits = reader->layout->minor > 11 ? size >> SIGN_AND_FLAG_BITS : size;
    return digits == 1 ? (uint32_t)read_member(reader, address, PYTHON_INTEGER_DIGITS) : 0;
}

/* Instances of a class share their keys, and each has only its `values`. Otherwise that is 0. */
static size_t read_table(struct python_reader *reader, uint64_t keys, uint64_t values,
                         struct buffer *items)
{
    uint64_t words[CHUNK_WORDS];
    items->size = 0;
    if (read_memory(reader, keys, words, PYTHON_KEYS_INDICES) < 0)
        return 0;
    const uint8_t log_index_bytes = (uint8_t)member_32(words, PYTHON_KEYS_LOG_INDEX_BYTES);
    const size_t width = (uint8_t)member_32(words, PYTHON_KEYS_KIND) == PYTHON_KEYS_GENERAL ? 3 : 2;
    const size_t count = member_64(words, PYTHON_KEYS_COUNT);
    struct python_item *const each = log_index_bytes <= LOG_INDEX_BYTES_MAX && count - 1 < ITEMS_MAX
                                         ? buffer_extend(items, count * sizeof *each)
                                         : NULL;
    if (!each)
        return 0;
    const uint64_t entries = keys + PYTHON_KEYS_INDICES + (UINT64_C(1) << log_index_bytes);
    for (size_t i = 0; i < count; i++) {
        const size_t at = i * width % CHUNK_WORDS;
        if (at == 0 && read_memory(reader, entries + i * width * WORD, words,
                                   MINIMUM((count - i) * width * WORD, sizeof words)) < 0)
            return items->size = 0;
        each[i] = (struct python_item){words[at + width - 2], words[at + width - 1]};
    }
    if (values && (count > CHUNK_WORDS || read_memory(reader, values, words, count * WORD) < 0))
        return items->size = 0;
    for (size_t i = 0; values && i < count; i++)
        each[i].value = words[i];
    return count;
}

/* From 3.13 the values have a word before them. */
static uint64_t first_value(const struct cpython_layout *layout, uint64_t values)
{
    return values && layout->minor >= 13 ? values + WORD : values;
}

size_t python_read_items(struct python_reader *reader, uint64_t dict, struct buffer *items)
{
    return read_table(reader, read_member(reader, dict, PYTHON_DICT_KEYS),
                      first_value(reader->layout, read_member(reader, dict, PYTHON_DICT_VALUES)),
                      items);
}

/* An instance has no dictionary until something asks for one. `managed` is where that would be. */
static uint64_t find_values(struct python_reader *reader, uint64_t object, uint64_t type,
                            uint64_t managed)
{
    const struct cpython_layout *const layout = reader->layout;
    if (layout->minor == 11)
        return python_read_word(reader, object + (uint64_t)layout->managed_dict - WORD);
    if (layout->minor == 12)
        return managed & 1 ? managed + 1 : 0;
    const uint64_t values = object + read_member(reader, type, PYTHON_TYPE_BASIC_SIZE);
    const uint64_t head = read_member(reader, type, PYTHON_TYPE_FLAGS) & PYTHON_TYPE_INLINE_VALUES
                              ? python_read_word(reader, values)
                              : 0;
    return (uint8_t)member_32(&head, PYTHON_VALUES_VALID) ? first_value(layout, values) : 0;
}

size_t python_read_attributes(struct python_reader *reader, uint64_t object, struct buffer *items)
{
    const uint64_t type = read_member(reader, object, PYTHON_OBJECT_TYPE);
    if (!(read_member(reader, type, PYTHON_TYPE_FLAGS) & PYTHON_TYPE_MANAGED_DICT))
        return items->size = 0;
    const uint64_t managed =
        python_read_word(reader, object + (uint64_t)reader->layout->managed_dict);
    const uint64_t values = find_values(reader, object, type, managed);
    return values ? read_table(reader, read_member(reader, type, reader->layout->cached_keys),
                               values, items)
                  : python_read_items(reader, managed, items);
}

uint64_t python_find_item(struct python_reader *reader, const struct buffer *items, const char *key)
{
    const struct python_item *const each = items->data;
    char text[KEY_BYTES_MAX];
    for (size_t i = 0; i < BUFFER_COUNT(items, struct python_item); i++)
        if (each[i].value &&
            read_member(reader, each[i].key, PYTHON_OBJECT_LENGTH) == strlen(key) &&
            cpython_read_string(reader->layout, &reader->process.trace, each[i].key, text,
                                sizeof text) == 0 &&
            strcmp(text, key) == 0)
            return each[i].value;
    return 0;
}
