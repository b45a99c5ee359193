/* A unit's abbreviations: for each code, the tag of the entries that have it and the layout of
 * their attributes. The table is read only as far as the codes that are asked for. */
#pragma once

#include "collector/symbol/debug_job.h"
#include "collector/symbol/dwarf_form.h"
#include "collector/symbol/section.h"
#include "collector/symbol/word_map.h"

/* The attributes that names need. Some stand for several of DWARF's. */
enum attribute {
    ATTRIBUTE_NAME,
    ATTRIBUTE_LINKAGE_NAME,
    ATTRIBUTE_DECL_LINE,
    ATTRIBUTE_DECL_COLUMN,
    ATTRIBUTE_DECLARATION,
    ATTRIBUTE_ABSTRACT_ORIGIN,
    ATTRIBUTE_SPECIFICATION,
    ATTRIBUTE_SIBLING,
    ATTRIBUTE_LOW_PC,
    ATTRIBUTE_HIGH_PC,
    ATTRIBUTE_RANGES,
    ATTRIBUTE_CALL_FILE,
    ATTRIBUTE_CALL_LINE,
    ATTRIBUTE_CALL_COLUMN,
    ATTRIBUTE_LANGUAGE,
    ATTRIBUTE_COMP_DIR,
    ATTRIBUTE_STMT_LIST,
    ATTRIBUTE_ADDR_BASE,
    ATTRIBUTE_RNGLISTS_BASE,
    ATTRIBUTE_STR_OFFSETS_BASE,
    ATTRIBUTE_DWO_NAME,
    ATTRIBUTE_DWO_ID,
    ATTRIBUTE_RANGES_BASE,
    ATTRIBUTE_OTHER,
    ATTRIBUTE_COUNT,
};

/* One attribute, or a run of ATTRIBUTE_OTHER whose sizes are fixed. */
struct field {
    uint64_t constant; /* of DW_FORM_implicit_const */
    uint16_t form;
    int16_t size; /* or FORM_SIZE_VARIES, or FORM_UNKNOWN */
    uint8_t attribute;
};

struct abbreviation {
    uint64_t code;
    uint32_t tag;
    uint32_t first_field;
    uint32_t field_count;
    bool has_children;
};

struct abbreviations {
    struct section *section;
    struct dwarf_format format;
    uint64_t next_offset; /* of the first that has not been read */
    struct array list;
    struct array fields;
    struct word_map out_of_order; /* code to place plus one, where the code is not just that */
};

struct abbreviations abbreviations_empty(struct budget *budget);
/* Starts on another table, in the same memory. */
void abbreviations_reset(struct abbreviations *table, struct section *section, uint64_t offset,
                         struct dwarf_format format);
/* Null on failure. Valid until the next call. */
const struct abbreviation *abbreviations_find(struct abbreviations *table, uint64_t code,
                                              struct debug_job *job);
void abbreviations_free(struct abbreviations *table);
