/* Reading Python's dictionaries, attributes and integers, on the gatherer, while Python runs on.
 * What is being changed just then may read as missing. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/runtime/cpython/cpython.h"
#include "collector/runtime/memory_reader.h"

struct python_reader {
    struct memory_reader process;
    const struct cpython_layout *layout;
};

struct python_item {
    uint64_t key;
    uint64_t value;
};

struct python_reader python_reader_make(const struct cpython_layout *layout,
                                        struct process_memory memory);

/* Each of these returns 0 for what it cannot read. */
uint64_t python_read_word(struct python_reader *reader, uint64_t address);
/* An integer from 0 to 2^30. */
uint32_t python_read_small_integer(struct python_reader *reader, uint64_t address);
/* Fills a buffer with the struct python_item of a dictionary, in order, and returns how many. A
 * deleted one has no value. */
size_t python_read_items(struct python_reader *reader, uint64_t dict, struct buffer *items);
/* The same for the attributes of an instance of a class. */
size_t python_read_attributes(struct python_reader *reader, uint64_t object, struct buffer *items);
/* The value whose key is this short string. */
uint64_t python_find_item(struct python_reader *reader, const struct buffer *items,
                          const char *key);
