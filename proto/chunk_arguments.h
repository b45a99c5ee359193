/* A command line as one of a chunk's texts, which cannot hold NUL. Each argument ends with a
 * newline, and a backslash stands before each newline or backslash of its own. */
#pragma once

#include "proto/chunk.h"

/* The arguments that would go beyond this become one, "[truncated]". */
#define CHUNK_ARGUMENTS_BYTES_MAX (32 * KIB)

/* In a command line, each argument ends with NUL. The last need not. */
uint64_t chunk_intern_arguments(struct chunk *chunk, const char *command_line, size_t size);
/* Fills an empty buffer with the command line of the chunk's state. -ENOENT if it has none. */
int chunk_read_arguments(const struct chunk *chunk, struct buffer *command_line);
