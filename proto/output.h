/* The bytes of an answer as they are written. The first failure sticks and later writes do
 * nothing, so a writer checks once, at its end. A zeroed output is empty. */
#pragma once

#include "collector/base/buffer.h"

#define OUTPUT_BYTES_MAX (128 * MIB)

struct output {
    struct buffer bytes;
    int error; /* 0, -ENOMEM, or -EFBIG past OUTPUT_BYTES_MAX */
};

/* Where a name from the host will stand, which decides the characters it may keep. */
enum text_place {
    TEXT_STRING, /* a string with its own length: any character */
    TEXT_LINE,   /* within one line, perhaps on a terminal: no control characters */
    TEXT_FRAME,  /* a frame of a folded stack: no semicolon either */
};

/* Adds `size` bytes for the caller to fill, or returns null. */
void *output_extend(struct output *output, size_t size);
void output_bytes(struct output *output, const void *bytes, size_t size);
void output_string(struct output *output, const char *string);
PRINTF_LIKE(2, 3) void output_format(struct output *output, const char *format, ...);
/* Nanoseconds as seconds with 1 to 9 decimals, and a point whatever the host's locale. */
void output_seconds(struct output *output, uint64_t ns, int decimals);
/* Any bytes, as valid UTF-8 that is safe in its place. */
void output_text(struct output *output, const char *text, size_t size, enum text_place place);
void output_name(struct output *output, const char *name, enum text_place place);
/* Empties `scratch` and returns `text` as a UTF-8 string in it; "" if that fails. */
const char *output_as_utf8(struct output *scratch, const char *text, size_t size);
/* Replaces its bytes by one gzip member. */
int output_compress(struct output *output);
void output_free(struct output *output);
