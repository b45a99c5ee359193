#include "collector/runtime/go/table.h"

#include <string.h>

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

enum {
    WORD = sizeof(uint64_t),
    SEARCH_BYTES_MAX = 1 << 30,
    CANDIDATES_MAX = 1 << 12,
    ROWS_MAX = 1 << 20,
    INLINED_INDEXES_SLOT = 2,
    INLINED_CALLS_SLOT = 3,
};

/* The runtime's pcHeader. The offsets are from its start. */
struct header {
    uint32_t magic;
    uint16_t zero;
    uint8_t instruction_bytes;
    uint8_t pointer_bytes;
    uint64_t function_count;
    uint64_t file_count;
    uint64_t text; /* 0 since Go 1.26 */
    uint64_t function_names;
    uint64_t units;
    uint64_t file_names;
    uint64_t value_tables;
    uint64_t functions;
};

/* How its moduledata begins. */
struct module_data {
    uint64_t header;
    struct {
        uint64_t data, length, capacity;
    } parts[6]; /* of the table, from the functions' names on */
    uint64_t function_buckets;
    uint64_t first_address;
    uint64_t address_limit;
    uint64_t text;
};

/* How its _func begins. */
struct function_head {
    uint32_t entry;
    uint32_t name;
    uint32_t argument_bytes;
    uint32_t defer_return;
    uint32_t frame_sizes;
    uint32_t files;
    uint32_t lines;
    uint32_t table_count;
    uint32_t unit;
};

/* After a start line, if the format has one. The offsets of more tables follow, and then of data.
 */
struct function_tail {
    uint8_t id;
    uint8_t flags;
    uint8_t unused;
    uint8_t data_count;
};

struct function_entry {
    uint32_t entry;
    uint32_t offset;
};

static uint64_t read_header(struct go_file *file, uint64_t module_data, struct header *header)
{
    const uint64_t address = go_file_pointer(file, module_data);
    return go_file_read(file, address, header, sizeof *header) &&
                   (header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) &&
                   header->instruction_bytes > 0 && header->pointer_bytes == WORD &&
                   go_file_pointer(file, module_data + offsetof(struct module_data, parts)) ==
                       address + header->function_names
               ? address
               : 0;
}

/* By its lengths, since its pointers may be missing from the file. */
static bool may_be_module_data(const uint64_t *words)
{
    struct module_data data;
    if (words[2] != words[3])
        return false;
    memcpy(&data, words, sizeof data);
    for (size_t i = 0; i < COUNT_OF(data.parts); i++)
        if (data.parts[i].length != data.parts[i].capacity || data.parts[i].length == 0)
            return false;
    /* The list of functions is the start of the part before it. */
    return data.parts[5].length < data.parts[4].length / sizeof(struct function_head);
}

static uint64_t search_segment(struct go_file *file, const Elf64_Phdr *segment, int *candidates)
{
    enum { DATA_WORDS = sizeof(struct module_data) / WORD, STEP_WORDS = 2048 };
    uint64_t words[STEP_WORDS + DATA_WORDS];
    struct header header;
    for (uint64_t done = 0; done < MINIMUM(segment->p_filesz, (uint64_t)SEARCH_BYTES_MAX);
         done += (uint64_t)STEP_WORDS * WORD) {
        const uint64_t start = ROUND_UP(segment->p_vaddr, WORD) + done;
        const size_t count = go_file_read_some(file, start, words, sizeof words) / WORD;
        if (count == 0)
            break;
        for (size_t i = 0; i < STEP_WORDS && i + DATA_WORDS <= count; i++)
            if (may_be_module_data(&words[i]) && ++*candidates <= CANDIDATES_MAX &&
                read_header(file, start + i * WORD, &header))
                return start + i * WORD;
    }
    return 0;
}

/* An external linker may merge the table's section into another, so sections are no guide. */
uint64_t go_table_find(struct go_file *file)
{
    uint64_t found = 0;
    int candidates = 0;
    for (size_t i = file->segment_count; i-- > 0 && !found;)
        if (file->segments[i].p_flags & PF_W)
            found = search_segment(file, &file->segments[i], &candidates);
    return found;
}

static bool read_entry(struct go_table *table, uint64_t index, struct function_entry *entry)
{
    return go_file_read(&table->file, table->functions + index * sizeof *entry, entry,
                        sizeof *entry);
}

bool go_table_open(struct go_table *table, uint64_t module_data)
{
    struct go_file *const file = &table->file;
    struct header header;
    struct function_entry last;
    const uint64_t start = read_header(file, module_data, &header);
    if (start == 0 || header.function_count > UINT32_MAX)
        return false;
    table->module_data = module_data;
    table->has_start_lines = header.magic == MAGIC_1_20;
    table->instruction_bytes = header.instruction_bytes;
    table->text = go_file_pointer(file, module_data + offsetof(struct module_data, text));
    table->text_limit =
        go_file_pointer(file, module_data + offsetof(struct module_data, address_limit));
    table->function_count = header.function_count;
    table->functions = start + header.functions;
    table->function_names = start + header.function_names;
    table->units = start + header.units;
    table->file_names = start + header.file_names;
    table->value_tables = start + header.value_tables;
    /* They differ if the code was split into sections, and a linker put something between them. */
    return read_entry(table, table->function_count, &last) &&
           table->text + last.entry == table->text_limit;
}

static uint32_t read_slot(struct go_table *table, uint64_t slots, uint64_t number)
{
    uint32_t value = 0;
    go_file_read(&table->file, slots + number * sizeof value, &value, sizeof value);
    return value;
}

bool go_function_by_index(struct go_table *table, uint64_t index, struct go_function *function)
{
    struct function_entry entry, next;
    struct function_head head;
    struct function_tail tail;
    if (index >= table->function_count || !read_entry(table, index, &entry) ||
        !read_entry(table, index + 1, &next))
        return false;
    const uint64_t head_at = table->functions + entry.offset;
    const uint64_t tail_at = head_at + sizeof head + table->has_start_lines * sizeof(uint32_t);
    if (!go_file_read(&table->file, head_at, &head, sizeof head) || head.entry != entry.entry ||
        !go_file_read(&table->file, tail_at, &tail, sizeof tail))
        return false;
    *function = (struct go_function){
        .index = index,
        .entry = table->text + entry.entry,
        .limit = table->text + next.entry,
        .name = head.name,
        .unit = head.unit,
        .start_line = table->has_start_lines ? read_slot(table, head_at + sizeof head, 0) : 0,
        .flags = tail.flags,
        .frame_sizes = head.frame_sizes,
        .files = head.files,
        .lines = head.lines};
    if (head.table_count > INLINED_INDEXES_SLOT && tail.data_count > INLINED_CALLS_SLOT) {
        const uint64_t slots = tail_at + sizeof tail;
        function->inlined_indexes = read_slot(table, slots, INLINED_INDEXES_SLOT);
        function->inlined_calls =
            read_slot(table, slots, (uint64_t)head.table_count + INLINED_CALLS_SLOT);
    }
    return true;
}

bool go_function_at(struct go_table *table, uint64_t address, struct go_function *function)
{
    if (address < table->text || address >= table->text_limit)
        return false;
    uint64_t low = 0;
    for (uint64_t high = table->function_count; low + 1 < high;) {
        const uint64_t middle = (low + high) / 2;
        struct function_entry entry;
        if (!read_entry(table, middle, &entry))
            return false;
        *(table->text + entry.entry <= address ? &low : &high) = middle;
    }
    return go_function_by_index(table, low, function) && address >= function->entry &&
           address < function->limit;
}

bool go_function_name(struct go_table *table, uint32_t name, char *text, size_t size)
{
    return go_file_string(&table->file, table->function_names + name, text, size) && text[0];
}

struct go_values go_values_begin(struct go_table *table, const struct go_function *function,
                                 uint32_t which)
{
    return (struct go_values){.limit = function->entry,
                              .value = -1,
                              .table = table,
                              .function_limit = function->limit,
                              .next = which ? table->value_tables + which : 0};
}

/* Returns its length, or 0. */
static size_t read_varint(const uint8_t *bytes, size_t size, uint32_t *value)
{
    *value = 0;
    for (size_t i = 0; i < size && i * 7 < 32; i++) {
        *value |= (uint32_t)(bytes[i] & 0x7f) << i * 7;
        if (!(bytes[i] & 0x80))
            return i + 1;
    }
    return 0;
}

/* A row is a change of value, in zigzag form, and then a length. No change ends the table. */
bool go_values_next(struct go_values *values)
{
    uint8_t bytes[10];
    uint32_t change, length;
    const size_t size =
        values->next ? go_file_read_some(&values->table->file, values->next, bytes, sizeof bytes)
                     : 0;
    const size_t first = read_varint(bytes, size, &change);
    const size_t second = read_varint(bytes + first, size - first, &length);
    if (first == 0 || second == 0 || (change == 0 && values->rows > 0) ||
        values->rows++ == ROWS_MAX || values->limit >= values->function_limit)
        return false;
    values->next += first + second;
    values->value =
        (int32_t)((uint32_t)values->value + (change & 1 ? ~(change >> 1) : change >> 1));
    values->start = values->limit;
    values->limit = MINIMUM(values->start + (uint64_t)length * values->table->instruction_bytes,
                            values->function_limit);
    return true;
}

int32_t go_value_at(struct go_table *table, const struct go_function *function, uint32_t which,
                    uint64_t address)
{
    for (struct go_values values = go_values_begin(table, function, which);
         go_values_next(&values);)
        if (address < values.limit)
            return values.value;
    return -1;
}
