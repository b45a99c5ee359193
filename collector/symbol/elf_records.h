/* The tables of an ELF file of either class. Each record is read as its 64-bit type, so that any
 * machine can name the addresses of any other. */
#pragma once

#include "collector/symbol/image.h"

enum elf_record {
    ELF_HEADER,      /* Elf64_Ehdr */
    ELF_SEGMENT,     /* Elf64_Phdr */
    ELF_SECTION,     /* Elf64_Shdr */
    ELF_SYMBOL,      /* Elf64_Sym; a Thumb function's value is its address, without the low bit */
    ELF_DYNAMIC,     /* Elf64_Dyn */
    ELF_RELOCATION,  /* Elf64_Rela; a 32-bit file keeps the addend in its place, so it is 0 here */
    ELF_COMPRESSION, /* Elf64_Chdr */
};

/* In the file. */
size_t elf_record_size(const struct image *image, enum elf_record kind);
/* Reads `count` records, from number `first` of the table at `offset`. */
int elf_records_read(const struct image *image, enum elf_record kind, uint64_t offset,
                     uint64_t first, void *records, size_t count);
