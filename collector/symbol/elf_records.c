#include "collector/symbol/elf_records.h"

#include <string.h>

static const struct {
    uint8_t narrow, wide;
} sizes[] = {
    [ELF_HEADER] = {sizeof(Elf32_Ehdr), sizeof(Elf64_Ehdr)},
    [ELF_SEGMENT] = {sizeof(Elf32_Phdr), sizeof(Elf64_Phdr)},
    [ELF_SECTION] = {sizeof(Elf32_Shdr), sizeof(Elf64_Shdr)},
    [ELF_SYMBOL] = {sizeof(Elf32_Sym), sizeof(Elf64_Sym)},
    [ELF_DYNAMIC] = {sizeof(Elf32_Dyn), sizeof(Elf64_Dyn)},
    [ELF_RELOCATION] = {sizeof(Elf32_Rel), sizeof(Elf64_Rela)},
    [ELF_COMPRESSION] = {sizeof(Elf32_Chdr), sizeof(Elf64_Chdr)},
};

union narrow_record {
    Elf32_Ehdr header;
    Elf32_Phdr segment;
    Elf32_Shdr section;
    Elf32_Sym symbol;
    Elf32_Dyn dynamic;
    Elf32_Rel relocation;
    Elf32_Chdr compression;
};

static Elf64_Ehdr widen_header(const Elf32_Ehdr *from)
{
    Elf64_Ehdr header = {
        {0},           from->e_type,      from->e_machine, from->e_version, from->e_entry,
        from->e_phoff, from->e_shoff,     from->e_flags,   from->e_ehsize,  from->e_phentsize,
        from->e_phnum, from->e_shentsize, from->e_shnum,   from->e_shstrndx};
    memcpy(header.e_ident, from->e_ident, sizeof header.e_ident);
    return header;
}

static Elf64_Phdr widen_segment(const Elf32_Phdr *from)
{
    return (Elf64_Phdr){from->p_type,  from->p_flags,  from->p_offset, from->p_vaddr,
                        from->p_paddr, from->p_filesz, from->p_memsz,  from->p_align};
}

static Elf64_Shdr widen_section(const Elf32_Shdr *from)
{
    return (Elf64_Shdr){from->sh_name,      from->sh_type,   from->sh_flags, from->sh_addr,
                        from->sh_offset,    from->sh_size,   from->sh_link,  from->sh_info,
                        from->sh_addralign, from->sh_entsize};
}

static Elf64_Sym widen_symbol(const struct image *image, const Elf32_Sym *from)
{
    const unsigned type = ELF32_ST_TYPE(from->st_info);
    const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
    const uint64_t value = is_function ? image_code_address(image, from->st_value) : from->st_value;
    return (Elf64_Sym){from->st_name,  from->st_info, from->st_other,
                       from->st_shndx, value,         from->st_size};
}

static void widen(const struct image *image, enum elf_record kind, const union narrow_record *from,
                  void *to)
{
    switch (kind) {
    case ELF_HEADER:
        *(Elf64_Ehdr *)to = widen_header(&from->header);
        break;
    case ELF_SEGMENT:
        *(Elf64_Phdr *)to = widen_segment(&from->segment);
        break;
    case ELF_SECTION:
        *(Elf64_Shdr *)to = widen_section(&from->section);
        break;
    case ELF_SYMBOL:
        *(Elf64_Sym *)to = widen_symbol(image, &from->symbol);
        break;
    case ELF_DYNAMIC:
        *(Elf64_Dyn *)to = (Elf64_Dyn){from->dynamic.d_tag, {from->dynamic.d_un.d_val}};
        break;
    case ELF_RELOCATION:
        *(Elf64_Rela *)to = (Elf64_Rela){from->relocation.r_offset,
                                         ELF64_R_INFO(ELF32_R_SYM(from->relocation.r_info),
                                                      ELF32_R_TYPE(from->relocation.r_info)),
                                         0};
        break;
    case ELF_COMPRESSION:
        *(Elf64_Chdr *)to = (Elf64_Chdr){from->compression.ch_type, 0, from->compression.ch_size,
                                         from->compression.ch_addralign};
        break;
    }
}

size_t elf_record_size(const struct image *image, enum elf_record kind)
{
    return image->is_32_bit ? sizes[kind].narrow : sizes[kind].wide;
}

int elf_records_read(const struct image *image, enum elf_record kind, uint64_t offset,
                     uint64_t first, void *records, size_t count)
{
    const size_t size = elf_record_size(image, kind);
    const int error = image_read(image, offset + first * size, records, count * size);
    /* From the last, so that none is overwritten before its turn. */
    for (size_t i = count; error == 0 && image->is_32_bit && i-- > 0;) {
        union narrow_record narrow;
        memcpy(&narrow, (const char *)records + i * size, size);
        widen(image, kind, &narrow, (char *)records + i * sizes[kind].wide);
    }
    return error;
}
