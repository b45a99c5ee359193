/* The names of a module's frames, in one run of bytes that stands in for its file once that has
 * been closed. A module_opener gives them back in place of an ELF image. */
#pragma once

#include "collector/symbol/symbolizer.h"
#include "collector/symbol/word_map.h"

/* Zero one to begin. */
struct names_writer {
    struct buffer addresses;
    struct buffer lines;
    struct buffer text;
    struct word_map strings; /* a string's hash, to its offset in `text` plus one */
    bool failed;
};

/* Offsets must come in rising order. */
void names_writer_add(struct names_writer *writer, uint64_t offset, struct symbol symbol);
/* Fills an empty buffer, unless memory ran out or the names are too many. */
void names_writer_finish(const struct names_writer *writer, struct buffer *saved);
void names_writer_free(struct names_writer *writer);

/* Fills an empty array. -ENOEXEC if the file holds something else. */
int saved_names_read(int fd, struct array *saved);
/* Writes at most `capacity` lines, which point into `saved`. The count is 0 for an offset that was
 * not saved. */
struct symbol saved_names_find(const struct array *saved, uint64_t offset,
                               struct symbol_line *lines, size_t capacity);
