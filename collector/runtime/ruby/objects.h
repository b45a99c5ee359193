/* Reading Ruby's objects. All of this is safe in a signal handler. */
#pragma once

#include "collector/runtime/ruby/ruby.h"

bool ruby_read(struct ruby_reader reader, uint64_t address, void *bytes, size_t size);
/* 0 if it cannot be read. */
uint64_t ruby_read_word(struct ruby_reader reader, uint64_t address);

static inline bool ruby_may_be_address(uint64_t word)
{
    return word >= 4096 && word % sizeof word == 0 && word >> 47 == 0;
}

static inline bool ruby_is_internal(const void *object, uint64_t type)
{
    return (member_64(object, 0) & RUBY_INTERNAL_MASK) == type;
}

/* Ends the text with NUL. Returns 0, 1 if it was cut short, or a negative errno. */
int ruby_read_string(struct ruby_reader reader, uint64_t string, char *text, size_t size);
/* 0 if there is no such element. */
uint64_t ruby_read_element(struct ruby_reader reader, uint64_t array, uint64_t index);

/* An object that the collector has found dead stays intact until its page is swept, while those
 * that it refers to may have been replaced already. */
bool ruby_is_garbage(struct ruby_reader reader, uint64_t object);
