#include "collector/symbol/image.h"

#include "collector/base/access.h"
#include "collector/symbol/elf_records.h"
#include "collector/symbol/scanner.h"

#include <errno.h>

enum { SECTION_NAMES_MAX = 4 << 20, NOTES_READ_MAX = 2048, NOTES_MAX = 32, SHORT_STRING = 256 };

static uint64_t file_identity(const struct stat *status)
{
    return hash_word(hash_word(status->st_dev) + status->st_ino);
}

uint64_t file_stamp(const struct stat *status)
{
    return hash_word(hash_word(file_identity(status) + (uint64_t)status->st_size) +
                     hash_word((uint64_t)status->st_mtim.tv_sec) +
                     (uint64_t)status->st_mtim.tv_nsec);
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

int image_read(const struct image *image, uint64_t offset, void *bytes, size_t size)
{
    if (offset > image->size || size > image->size - offset)
        return -EBADMSG;
    if (image->memory.data) {
        memcpy(bytes, (const char *)image->memory.data + offset, size);
        return 0;
    }
    for (size_t done = 0; done < size;) {
        const ssize_t count = access_read_file(image->open ? image->fd : -1, (char *)bytes + done,
                                               size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return -EIO;
    }
    return 0;
}

int image_read_string(const struct image *image, struct extent table, uint64_t index, char *text,
                      size_t size)
{
    if (index >= table.size)
        return -EBADMSG;
    const size_t longest = MINIMUM(size - 1, table.size - index);
    size_t length = MINIMUM(longest, SHORT_STRING);
    int result = image_read(image, table.offset + index, text, length);
    if (result == 0 && !memchr(text, 0, length)) {
        length = longest;
        result = image_read(image, table.offset + index, text, length);
    }
    text[result == 0 ? length : 0] = 0;
    return result;
}

static bool read_build_id(struct image *image, struct extent notes, uint64_t alignment)
{
    uint8_t bytes[NOTES_READ_MAX];
    struct scanner scanner = {.at = bytes, .left = MINIMUM(notes.size, sizeof(bytes))};
    if (image_read(image, notes.offset, bytes, scanner.left) < 0)
        return false;
    alignment = alignment == 8 ? 8 : 4;
    while (scanner.left > 0) {
        const uint64_t name_size = scanner_unsigned(&scanner, 4),
                       size = scanner_unsigned(&scanner, 4);
        const uint64_t type = scanner_unsigned(&scanner, 4);
        const uint8_t *const name = scanner_skip(&scanner, name_size);
        scanner_skip(&scanner, (uint64_t)(bytes - scanner.at) % alignment);
        const uint8_t *const id = scanner_skip(&scanner, size);
        if (name && id && type == NT_GNU_BUILD_ID && name_size == sizeof(ELF_NOTE_GNU) &&
            memcmp(name, ELF_NOTE_GNU, name_size) == 0) {
            image->build_id.size = (uint8_t)MINIMUM(size, BUILD_ID_MAX);
            memcpy(image->build_id.bytes, id, image->build_id.size);
            return true;
        }
        scanner_skip(&scanner, (uint64_t)(bytes - scanner.at) % alignment);
    }
    return false;
}

/* Sections come first, because the segments of a debug file describe the file it came from. */
static void find_build_id(struct image *image)
{
    unsigned tried = 0;
    for (size_t i = 0; i < image->section_count && tried < NOTES_MAX; i++) {
        const Elf64_Shdr *const section = &image->sections[i];
        tried += section->sh_type == SHT_NOTE;
        if (section->sh_type == SHT_NOTE &&
            read_build_id(image, section_extent(section), section->sh_addralign))
            return;
    }
    for (size_t i = 0; i < image->segment_count && tried < NOTES_MAX; i++) {
        const Elf64_Phdr *const segment = &image->segments[i];
        tried += segment->p_type == PT_NOTE;
        if (segment->p_type == PT_NOTE &&
            read_build_id(image, (struct extent){segment->p_offset, segment->p_filesz},
                          segment->p_align))
            return;
    }
}

static bool find_section_names(const struct image *image, const Elf64_Ehdr *header,
                               Elf64_Shdr *names)
{
    return header->e_shoff != 0 && header->e_shentsize == elf_record_size(image, ELF_SECTION) &&
           header->e_shstrndx < header->e_shnum &&
           elf_records_read(image, ELF_SECTION, header->e_shoff, header->e_shstrndx, names, 1) ==
               0 &&
           names->sh_type == SHT_STRTAB && names->sh_size <= SECTION_NAMES_MAX;
}

static bool read_file_header(struct image *image, Elf64_Ehdr *header)
{
    uint8_t identity[EI_NIDENT];
    if (image_read(image, 0, identity, sizeof identity) < 0 ||
        memcmp(identity, ELFMAG, SELFMAG) != 0 || identity[EI_DATA] != ELFDATA2LSB)
        return false;
    image->is_32_bit = identity[EI_CLASS] == ELFCLASS32;
    return (image->is_32_bit || identity[EI_CLASS] == ELFCLASS64) &&
           elf_records_read(image, ELF_HEADER, 0, 0, header, 1) == 0;
}

static int read_headers(struct image *image)
{
    Elf64_Ehdr header;
    if (!read_file_header(image, &header))
        return -ENOEXEC;
    Elf64_Shdr names;
    const bool has_sections = find_section_names(image, &header, &names);
    const size_t segments_size = header.e_phnum * sizeof(Elf64_Phdr);
    const size_t sections_size = has_sections ? header.e_shnum * sizeof(Elf64_Shdr) : 0;
    const size_t names_size = has_sections ? names.sh_size : 0;
    if (array_resize(&image->headers, segments_size + sections_size + names_size + 1) < 0)
        return -ENOMEM;
    array_trim(&image->headers);
    char *const segments = image->headers.data;
    segments[image->headers.size - 1] = '\0';
    char *const sections = segments + segments_size;
    image->segments = (const Elf64_Phdr *)segments;
    image->sections = (const Elf64_Shdr *)sections;
    image->section_names = sections + sections_size;
    if (elf_records_read(image, ELF_SEGMENT, header.e_phoff, 0, segments, header.e_phnum) == 0)
        image->segment_count = header.e_phnum;
    if (has_sections &&
        elf_records_read(image, ELF_SECTION, header.e_shoff, 0, sections, header.e_shnum) == 0 &&
        image_read(image, names.sh_offset, sections + sections_size, names_size) == 0) {
        image->section_count = header.e_shnum;
        image->section_names_size = names_size;
    }
    image->sections_damaged = header.e_shoff != 0 && image->section_count == 0;
    image->machine = header.e_machine;
    image->present = true;
    find_build_id(image);
    return 0;
}

int image_open(struct image *image, int fd, struct budget *budget)
{
    *image = (struct image){.open = true, .fd = fd, .headers.budget = budget};
    struct stat status;
    int result = -ENOEXEC;
    if (access_stat_file(fd, &status) == 0 && S_ISREG(status.st_mode)) {
        image->size = (uint64_t)status.st_size;
        image->identity = file_identity(&status);
        image->stamp = file_stamp(&status);
        result = read_headers(image);
    }
    if (result < 0)
        image_free(image);
    return result;
}

int image_open_memory(struct image *image, struct array *memory)
{
    *image =
        (struct image){.memory = *memory, .size = memory->size, .headers.budget = memory->budget};
    *memory = (struct array){.budget = memory->budget};
    const int result = read_headers(image);
    if (result < 0)
        image_free(image);
    return result;
}

int image_reopen(struct image *image, int fd)
{
    image->fd = fd;
    image->open = true;
    if (!image_changed(image))
        return 0;
    image_close(image);
    return -ESTALE;
}

bool image_changed(const struct image *image)
{
    struct stat status;
    return image->open &&
           (access_stat_file(image->fd, &status) < 0 || file_stamp(&status) != image->stamp);
}

void image_close(struct image *image)
{
    if (image->open)
        access_close(&image->fd);
    image->open = false;
}

void image_free(struct image *image)
{
    image_close(image);
    array_free(&image->memory);
    array_free(&image->headers);
    *image = (struct image){0};
}

struct extent image_extent_at(const struct image *image, uint64_t address)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *const segment = &image->segments[i];
        const uint64_t inside = address - segment->p_vaddr, offset = segment->p_offset + inside;
        if (segment->p_type == PT_LOAD && inside < segment->p_filesz && offset < image->size)
            return (struct extent){offset,
                                   MINIMUM(segment->p_filesz - inside, image->size - offset)};
    }
    return (struct extent){0};
}

const char *image_section_name(const struct image *image, const Elf64_Shdr *section)
{
    return section->sh_name < image->section_names_size ? image->section_names + section->sh_name
                                                        : "";
}

const Elf64_Shdr *image_section(const struct image *image, const char *name)
{
    for (size_t i = 0; i < image->section_count; i++) {
        const Elf64_Shdr *const section = &image->sections[i];
        if (section->sh_type != SHT_NOBITS && section->sh_size > 0 &&
            strcmp(image_section_name(image, section), name) == 0)
            return section;
    }
    return NULL;
}

const Elf64_Shdr *image_section_of_type(const struct image *image, uint32_t type)
{
    for (size_t i = 0; i < image->section_count; i++)
        if (image->sections[i].sh_type == type)
            return &image->sections[i];
    return NULL;
}

const Elf64_Phdr *image_segment(const struct image *image, uint32_t type)
{
    for (size_t i = 0; i < image->segment_count; i++)
        if (image->segments[i].p_type == type)
            return &image->segments[i];
    return NULL;
}
