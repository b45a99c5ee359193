/* For a program that compares a tracer's table with a runtime's headers. It prints what differs,
 * and then `compared`. */
#pragma once

#include <stddef.h>
#include <stdio.h>

static int compared;

static inline void compare(size_t ours, size_t theirs, const char *what)
{
    compared++;
    if (ours != theirs)
        printf("%s is %zu, not %zu\n", what, theirs, ours);
}

#define SAME(ours, theirs) compare(ours, theirs, #theirs)
#define AT(ours, type, member) compare(ours, offsetof(type, member), #type "." #member)
#define ENDS(ours, type, member)                                                                   \
    compare(ours, offsetof(type, member) + sizeof(((type *)0)->member), "the end of " #member)
