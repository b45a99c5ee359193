#include "collector/unwind/elf_file.h"

#include "collector/base/access.h"
#include "collector/base/arch.h"

#include <string.h>

enum {
    NAME_BYTES_MAX = 64,
    CHAIN_LINKS_MAX = 1024,
    SYMBOLS_MAX = 1 << 22,
    CANDIDATES_MAX = 1 << 18
};

static bool read_header(struct elf_file *file)
{
    const ElfW(Ehdr) *const header = &file->header;
    return elf_file_read(file, 0, &file->header, sizeof *header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ARCH_ELF_CLASS && header->e_shentsize == sizeof(ElfW(Shdr));
}

bool elf_file_open(struct elf_file *file, int fd)
{
    *file = (struct elf_file){.fd = fd};
    return fd >= 0 && read_header(file);
}

bool elf_file_open_memory(struct elf_file *file, const void *bytes, size_t size)
{
    *file = (struct elf_file){.fd = -1, .bytes = bytes, .size = size};
    return read_header(file);
}

static bool holds(const struct elf_file *file, uint64_t offset, size_t size)
{
    return size <= file->size && offset - file->window_offset <= file->size - size;
}

bool elf_file_read(struct elf_file *file, uint64_t offset, void *bytes, size_t size)
{
    if (file->fd >= 0 && size > sizeof file->window)
        return access_read_file(file->fd, bytes, size, (off_t)offset) == (ssize_t)size;
    if (file->fd >= 0 && !holds(file, offset, size)) {
        const ssize_t got =
            access_read_file(file->fd, file->window, sizeof file->window, (off_t)offset);
        file->size = (size_t)MAXIMUM(got, 0);
        file->window_offset = offset;
    }
    if (!holds(file, offset, size))
        return false;
    memcpy(bytes, (file->fd >= 0 ? file->window : file->bytes) + (offset - file->window_offset),
           size);
    return true;
}

bool elf_file_section(struct elf_file *file, uint32_t index, ElfW(Shdr) * section)
{
    return index < file->header.e_shnum &&
           elf_file_read(file, file->header.e_shoff + index * sizeof *section, section,
                         sizeof *section);
}

static bool has_name(struct elf_file *file, const ElfW(Shdr) * strings, uint32_t offset,
                     const char *name)
{
    char found[NAME_BYTES_MAX];
    const size_t size = strlen(name) + 1;
    return size <= sizeof found && elf_file_read(file, strings->sh_offset + offset, found, size) &&
           memcmp(found, name, size) == 0;
}

bool elf_file_section_named(struct elf_file *file, const char *name, ElfW(Shdr) * section)
{
    ElfW(Shdr) names;
    if (!elf_file_section(file, file->header.e_shstrndx, &names))
        return false;
    for (uint32_t i = 0; elf_file_section(file, i, section); i++)
        if (has_name(file, &names, section->sh_name, name))
            return true;
    return false;
}

bool elf_file_section_of_type(struct elf_file *file, uint32_t type, ElfW(Shdr) * section)
{
    for (uint32_t i = 0; elf_file_section(file, i, section); i++)
        if (section->sh_type == type)
            return true;
    return false;
}

bool elf_file_symbol(struct elf_file *file, const ElfW(Shdr) * table, uint64_t index,
                     ElfW(Sym) * symbol)
{
    return index < MINIMUM(table->sh_size / sizeof *symbol, (uint64_t)SYMBOLS_MAX) &&
           elf_file_read(file, table->sh_offset + index * sizeof *symbol, symbol, sizeof *symbol);
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;
    return hash;
}

struct hash_head {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
};

struct export_filter elf_file_export_filter(struct elf_file *file)
{
    ElfW(Shdr) hashes;
    struct hash_head head;
    if (!elf_file_section_of_type(file, SHT_GNU_HASH, &hashes) ||
        !elf_file_read(file, hashes.sh_offset, &head, sizeof head))
        return (struct export_filter){0};
    return (struct export_filter){hashes.sh_offset + sizeof head, head.filter_words,
                                  head.filter_shift % 32};
}

bool export_filter_passes(const struct export_filter *filter, int fd, const char *name)
{
    const uint32_t hash = gnu_hash(name);
    ElfW(Addr) word;
    enum { BITS = 8 * sizeof word };
    if (filter->word_count == 0)
        return false;
    const uint64_t offset = filter->offset + hash / BITS % filter->word_count * sizeof word;
    return access_read_file(fd, &word, sizeof word, (off_t)offset) == sizeof word &&
           (word >> hash % BITS & 1) && (word >> (hash >> filter->shift) % BITS & 1);
}

bool elf_file_exports(struct elf_file *file, const char *name, ElfW(Sym) * found)
{
    ElfW(Shdr) hashes, table, strings;
    struct hash_head head;
    if (!elf_file_section_of_type(file, SHT_GNU_HASH, &hashes) ||
        !elf_file_section(file, hashes.sh_link, &table) ||
        !elf_file_section(file, table.sh_link, &strings) ||
        !elf_file_read(file, hashes.sh_offset, &head, sizeof head) || head.bucket_count == 0)
        return false;
    const uint32_t hash = gnu_hash(name);
    uint32_t index, link = 0;
    const uint64_t buckets =
        hashes.sh_offset + sizeof head + (uint64_t)head.filter_words * sizeof(ElfW(Addr));
    const uint64_t links = buckets + head.bucket_count * sizeof index;
    if (!elf_file_read(file, buckets + hash % head.bucket_count * sizeof index, &index,
                       sizeof index) ||
        index < head.first_symbol)
        return false;
    /* A link is its symbol's hash, with the lowest bit set at the end of the chain. */
    for (int i = 0; i < CHAIN_LINKS_MAX && link % 2 == 0; i++, index++) {
        ElfW(Sym) symbol;
        if (!elf_file_read(file, links + (index - head.first_symbol) * sizeof link, &link,
                           sizeof link))
            break;
        if (link / 2 == hash / 2 && elf_file_symbol(file, &table, index, &symbol) &&
            symbol.st_shndx != SHN_UNDEF && has_name(file, &strings, symbol.st_name, name)) {
            *found = symbol;
            return true;
        }
    }
    return false;
}

uint64_t elf_file_find_export(struct elf_file *file, const char *name)
{
    ElfW(Sym) symbol;
    return elf_file_exports(file, name, &symbol) ? symbol.st_value : 0;
}

bool elf_file_symbol_is(struct elf_file *file, const ElfW(Shdr) * table, uint64_t index,
                        const char *name)
{
    ElfW(Sym) symbol;
    ElfW(Shdr) strings;
    return elf_file_symbol(file, table, index, &symbol) &&
           elf_file_section(file, table->sh_link, &strings) &&
           has_name(file, &strings, symbol.st_name, name);
}

uint64_t elf_file_find_variable(struct elf_file *file, const char *name, uint64_t size)
{
    const uint64_t exported = elf_file_find_export(file, name);
    ElfW(Shdr) table, strings;
    if (exported || !elf_file_section_of_type(file, SHT_SYMTAB, &table) ||
        !elf_file_section(file, table.sh_link, &strings))
        return exported;
    ElfW(Sym) symbol;
    for (uint64_t i = 0, candidates = 0; elf_file_symbol(file, &table, i, &symbol); i++)
        if (symbol.st_size == size && ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT &&
            symbol.st_shndx != SHN_UNDEF && candidates++ < CANDIDATES_MAX &&
            has_name(file, &strings, symbol.st_name, name))
            return symbol.st_value;
    return 0;
}
