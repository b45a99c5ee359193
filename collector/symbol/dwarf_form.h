/* The ways in which DWARF encodes a value, in entries and in a line table's header. */
#pragma once

#include "collector/symbol/scanner.h"

/* What the sizes of some forms depend on. */
struct dwarf_format {
    uint16_t version;
    uint8_t offset_size;
    uint8_t address_size;
};

struct dwarf_value {
    uint32_t form;
    union {
        uint64_t number;  /* as it is stored: the form says what it counts or points into */
        const char *text; /* of DW_FORM_string, among the scanner's bytes */
    };
};

enum { FORM_SIZE_VARIES = -1, FORM_UNKNOWN = -2 };

/* The bytes that a value takes, or one of the above. */
int dwarf_form_size(uint64_t form, struct dwarf_format format);
/* Blocks are passed over. -ENOTSUP for an unknown form; running out of bytes fails the scanner. */
int dwarf_form_read(struct scanner *scanner, uint64_t form, struct dwarf_format format,
                    struct dwarf_value *value);
/* Whether the value is a plain number or an offset in another section. */
bool dwarf_form_is_number(uint32_t form);
