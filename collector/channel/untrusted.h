/* Reading memory that another process may be changing. */
#pragma once

#include "collector/base/common.h"

/* Reads each byte once, so that what is checked afterwards is what is used. A race with the writer
 * is expected, and only garbles the copy. */
__attribute__((no_sanitize("thread"))) static inline void untrusted_copy(void *to, const void *from,
                                                                         size_t size)
{
    typedef uint64_t any_word __attribute__((aligned(1), may_alias));
    size_t i = 0;
    for (; i + sizeof(any_word) <= size; i += sizeof(any_word))
        *(any_word *)((char *)to + i) = *(const volatile any_word *)((const char *)from + i);
    for (; i < size; i++)
        ((char *)to)[i] = ((const volatile char *)from)[i];
}
