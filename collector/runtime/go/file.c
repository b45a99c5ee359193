#include "collector/runtime/go/file.h"

#include "collector/base/access.h"

#include <string.h>

enum { HEADERS_MAX = 64, SECTION_NAMES_BYTES_MAX = 4096, DYNAMIC_ENTRIES_MAX = 512 };

static bool read_at(int fd, uint64_t offset, void *bytes, size_t size)
{
    return access_read_file(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

static bool read_header(int fd, Elf64_Ehdr *header)
{
    return read_at(fd, 0, header, sizeof *header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64;
}

static size_t read_segments(int fd, const Elf64_Ehdr *header, Elf64_Phdr segments[HEADERS_MAX])
{
    const size_t count = MINIMUM(header->e_phnum, (size_t)HEADERS_MAX);
    return read_at(fd, header->e_phoff, segments, count * sizeof *segments) ? count : 0;
}

static bool holds_text(int fd, uint64_t offset, uint64_t size, const char *text, size_t length)
{
    char bytes[SECTION_NAMES_BYTES_MAX];
    size = MINIMUM(size, sizeof bytes);
    return read_at(fd, offset, bytes, size) && memmem(bytes, size, text, length);
}

bool go_file_is_go(int fd)
{
    static const char section[] = ".go.buildinfo", note[] = "\4\0\0\0Go\0";
    Elf64_Ehdr header;
    Elf64_Shdr names;
    Elf64_Phdr segments[HEADERS_MAX];
    if (!read_header(fd, &header))
        return false;
    if (header.e_shnum > 0 &&
        read_at(fd, header.e_shoff + header.e_shstrndx * sizeof names, &names, sizeof names))
        return holds_text(fd, names.sh_offset, names.sh_size, section, sizeof section);
    for (size_t i = 0, count = read_segments(fd, &header, segments); i < count; i++)
        if (segments[i].p_type == PT_NOTE &&
            holds_text(fd, segments[i].p_offset, segments[i].p_filesz, note, sizeof note))
            return true;
    return false;
}

static void find_relocations(struct go_file *file, uint64_t dynamic)
{
    Elf64_Dyn entry;
    for (size_t i = 0; i < DYNAMIC_ENTRIES_MAX &&
                       go_file_read(file, dynamic + i * sizeof entry, &entry, sizeof entry) &&
                       entry.d_tag != DT_NULL;
         i++)
        if (entry.d_tag == DT_RELA)
            file->relocations = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_RELACOUNT)
            file->relocation_count = entry.d_un.d_val;
}

bool go_file_open(struct go_file *file, int fd, uint64_t bias)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[HEADERS_MAX];
    const size_t count = read_header(fd, &header) ? read_segments(fd, &header, segments) : 0;
    file->fd = fd;
    file->bias = bias;
    for (size_t i = 0; i < count && file->segment_count < GO_SEGMENTS_MAX; i++)
        if (segments[i].p_type == PT_LOAD)
            file->segments[file->segment_count++] = segments[i];
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_DYNAMIC)
            find_relocations(file, segments[i].p_vaddr);
    return file->segment_count > 0;
}

static const Elf64_Phdr *segment_at(const struct go_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (address - file->segments[i].p_vaddr < file->segments[i].p_filesz)
            return &file->segments[i];
    return NULL;
}

static const uint8_t *find_block(struct go_file *file, uint64_t number)
{
    const size_t slot = hash_word(number) % GO_BLOCKS;
    uint8_t *const block = file->blocks[slot];
    if (file->block_numbers[slot] == number + 1)
        return block;
    const ssize_t got =
        access_read_file(file->fd, block, GO_BLOCK_BYTES, (off_t)(number * GO_BLOCK_BYTES));
    file->block_numbers[slot] = got > 0 ? number + 1 : 0;
    if (got <= 0)
        return NULL;
    memset(block + got, 0, GO_BLOCK_BYTES - (size_t)got);
    return block;
}

size_t go_file_read_some(struct go_file *file, uint64_t address, void *bytes, size_t size)
{
    const Elf64_Phdr *const segment = segment_at(file, address);
    if (!segment)
        return 0;
    const uint64_t offset = segment->p_offset + (address - segment->p_vaddr);
    size = MINIMUM(size, segment->p_filesz - (address - segment->p_vaddr));
    if (size > GO_BLOCK_BYTES)
        return read_at(file->fd, offset, bytes, size) ? size : 0;
    size_t done = 0;
    for (const uint8_t *block;
         done < size && (block = find_block(file, (offset + done) / GO_BLOCK_BYTES));) {
        const size_t skipped = (offset + done) % GO_BLOCK_BYTES;
        const size_t part = MINIMUM(size - done, GO_BLOCK_BYTES - skipped);
        memcpy((uint8_t *)bytes + done, block + skipped, part);
        done += part;
    }
    return done;
}

static uint64_t find_addend(struct go_file *file, uint64_t address)
{
    Elf64_Rela entry;
    for (uint64_t low = 0, high = file->relocation_count; low < high;) {
        const uint64_t middle = low + (high - low) / 2;
        if (!go_file_read(file, file->relocations + middle * sizeof entry, &entry, sizeof entry))
            break;
        if (entry.r_offset == address)
            return (uint64_t)entry.r_addend;
        if (entry.r_offset < address)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

/* lld leaves a pointer's value to its relocation alone. */
uint64_t go_file_pointer(struct go_file *file, uint64_t address)
{
    uint64_t value;
    if (!go_file_read(file, address, &value, sizeof value))
        return 0;
    if (value == 0)
        return find_addend(file, address);
    return !segment_at(file, value) && value >= file->bias ? value - file->bias : value;
}

bool go_file_string(struct go_file *file, uint64_t address, char *text, size_t size)
{
    enum { STEP_BYTES = 128 };
    for (size_t done = 0, got; done + 1 < size; done += got) {
        got = go_file_read_some(file, address + done, text + done,
                                MINIMUM((size_t)STEP_BYTES, size - 1 - done));
        if (got == 0 || memchr(text + done, '\0', got))
            return got > 0;
    }
    text[size - 1] = '\0';
    return true;
}
