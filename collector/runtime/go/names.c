/* Names, lines and inlined functions, from Go's own table. */
#include "collector/runtime/go/names.h"

#include "collector/runtime/go/table.h"

#include <string.h>

enum {
    STRING_BYTES_MAX = 4096,
    TEXT_BYTES = 64 << 10,
    /* Where in moduledata the pointer to the functions' data may be, in words. It is the first
     * until Go 1.19, and the third from then until 1.26. */
    DATA_SLOT_FIRST = 38,
    DATA_SLOT_LAST = 47,
    WITNESSES = 8,
    WITNESS_SEARCH_MAX = 4096,
};

struct go_names {
    struct go_table table;
    uint64_t function_data;
    size_t text_size;
    char text[TEXT_BYTES];
};

struct inlined_call {
    uint32_t name;
    uint32_t start_line; /* or 0 */
    uint64_t address;    /* of an instruction that has the call's place in the source */
    int32_t parent;      /* the index of the call that it is within, or -1 */
};

static bool read_call(struct go_names *names, const struct go_function *function, int32_t index,
                      struct inlined_call *call)
{
    struct go_table *const table = &names->table;
    uint32_t words[5];
    const size_t size = (table->has_start_lines ? 4 : 5) * sizeof words[0];
    if (!go_file_read(&table->file,
                      names->function_data + function->inlined_calls + (uint64_t)index * size,
                      words, size))
        return false;
    *call = table->has_start_lines
                ? (struct inlined_call){words[1], words[3], .address = function->entry + words[2]}
                : (struct inlined_call){words[3], .address = function->entry + words[4]};
    call->parent = go_value_at(table, function, function->inlined_indexes, call->address);
    return call->address < function->limit && call->parent < index;
}

static bool has_sound_calls(struct go_names *names, const struct go_function *function)
{
    struct go_table *const table = &names->table;
    struct inlined_call call;
    char before;
    for (struct go_values indexes = go_values_begin(table, function, function->inlined_indexes);
         go_values_next(&indexes);)
        if (indexes.value >= 0 &&
            !(read_call(names, function, indexes.value, &call) &&
              call.name < table->units - table->function_names &&
              go_file_read(&table->file, table->function_names + call.name - 1, &before, 1) &&
              (before == '\0' || call.name == 0) &&
              (call.name > 0 || call.address > function->entry)))
            return false;
    return true;
}

static bool data_is_sound(struct go_names *names)
{
    struct go_function function;
    for (uint64_t i = 0, witnesses = 0; i < WITNESS_SEARCH_MAX && witnesses < WITNESSES &&
                                        go_function_by_index(&names->table, i, &function);
         i++) {
        if (!has_sound_calls(names, &function))
            return false;
        witnesses += function.inlined_indexes != 0;
    }
    return true;
}

/* moduledata changes while the table's format does not, so the pointer is known by its making
 * sense of the first inlined calls. */
static bool find_function_data(struct go_names *names)
{
    struct go_table *const table = &names->table;
    for (uint64_t slot = DATA_SLOT_FIRST; slot <= DATA_SLOT_LAST; slot++) {
        names->function_data =
            go_file_pointer(&table->file, table->module_data + slot * sizeof(uint64_t));
        if (data_is_sound(names))
            return true;
    }
    return false;
}

static bool open_names(void *state, int fd, uint64_t bias)
{
    struct go_names *const names = state;
    struct go_table *const table = &names->table;
    return go_file_open(&table->file, fd, bias) &&
           go_table_open(table, go_table_find(&table->file)) && find_function_data(names);
}

/* Null if it cannot be read, or there is no room. */
static const char *keep_string(struct go_names *names, uint64_t address)
{
    char *const text = names->text + names->text_size;
    if (TEXT_BYTES - names->text_size < STRING_BYTES_MAX ||
        !go_file_string(&names->table.file, address, text, STRING_BYTES_MAX) || !text[0])
        return NULL;
    names->text_size += strlen(text) + 1;
    return text;
}

static const char *find_file(struct go_names *names, const struct go_function *function,
                             uint64_t address)
{
    struct go_table *const table = &names->table;
    const int32_t number = go_value_at(table, function, function->files, address);
    const uint64_t slot = (uint64_t)function->unit + (uint32_t)number;
    uint32_t name;
    return number >= 0 &&
                   go_file_read(&table->file, table->units + slot * sizeof name, &name,
                                sizeof name) &&
                   name != UINT32_MAX
               ? keep_string(names, table->file_names + name)
               : NULL;
}

static size_t find_names(void *state, int fd, uint64_t address, struct file_frame *frames,
                         size_t capacity)
{
    struct go_names *const names = state;
    struct go_table *const table = &names->table;
    struct go_function function;
    table->file.fd = fd;
    names->text_size = 0;
    if (!go_function_at(table, address, &function))
        return 0;
    int32_t index = go_value_at(table, &function, function.inlined_indexes, address);
    for (size_t count = 0; count < capacity;) {
        struct inlined_call call = {function.name, function.start_line, 0, -1};
        if (index >= 0 && !read_call(names, &function, index, &call))
            break;
        const int32_t line = go_value_at(table, &function, function.lines, address);
        const char *const name = keep_string(names, table->function_names + call.name);
        if (!name)
            break;
        frames[count++] = (struct file_frame){name, find_file(names, &function, address),
                                              (uint32_t)MAXIMUM(line, 0), call.start_line};
        if (index < 0)
            return count;
        index = call.parent;
        address = call.address;
    }
    return 0;
}

const struct file_namer go_namer = {go_file_is_go, sizeof(struct go_names), open_names, find_names};
