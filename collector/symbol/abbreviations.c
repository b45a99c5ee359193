#include "collector/symbol/abbreviations.h"

#include <dwarf.h>

enum {
    ITEM_BYTES_MAX = 32, /* three numbers of ten bytes */
    ATTRIBUTES_MAX = 256,
    FIELDS_MAX = 4 << 20,
};

static enum attribute attribute_of(uint64_t name)
{
    /* clang-format off */
    switch (name) {
    case DW_AT_name:              return ATTRIBUTE_NAME;
    case DW_AT_MIPS_linkage_name:
    case DW_AT_linkage_name:      return ATTRIBUTE_LINKAGE_NAME;
    case DW_AT_decl_line:         return ATTRIBUTE_DECL_LINE;
    case DW_AT_decl_column:       return ATTRIBUTE_DECL_COLUMN;
    case DW_AT_declaration:       return ATTRIBUTE_DECLARATION;
    case DW_AT_call_origin:
    case DW_AT_abstract_origin:   return ATTRIBUTE_ABSTRACT_ORIGIN;
    case DW_AT_specification:     return ATTRIBUTE_SPECIFICATION;
    case DW_AT_sibling:           return ATTRIBUTE_SIBLING;
    case DW_AT_low_pc:            return ATTRIBUTE_LOW_PC;
    case DW_AT_high_pc:           return ATTRIBUTE_HIGH_PC;
    case DW_AT_ranges:            return ATTRIBUTE_RANGES;
    case DW_AT_call_file:         return ATTRIBUTE_CALL_FILE;
    case DW_AT_call_line:         return ATTRIBUTE_CALL_LINE;
    case DW_AT_call_column:       return ATTRIBUTE_CALL_COLUMN;
    case DW_AT_language:          return ATTRIBUTE_LANGUAGE;
    case DW_AT_comp_dir:          return ATTRIBUTE_COMP_DIR;
    case DW_AT_stmt_list:         return ATTRIBUTE_STMT_LIST;
    case DW_AT_GNU_addr_base:
    case DW_AT_addr_base:         return ATTRIBUTE_ADDR_BASE;
    case DW_AT_rnglists_base:     return ATTRIBUTE_RNGLISTS_BASE;
    case DW_AT_str_offsets_base:  return ATTRIBUTE_STR_OFFSETS_BASE;
    case DW_AT_GNU_dwo_name:
    case DW_AT_dwo_name:          return ATTRIBUTE_DWO_NAME;
    case DW_AT_GNU_dwo_id:        return ATTRIBUTE_DWO_ID;
    case DW_AT_GNU_ranges_base:   return ATTRIBUTE_RANGES_BASE;
    default:                      return ATTRIBUTE_OTHER;
    }
    /* clang-format on */
}

struct abbreviations abbreviations_empty(struct budget *budget)
{
    return (struct abbreviations){
        .list.budget = budget, .fields.budget = budget, .out_of_order.budget = budget};
}

void abbreviations_reset(struct abbreviations *table, struct section *section, uint64_t offset,
                         struct dwarf_format format)
{
    table->section = section;
    table->format = format;
    table->next_offset = offset;
    table->list.size = table->fields.size = 0;
    word_map_free(&table->out_of_order);
}

static bool is_passed_over(const struct field *field)
{
    return field->attribute == ATTRIBUTE_OTHER && field->size >= 0;
}

static int add_field(struct abbreviations *table, struct abbreviation *owner, struct field field)
{
    struct field *const fields = table->fields.data;
    const size_t count = BUFFER_COUNT(&table->fields, struct field);
    if (owner->field_count > 0 && is_passed_over(&field) && is_passed_over(&fields[count - 1])) {
        fields[count - 1].size = (int16_t)(fields[count - 1].size + field.size);
        return 0;
    }
    owner->field_count++;
    return count < FIELDS_MAX ? array_append(&table->fields, &field, sizeof field) : -E2BIG;
}

/* Moves `offset` past them. */
static int read_fields(struct abbreviations *table, struct abbreviation *owner, uint64_t *offset,
                       int64_t deadline_ns)
{
    for (int i = 0; i < ATTRIBUTES_MAX; i++) {
        struct scanner scanner;
        int result = section_peek(table->section, *offset, ITEM_BYTES_MAX, deadline_ns, &scanner);
        if (result < 0)
            return result;
        const size_t left = scanner.left;
        const uint64_t name = scanner_leb128(&scanner, false),
                       form = scanner_leb128(&scanner, false);
        const uint64_t constant =
            form == DW_FORM_implicit_const ? scanner_leb128(&scanner, true) : 0;
        if (scanner.failed || form > UINT16_MAX)
            return -EBADMSG;
        *offset += left - scanner.left;
        if (name == 0 && form == 0)
            return 0;
        result = add_field(table, owner,
                           (struct field){constant, (uint16_t)form,
                                          (int16_t)dwarf_form_size(form, table->format),
                                          attribute_of(name)});
        if (result < 0)
            return result;
    }
    return -E2BIG;
}

/* -EBADMSG at the table's end too, since it is read only in search of a code that is in use. */
static int read_next(struct abbreviations *table, int64_t deadline_ns)
{
    struct scanner scanner;
    int result =
        section_peek(table->section, table->next_offset, ITEM_BYTES_MAX, deadline_ns, &scanner);
    if (result < 0)
        return result;
    const size_t left = scanner.left, place = BUFFER_COUNT(&table->list, struct abbreviation);
    struct abbreviation read = {.first_field =
                                    (uint32_t)BUFFER_COUNT(&table->fields, struct field)};
    read.code = scanner_leb128(&scanner, false);
    read.tag = (uint32_t)scanner_leb128(&scanner, false);
    read.has_children = scanner_unsigned(&scanner, 1) != 0;
    if (scanner.failed || read.code == 0 || read.tag == 0)
        return -EBADMSG;
    uint64_t offset = table->next_offset + left - scanner.left;
    result = read_fields(table, &read, &offset, deadline_ns);
    if (result == 0)
        result = array_append(&table->list, &read, sizeof read);
    if (result == 0 && read.code != place + 1)
        result = word_map_set(&table->out_of_order, read.code, place + 1);
    if (result == 0) {
        table->next_offset = offset;
    } else {
        table->list.size = place * sizeof read;
        table->fields.size = read.first_field * sizeof(struct field);
    }
    return result;
}

const struct abbreviation *abbreviations_find(struct abbreviations *table, uint64_t code,
                                              struct debug_job *job)
{
    for (;;) {
        const struct abbreviation *const list = table->list.data;
        if (code - 1 < BUFFER_COUNT(&table->list, struct abbreviation) &&
            list[code - 1].code == code)
            return &list[code - 1];
        const uint64_t place = word_map_get(&table->out_of_order, code);
        if (place != 0)
            return &list[place - 1];
        if (!debug_job_continues(job) || !debug_job_check(job, read_next(table, job->deadline_ns)))
            return NULL;
    }
}

void abbreviations_free(struct abbreviations *table)
{
    array_free(&table->list);
    array_free(&table->fields);
    word_map_free(&table->out_of_order);
}
