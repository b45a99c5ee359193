#include "collector/unwind/function_range.h"

#include "collector/unwind/elf_file.h"

#include <string.h>

enum { COUNT_OFFSET = 8, ENTRIES_OFFSET = 12, ENTRY_BYTES = 8 };

enum { SYMBOLS_MAX = 1 << 18, NAME_BYTES_MAX = 4096 };

/* A binary search of .eh_frame_hdr. */
struct function_range function_range_find(struct unwinder *unwinder,
                                          const struct placement *placement, uint64_t address)
{
    static const struct function_range none;
    const uint64_t header = placement->bias + placement->layout.eh_frame_header;
    struct function_range range = {0, placement->limit};
    uint32_t low = 0, high = 0;
    if (!placement->layout.eh_frame_header ||
        !unwinder_read(unwinder, placement, header + COUNT_OFFSET, &high, sizeof high))
        return none;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        int32_t offset;
        if (!unwinder_read(unwinder, placement,
                           header + ENTRIES_OFFSET + (uint64_t)middle * ENTRY_BYTES, &offset,
                           sizeof offset))
            return none;
        if (header + (uint64_t)offset > address) {
            range.limit = header + (uint64_t)offset;
            high = middle;
        } else {
            range.start = header + (uint64_t)offset;
            low = middle + 1;
        }
    }
    return range.start ? range : none;
}

bool function_range_by_index(struct unwinder *unwinder, const struct placement *placement,
                             uint32_t index, struct function_range *range)
{
    const uint64_t header = placement->bias + placement->layout.eh_frame_header;
    uint32_t count;
    int32_t entries[2][ENTRY_BYTES / sizeof(int32_t)];
    if (!placement->layout.eh_frame_header ||
        !unwinder_read(unwinder, placement, header + COUNT_OFFSET, &count, sizeof count) ||
        index >= count ||
        !unwinder_read(unwinder, placement, header + ENTRIES_OFFSET + (uint64_t)index * ENTRY_BYTES,
                       entries, sizeof entries))
        return false;
    range->start = header + (uint64_t)entries[0][0];
    range->limit = index + 1 < count ? header + (uint64_t)entries[1][0] : placement->limit;
    return true;
}

/* A compiler moves a function's unlikely blocks away, under a symbol of their own. */
static bool names_a_part(struct elf_file *file, const ElfW(Shdr) * table, const ElfW(Sym) * symbol)
{
    ElfW(Shdr) strings;
    char name[NAME_BYTES_MAX + 1] = "";
    return elf_file_section(file, table->sh_link, &strings) && symbol->st_name < strings.sh_size &&
           elf_file_read(file, strings.sh_offset + symbol->st_name, name,
                         MINIMUM(strings.sh_size - symbol->st_name, (uint64_t)NAME_BYTES_MAX)) &&
           (strstr(name, ".cold") || strstr(name, ".__part."));
}

struct function_range function_symbol_find(struct unwinder *unwinder,
                                           const struct placement *placement, uint64_t address,
                                           bool *is_thumb)
{
    struct modules *const modules = unwinder->space.modules;
    struct module *const module = modules_get(modules, placement->module);
    struct elf_file file;
    ElfW(Shdr) table;
    ElfW(Sym) symbol;
    if (module && placement->is_elf && elf_file_open(&file, modules_file(modules, module)) &&
        (elf_file_section_of_type(&file, SHT_SYMTAB, &table) ||
         elf_file_section_of_type(&file, SHT_DYNSYM, &table)))
        for (uint64_t i = 0; i < SYMBOLS_MAX && elf_file_symbol(&file, &table, i, &symbol); i++) {
            const uint64_t start = placement->bias + plain_address(symbol.st_value);
            if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || address - start >= symbol.st_size)
                continue;
            if (is_thumb)
                *is_thumb = symbol.st_value != plain_address(symbol.st_value);
            return names_a_part(&file, &table, &symbol)
                       ? (struct function_range){0}
                       : (struct function_range){start, start + symbol.st_size};
        }
    return (struct function_range){0};
}
