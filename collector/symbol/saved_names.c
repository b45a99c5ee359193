/* The bytes are a header, the addresses in order, their lines, and text that ends with NUL. They
 * are checked as they are used, since any process can offer such a file as its module. */
#include "collector/symbol/saved_names.h"

#include "collector/base/access.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define MAGIC UINT64_C(0x3173656d616e6670) /* "pfnames1" */

enum { SAVED_BYTES_MAX = 16 << 20 };

struct header {
    uint64_t magic;
    uint32_t address_count;
    uint32_t line_count;
    uint64_t text_size;
};

struct saved_address {
    uint64_t offset;
    uint32_t first_line;
    uint16_t line_count;
    uint16_t shortfall;
};

/* Strings are offsets in the text. */
struct saved_line {
    uint32_t name;
    uint32_t system_name;
    uint32_t file;
    uint32_t line;
    uint32_t start_line;
};

static uint32_t add_string(struct names_writer *writer, const char *text)
{
    const size_t size = strlen(text) + 1;
    const uint64_t hash = hash_bytes(text, size), known = word_map_get(&writer->strings, hash);
    if (known && strcmp((const char *)writer->text.data + known - 1, text) == 0)
        return (uint32_t)known - 1;
    const uint32_t offset = (uint32_t)writer->text.size;
    writer->failed |= buffer_append(&writer->text, text, size) < 0 ||
                      word_map_set(&writer->strings, hash, offset + 1) < 0;
    return offset;
}

static size_t saved_size(const struct names_writer *writer)
{
    return sizeof(struct header) + writer->addresses.size + writer->lines.size + writer->text.size;
}

void names_writer_add(struct names_writer *writer, uint64_t offset, struct symbol symbol)
{
    /* What could not be read now never will be. */
    const bool early =
        shortfall_may_pass(symbol.shortfall) && symbol.shortfall != SHORTFALL_NO_FILE;
    const struct saved_address address = {
        offset, (uint32_t)BUFFER_COUNT(&writer->lines, struct saved_line), (uint16_t)symbol.count,
        early ? SHORTFALL_CLOSED_EARLY : symbol.shortfall};
    writer->failed =
        writer->failed || buffer_append(&writer->addresses, &address, sizeof address) < 0;
    for (uint32_t i = 0; i < symbol.count && !writer->failed; i++) {
        const struct symbol_line *const from = &symbol.lines[i];
        struct saved_line line = {.line = from->line, .start_line = from->start_line};
        line.name = add_string(writer, from->name);
        line.system_name = add_string(writer, from->system_name);
        line.file = add_string(writer, from->file);
        writer->failed |= buffer_append(&writer->lines, &line, sizeof line) < 0 ||
                          saved_size(writer) > SAVED_BYTES_MAX;
    }
}

void names_writer_finish(const struct names_writer *writer, struct buffer *saved)
{
    const struct header header = {
        MAGIC, (uint32_t)BUFFER_COUNT(&writer->addresses, struct saved_address),
        (uint32_t)BUFFER_COUNT(&writer->lines, struct saved_line), writer->text.size};
    char *at = writer->failed || header.address_count == 0
                   ? NULL
                   : buffer_extend(saved, saved_size(writer));
    if (!at)
        return;
    at = mempcpy(at, &header, sizeof header);
    at = mempcpy(at, writer->addresses.data, writer->addresses.size);
    at = mempcpy(at, writer->lines.data, writer->lines.size);
    memcpy(at, writer->text.data, writer->text.size);
}

void names_writer_free(struct names_writer *writer)
{
    buffer_free(&writer->addresses);
    buffer_free(&writer->lines);
    buffer_free(&writer->text);
    word_map_free(&writer->strings);
    writer->failed = false;
}

int saved_names_read(int fd, struct array *saved)
{
    struct header header;
    struct stat status; /* the files in /proc whose reads can block claim to be empty */
    if (access_stat_file(fd, &status) < 0 || status.st_size == 0 ||
        access_read_file(fd, &header, sizeof header, 0) != sizeof header || header.magic != MAGIC)
        return -ENOEXEC;
    const uint64_t rest = (uint64_t)header.address_count * sizeof(struct saved_address) +
                          (uint64_t)header.line_count * sizeof(struct saved_line) +
                          header.text_size;
    if (header.text_size == 0 || header.text_size > SAVED_BYTES_MAX || rest > SAVED_BYTES_MAX)
        return -ENOEXEC;
    if (array_resize(saved, sizeof header + rest) < 0)
        return -ENOMEM;
    char *const body = mempcpy(saved->data, &header, sizeof header);
    if (access_read_file(fd, body, rest, sizeof header) == (ssize_t)rest && body[rest - 1] == '\0')
        return 0;
    array_free(saved);
    return -ENOEXEC;
}

struct symbol saved_names_find(const struct array *saved, uint64_t offset,
                               struct symbol_line *lines, size_t capacity)
{
    const struct header *const header = saved->data;
    if (!header)
        return (struct symbol){0};
    const struct saved_address *const addresses = (const struct saved_address *)(header + 1);
    const struct saved_line *const all =
        (const struct saved_line *)(addresses + header->address_count);
    const char *const text = (const char *)(all + header->line_count);
    const struct saved_address *const found =
        bsearch(&offset, addresses, header->address_count, sizeof *addresses, compare_words);
    if (!found || found->line_count > capacity || found->shortfall > SHORTFALL_NO_FILE ||
        (uint64_t)found->first_line + found->line_count > header->line_count)
        return (struct symbol){0};
    for (uint32_t i = 0; i < found->line_count; i++) {
        const struct saved_line *const line = &all[found->first_line + i];
        if (MAXIMUM(MAXIMUM(line->name, line->system_name), line->file) >= header->text_size ||
            !text[line->name])
            return (struct symbol){0};
        lines[i] = (struct symbol_line){text + line->name, text + line->system_name,
                                        text + line->file, line->line, line->start_line};
    }
    return (struct symbol){lines, found->line_count, found->shortfall};
}
