/* libsframe, which is private to binutils, allocates and changes with each release. */
#include "collector/unwind/sframe.h"

#include <errno.h>

enum {
    MAGIC = 0xdee2,
    FLAG_SORTED = 1,
    FLAG_RELATIVE_TO_ITSELF = 4, /* a function's start is, and not to the section */
    VERSION_1_FUNCTION_BYTES = 17,
    VERSION_1_STUB_BYTES = 16,
    FUNCTION_REPEATS = 0x10, /* its rows hold for each of a run of stubs */
    FUNCTION_IS_SIGNAL_FRAME = 0x80,
    FUNCTION_TYPE_MASK = 0x1f, /* all types but 0 have rows of another form */
    ROWS_MAX = 1 << 16,
    OFFSETS_MAX = 3,
};

struct header {
    uint16_t magic;
    uint8_t version;
    uint8_t flags;
    uint8_t architecture;
    int8_t fixed_fp_offset;
    int8_t fixed_return_offset;
    uint8_t auxiliary_size;
    uint32_t function_count;
    uint32_t row_count;
    uint32_t rows_size;
    uint32_t functions_offset;
    uint32_t rows_offset;
};

struct function {
    int32_t start;
    uint32_t size;
    uint32_t rows_offset;
    uint32_t row_count;
    uint8_t info;
    uint8_t stub_size;
    uint16_t padding;
};

/* Version 3 splits a function's record in two, and puts the second part before its rows. */
struct function_index {
    int64_t start;
    uint32_t size;
    uint32_t attributes_offset;
};

struct __attribute__((packed)) function_attributes {
    uint16_t row_count;
    uint8_t info;
    uint8_t type;
    uint8_t stub_size;
};

struct table {
    const struct sframe_section *section;
    struct header header;
    uint64_t body;
    struct function function;
    uint64_t start; /* the function's */
};

static void set_start(struct table *table, uint64_t record, int64_t offset)
{
    table->start =
        (table->header.flags & FLAG_RELATIVE_TO_ITSELF ? record : table->section->address) +
        (uint64_t)offset;
}

static bool read_function_index(struct table *table, uint32_t index)
{
    struct function_index entry;
    const uint64_t address =
        table->body + table->header.functions_offset + (uint64_t)index * sizeof entry;
    if (!table->section->read(table->section->context, address, &entry, sizeof entry))
        return false;
    table->function = (struct function){.size = entry.size, .rows_offset = entry.attributes_offset};
    set_start(table, address, entry.start);
    return true;
}

/* False also for a frame that a plain rule cannot describe. */
static bool read_function_attributes(struct table *table)
{
    struct function *const function = &table->function;
    struct function_attributes attributes;
    if (!table->section->read(table->section->context,
                              table->body + table->header.rows_offset + function->rows_offset,
                              &attributes, sizeof attributes))
        return false;
    function->rows_offset += sizeof attributes;
    function->row_count = attributes.row_count;
    function->info = attributes.info;
    function->stub_size = attributes.stub_size;
    return !(attributes.info & FUNCTION_IS_SIGNAL_FRAME) && !(attributes.type & FUNCTION_TYPE_MASK);
}

static bool read_function(struct table *table, uint32_t index)
{
    if (table->header.version == 3)
        return read_function_index(table, index);
    const struct sframe_section *const section = table->section;
    const size_t size =
        table->header.version == 1 ? VERSION_1_FUNCTION_BYTES : sizeof table->function;
    const uint64_t address = table->body + table->header.functions_offset + index * size;
    table->function.stub_size = VERSION_1_STUB_BYTES;
    if (!section->read(section->context, address, &table->function, size))
        return false;
    set_start(table, address, table->function.start);
    return true;
}

static bool find_function(struct table *table, uint64_t address)
{
    for (uint32_t low = 0, high = table->header.function_count; low < high;) {
        const uint32_t middle = low + (high - low) / 2;
        if (!read_function(table, middle))
            return false;
        if (address < table->start)
            high = middle;
        else if (address - table->start >= table->function.size)
            low = middle + 1;
        else
            return table->header.version < 3 || read_function_attributes(table);
    }
    return false;
}

/* Of 1 << `size_code` bytes. */
static bool take_number(const struct table *table, uint64_t *at, unsigned size_code,
                        uint32_t *number)
{
    *number = 0;
    const size_t size = (size_t)1 << size_code;
    *at += size;
    return size <= sizeof *number &&
           table->section->read(table->section->context, *at - size, number, size);
}

static bool take_row(const struct table *table, uint64_t *at, uint32_t *start, struct rule *rule)
{
    uint32_t info, number;
    int32_t offsets[OFFSETS_MAX] = {0};
    if (!take_number(table, at, table->function.info & 15, start) ||
        !take_number(table, at, 0, &info))
        return false;
    const unsigned count = info >> 1 & 15, size_code = info >> 5 & 3;
    for (unsigned i = 0; i < count; i++) {
        if (i == OFFSETS_MAX || !take_number(table, at, size_code, &number))
            return false;
        const uint32_t sign = UINT32_C(1) << ((8U << size_code) - 1);
        offsets[i] = (int32_t)((number ^ sign) - sign);
    }
    const int8_t fixed = table->header.fixed_return_offset;
    *rule = (struct rule){.kind = RULE_FRAME,
                          .base = info & 1 ? REGISTER_SP : REGISTER_FP,
                          .frame_offset = offsets[0],
                          .return_offset = fixed ? fixed : offsets[1],
                          .fp_offset = offsets[fixed ? 1 : 2]};
    rule->extra_offset =
        (int16_t)(fixed || offsets[1] != (int16_t)offsets[1] ? SAVED_NOWHERE : offsets[1]);
    if (count == 0)
        *rule = (struct rule){.kind = RULE_ROOT};
    return true;
}

static bool give_rows(const struct table *table, uint64_t first, uint32_t size,
                      rule_receiver *receive, void *context)
{
    uint64_t at = table->body + table->header.rows_offset + table->function.rows_offset;
    uint32_t start = 0;
    struct rule rule;
    for (uint32_t i = 0; i <= table->function.row_count; i++) {
        uint32_t limit = size;
        struct rule next = {0};
        if ((i < table->function.row_count && !take_row(table, &at, &limit, &next)) ||
            limit < start || limit > size)
            return false;
        if (i > 0 && start < limit)
            receive(context, first + start, first + limit, &rule);
        start = limit;
        rule = next;
    }
    return true;
}

int sframe_learn(const struct sframe_section *section, uint64_t address, rule_receiver *receive,
                 void *context)
{
    struct table table = {.section = section};
    const struct header *const header = &table.header;
    if (!section->read(section->context, section->address, &table.header, sizeof *header) ||
        header->magic != MAGIC || header->version < 1 || header->version > 3 ||
        !(header->flags & FLAG_SORTED))
        return -ENOENT;
    table.body = section->address + sizeof *header + header->auxiliary_size;
    if (!find_function(&table, address) || table.function.row_count == 0)
        return -ENOENT;
    uint32_t size = table.function.size;
    uint64_t first = table.start;
    if (table.function.info & FUNCTION_REPEATS && table.function.stub_size > 0) {
        size = table.function.stub_size;
        first += (address - first) / size * size;
    }
    return table.function.row_count <= ROWS_MAX && give_rows(&table, first, size, receive, context)
               ? 0
               : -EINVAL;
}
