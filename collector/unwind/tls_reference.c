#include "collector/unwind/tls_reference.h"

#include "collector/base/arch.h"

enum { RELOCATIONS_MAX = 1 << 21, SEGMENT_BYTES_MAX = 1 << 30 };
enum { CONTROL_BLOCK_BYTES = 2 * sizeof(uintptr_t) };

static enum tls_model model_of(const struct elf_file *file, uint64_t type)
{
    if (file->header.e_machine == EM_ARM)
        return type == R_ARM_TLS_TPOFF32    ? TLS_OFFSET
               : type == R_ARM_TLS_DTPMOD32 ? TLS_INDEX
                                            : TLS_NO_REFERENCE;
    const bool is_aarch64 = file->header.e_machine == EM_AARCH64;
    if (type == (is_aarch64 ? R_AARCH64_TLS_TPREL : R_X86_64_TPOFF64))
        return TLS_OFFSET;
    if (type == (is_aarch64 ? R_AARCH64_TLSDESC : R_X86_64_TLSDESC))
        return TLS_DESCRIPTOR;
    return type == (is_aarch64 ? R_AARCH64_TLS_DTPMOD : R_X86_64_DTPMOD64) ? TLS_INDEX
                                                                           : TLS_NO_REFERENCE;
}

/* A program's variables lie next to the thread pointer: below it on x86-64, and above on ARM. */
static bool find_fixed(struct elf_file *file, uint64_t value, struct tls_reference *reference)
{
    ElfW(Phdr) segment, variables = {0};
    bool is_program = file->header.e_type == ET_EXEC;
    for (uint32_t i = 0;
         i < file->header.e_phnum &&
         elf_file_read(file, file->header.e_phoff + i * sizeof segment, &segment, sizeof segment);
         i++) {
        is_program |= segment.p_type == PT_INTERP;
        variables = segment.p_type == PT_TLS ? segment : variables;
    }
    const uint64_t unit = MAXIMUM(variables.p_align, 1), skew = variables.p_vaddr % unit;
    if (!is_program || value >= variables.p_memsz || variables.p_memsz > SEGMENT_BYTES_MAX ||
        unit > SEGMENT_BYTES_MAX / 4)
        return false;
    const int64_t start = file->header.e_machine != EM_X86_64
                              ? (int64_t)ROUND_UP(CONTROL_BLOCK_BYTES, unit)
                              : (int64_t)skew - (int64_t)ROUND_UP(variables.p_memsz + skew, unit);
    reference->model = TLS_FIXED;
    reference->offset = (int32_t)(start + (int64_t)value);
    return true;
}

/* A relocation that names no symbol is for some variable of the file's own, as under -Bsymbolic,
 * and tells where the others are too. One that names the variable is better, since another file may
 * define it first. Returns whether it found one of those. */
static bool search(struct elf_file *file, const ElfW(Shdr) * section, const char *name,
                   const ElfW(Sym) * definition, size_t *left, struct tls_reference *reference)
{
    ElfW(Shdr) symbols;
    ElfW(Rela) row = {0};
    const size_t size = section->sh_type == SHT_RELA ? sizeof row : sizeof(ElfW(Rel));
    if (!elf_file_section(file, section->sh_link, &symbols))
        return false;
    for (uint64_t at = 0; at<section->sh_size && * left> 0 &&
                          elf_file_read(file, section->sh_offset + at, &row, size);
         at += size, --*left) {
        const enum tls_model model = model_of(file, ARCH_R_TYPE(row.r_info));
        const uint64_t symbol = ARCH_R_SYM(row.r_info);
        if (model == TLS_NO_REFERENCE ||
            (symbol == 0 ? !definition : !elf_file_symbol_is(file, &symbols, symbol, name)))
            continue;
        reference->address = row.r_offset;
        reference->model = symbol == 0 && model == TLS_INDEX ? TLS_MODULE : model;
        reference->offset =
            (int32_t)((symbol == 0 ? definition->st_value : 0) - (uint64_t)row.r_addend);
        if (symbol != 0)
            return true;
    }
    return false;
}

struct tls_reference tls_reference_find(struct elf_file *file, const char *name,
                                        const ElfW(Sym) * definition)
{
    struct tls_reference reference = {.is_aarch64 = file->header.e_machine == EM_AARCH64};
    if (definition && find_fixed(file, definition->st_value, &reference))
        return reference;
    size_t left = RELOCATIONS_MAX;
    ElfW(Shdr) section;
    for (uint32_t i = 0; elf_file_section(file, i, &section); i++)
        if ((section.sh_type == SHT_RELA || section.sh_type == SHT_REL) &&
            section.sh_flags & SHF_ALLOC &&
            search(file, &section, name, definition, &left, &reference))
            break;
    return reference;
}
