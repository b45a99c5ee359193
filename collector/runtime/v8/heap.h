/* Reading V8's objects from the gatherer, while V8 runs on and its collector moves them. Anything
 * that is read may be garbage, so callers check afterwards that what led to it is still there. */
#pragma once

#include "collector/runtime/v8/frames.h"
#include "collector/runtime/v8/layout.h"

struct v8_heap {
    struct v8_layout layout;
    const struct address_space *space;
    int64_t bytes_left; /* that may be read until it is set again */
    struct v8_known_map {
        uint64_t map;
        uint16_t type;
    } maps[16];
};

/* The offsets in an array, of words or of bytes. */
enum { V8_ARRAY_LENGTH = 8, V8_ARRAY_START = 16 };

enum { V8_NO_TYPE = 0xffff };

bool v8_read(struct v8_heap *heap, uint64_t address, void *bytes, size_t size);
/* A word of an object, or 0. */
uint64_t v8_field(struct v8_heap *heap, uint64_t object, uint64_t offset);
/* A word of an array, or 0. A weak pointer is made an ordinary one. */
uint64_t v8_element(struct v8_heap *heap, uint64_t array, uint64_t index);
/* The type that a map gives its objects, and that of an object; or V8_NO_TYPE. */
uint16_t v8_map_type(struct v8_heap *heap, uint64_t map);
uint16_t v8_type(struct v8_heap *heap, uint64_t object);

/* Is given a string's UTF-16 units, some at a time. */
struct v8_text_sink {
    void (*take)(struct v8_text_sink *sink, const uint16_t *units, size_t count);
};

/* Reads at most `limit` units. False if it is no string, or could not be read. */
bool v8_read_units(struct v8_heap *heap, uint64_t string, uint32_t limit,
                   struct v8_text_sink *sink);
/* The same as UTF-8, ended by NUL, and cut to fit. It is left empty on failure. */
bool v8_read_string(struct v8_heap *heap, uint64_t string, char *text, size_t size);
