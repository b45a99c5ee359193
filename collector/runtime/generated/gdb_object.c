#include "collector/runtime/generated/gdb_object.h"

#include "collector/unwind/elf_file.h"

/* A section's bytes, or null if they are not all in the object. */
static const uint8_t *contents(const struct buffer *copy, const ElfW(Shdr) * section)
{
    return section->sh_offset <= copy->size && section->sh_size <= copy->size - section->sh_offset
               ? (const uint8_t *)copy->data + section->sh_offset
               : NULL;
}

/* In a relocatable object a symbol's value is from its section's start, though some runtimes write
 * the address itself. */
static uint64_t address_of(struct elf_file *file, const ElfW(Sym) * symbol)
{
    ElfW(Shdr) section;
    return file->header.e_type == ET_REL && elf_file_section(file, symbol->st_shndx, &section) &&
                   symbol->st_value < section.sh_addr
               ? section.sh_addr + symbol->st_value
               : symbol->st_value;
}

static void add_names(struct code_map *names, struct elf_file *file, const struct buffer *copy,
                      struct code_range range)
{
    ElfW(Shdr) table, strings;
    if (!elf_file_section_of_type(file, SHT_SYMTAB, &table) ||
        !elf_file_section(file, table.sh_link, &strings) || !contents(copy, &strings))
        return;
    ElfW(Sym) symbol;
    for (uint64_t i = 0; elf_file_symbol(file, &table, i, &symbol); i++) {
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_name >= strings.sh_size)
            continue;
        range.start = address_of(file, &symbol);
        range.size = symbol.st_size;
        code_map_add(names, &range, (const char *)contents(copy, &strings) + symbol.st_name,
                     strings.sh_size - symbol.st_name);
    }
}

static size_t add_tables(const struct gdb_jit *jit, struct elf_file *file,
                         const struct buffer *copy, uint64_t address, uint32_t owner)
{
    ElfW(Shdr) header, other;
    if (!elf_file_section_named(file, ".eh_frame", &header) || header.sh_size == 0 ||
        !contents(copy, &header))
        return 0;
    struct eh_frame_section section = {
        contents(copy, &header), header.sh_size,
        header.sh_addr ? header.sh_addr : address + header.sh_offset,
        .text_address = elf_file_section_named(file, ".text", &other) ? other.sh_addr : 0};
    /* LLVM relocates only the section that it has loaded, not the one in the object. */
    CLEANUP(buffer_free) struct buffer loaded = {0};
    if (header.sh_addr && elf_file_section_named(file, ".rela.eh_frame", &other)) {
        if (!buffer_extend(&loaded, section.size) ||
            !jit->read(jit->context, header.sh_addr, loaded.data, loaded.size))
            return 0;
        section.bytes = loaded.data;
    }
    return loose_tables_add(jit->tables, &section, gdb_object_table_owner(owner));
}

void gdb_object_add(struct gdb_jit *jit, const struct buffer *copy, uint64_t address,
                    uint32_t owner, struct time_span began)
{
    struct elf_file file;
    if (!elf_file_open_memory(&file, copy->data, copy->size))
        return;
    add_names(jit->names, &file, copy,
              (struct code_range){.began = began, .owner = owner, .prompt = true});
    jit->has_tables |= add_tables(jit, &file, copy, address, owner) > 0;
}
