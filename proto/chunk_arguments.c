#include "proto/chunk_arguments.h"

#include <errno.h>
#include <string.h>

static const char cut_mark[] = "[truncated]\n";

uint64_t chunk_intern_arguments(struct chunk *chunk, const char *command_line, size_t size)
{
    const size_t kept_size = MINIMUM(size, CHUNK_ARGUMENTS_BYTES_MAX);
    CLEANUP(free_pointer) char *text = malloc(2 * kept_size + sizeof cut_mark);
    if (!text) {
        chunk->error = chunk->error ? chunk->error : -ENOMEM;
        return 0;
    }
    char *end = text, *last_argument = text;
    for (size_t i = 0; i < kept_size; i++) {
        const char letter = command_line[i];
        if (letter == '\n' || letter == '\\')
            *end++ = '\\';
        *end++ = (char)(letter ? letter : '\n');
        last_argument = letter ? last_argument : end;
    }
    if (kept_size < size)
        strcpy(last_argument, cut_mark);
    else
        strcpy(end, end > last_argument ? "\n" : "");
    return chunk_intern_text(chunk, text);
}

int chunk_read_arguments(const struct chunk *chunk, struct buffer *command_line)
{
    const char *const text = chunk_text(chunk, chunk_state(chunk)->arguments);
    if (!*text)
        return -ENOENT;
    char *const start = buffer_extend(command_line, strlen(text) + 1), *end = start;
    if (!start)
        return -ENOMEM;
    for (const char *letter = text; *letter; letter++) {
        if (*letter == '\\' && letter[1])
            *end++ = *++letter;
        else
            *end++ = (char)(*letter == '\n' ? '\0' : *letter);
    }
    if (end[-1] != '\0')
        *end++ = '\0';
    command_line->size = (size_t)(end - start);
    return 0;
}
