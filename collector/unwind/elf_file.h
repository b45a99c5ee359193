/* Sections and symbols of an ELF file that is behind a descriptor or in memory. Nothing in it is
 * trusted. libelf would call the host's malloc. */
#pragma once

#include "collector/base/common.h"

#include <link.h>

enum { ELF_WINDOW_BYTES = 4096 };

struct elf_file {
    int fd;               /* or -1 */
    const uint8_t *bytes; /* without a descriptor, the whole file */
    size_t size;          /* of `bytes`, or of what `window` holds */
    uint64_t window_offset;
    uint8_t window[ELF_WINDOW_BYTES];
    ElfW(Ehdr) header;
};

bool elf_file_open(struct elf_file *file, int fd);
bool elf_file_open_memory(struct elf_file *file, const void *bytes, size_t size);

bool elf_file_read(struct elf_file *file, uint64_t offset, void *bytes, size_t size);
bool elf_file_section(struct elf_file *file, uint32_t index, ElfW(Shdr) * section);
bool elf_file_section_named(struct elf_file *file, const char *name, ElfW(Shdr) * section);
bool elf_file_section_of_type(struct elf_file *file, uint32_t type, ElfW(Shdr) * section);
/* False past the end of the table. */
bool elf_file_symbol(struct elf_file *file, const ElfW(Shdr) * table, uint64_t index,
                     ElfW(Sym) * symbol);

bool elf_file_symbol_is(struct elf_file *file, const ElfW(Shdr) * table, uint64_t index,
                        const char *name);

/* Where a file has the Bloom filter of its exports. Without words, it exports nothing. */
struct export_filter {
    uint64_t offset;
    uint32_t word_count;
    uint32_t shift;
};

struct export_filter elf_file_export_filter(struct elf_file *file);
/* False if that file surely does not export the name. It takes one read. */
bool export_filter_passes(const struct export_filter *filter, int fd, const char *name);

/* Finds a symbol that the file exports. It takes a few reads. */
bool elf_file_exports(struct elf_file *file, const char *name, ElfW(Sym) * found);
/* That symbol's value, or 0. */
uint64_t elf_file_find_export(struct elf_file *file, const char *name);
/* The value of a variable of a known size, exported or not, or 0. It reads every symbol. */
uint64_t elf_file_find_variable(struct elf_file *file, const char *name, uint64_t size);
