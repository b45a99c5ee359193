#include "collector/symbol/dwarf_form.h"

#include <dwarf.h>
#include <errno.h>

int dwarf_form_size(uint64_t form, struct dwarf_format format)
{
    /* clang-format off */
    switch (form) {
    case DW_FORM_flag_present: case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1: case DW_FORM_ref1: case DW_FORM_strx1: case DW_FORM_addrx1:
    case DW_FORM_flag:
        return 1;
    case DW_FORM_data2: case DW_FORM_ref2: case DW_FORM_strx2: case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3: case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4: case DW_FORM_ref4: case DW_FORM_strx4: case DW_FORM_addrx4:
    case DW_FORM_ref_sup4:
        return 4;
    case DW_FORM_data8: case DW_FORM_ref8: case DW_FORM_ref_sig8: case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return format.address_size;
    case DW_FORM_ref_addr:
        return format.version == 2 ? format.address_size : format.offset_size;
    case DW_FORM_sec_offset: case DW_FORM_strp: case DW_FORM_line_strp: case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt: case DW_FORM_GNU_ref_alt:
        return format.offset_size;
    case DW_FORM_string: case DW_FORM_sdata: case DW_FORM_udata: case DW_FORM_ref_udata:
    case DW_FORM_strx: case DW_FORM_addrx: case DW_FORM_loclistx: case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index: case DW_FORM_GNU_str_index: case DW_FORM_indirect:
    case DW_FORM_block: case DW_FORM_block1: case DW_FORM_block2: case DW_FORM_block4:
    case DW_FORM_exprloc:
        return FORM_SIZE_VARIES;
    default:
        return FORM_UNKNOWN;
    }
    /* clang-format on */
}

static void read_varying(struct scanner *scanner, struct dwarf_value *value)
{
    switch (value->form) {
    case DW_FORM_string:
        value->text = scanner_string(scanner);
        break;
    case DW_FORM_block1:
        scanner_skip(scanner, scanner_unsigned(scanner, 1));
        break;
    case DW_FORM_block2:
        scanner_skip(scanner, scanner_unsigned(scanner, 2));
        break;
    case DW_FORM_block4:
        scanner_skip(scanner, scanner_unsigned(scanner, 4));
        break;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        scanner_skip(scanner, scanner_leb128(scanner, false));
        break;
    default:
        value->number = scanner_leb128(scanner, value->form == DW_FORM_sdata);
    }
}

int dwarf_form_read(struct scanner *scanner, uint64_t form, struct dwarf_format format,
                    struct dwarf_value *value)
{
    if (form == DW_FORM_indirect)
        form = scanner_leb128(scanner, false);
    const int size = dwarf_form_size(form, format);
    if (size == FORM_UNKNOWN || form == DW_FORM_indirect)
        return -ENOTSUP;
    *value = (struct dwarf_value){.form = (uint32_t)form};
    if (size == FORM_SIZE_VARIES)
        read_varying(scanner, value);
    else
        value->number = scanner_unsigned(scanner, (uint64_t)size);
    return 0;
}

bool dwarf_form_is_number(uint32_t form)
{
    return form == DW_FORM_data1 || form == DW_FORM_data2 || form == DW_FORM_data4 ||
           form == DW_FORM_data8 || form == DW_FORM_udata || form == DW_FORM_sdata ||
           form == DW_FORM_implicit_const || form == DW_FORM_sec_offset;
}
