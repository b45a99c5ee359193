#include "collector/unwind/debug_frame.h"

#include "collector/base/access.h"
#include "collector/base/clock.h"
#include "collector/unwind/elf_file.h"
#include "collector/unwind/elf_layout.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define SEARCH_INTERVAL_NS (10 * SECOND_NS)

enum {
    COMPRESSED_ZSTD = 2,            /* ELFCOMPRESS_ZSTD, which older headers lack */
    GNU_HEADER_BYTES = 12,          /* of .zdebug_frame: "ZLIB" and a big-endian size */
    CHECKSUM_BYTES_MAX = 256 << 20, /* of a debug file with no build id */
    PATH_BYTES_MAX = 2 * MODULE_PATH_MAX,
};

struct debug_link {
    char name[NAME_MAX + 1 + 2 * sizeof(uint32_t)];
    uint32_t checksum;
};

static bool inflate_section(const struct buffer *packed, bool is_gnu, size_t room,
                            struct buffer *bytes)
{
    ElfW(Chdr) header = {.ch_type = ELFCOMPRESS_ZLIB};
    const size_t skipped = is_gnu ? GNU_HEADER_BYTES : sizeof header;
    if (packed->size < skipped)
        return false;
    const uint8_t *const data = (const uint8_t *)packed->data + skipped;
    if (is_gnu) {
        uint64_t size;
        memcpy(&size, data - sizeof size, sizeof size);
        header.ch_size = MINIMUM(__builtin_bswap64(size), (uint64_t)room + 1);
    } else {
        memcpy(&header, packed->data, sizeof header);
    }
    uLongf size = header.ch_size;
    if (size == 0 || size > room || !buffer_extend(bytes, size))
        return false;
    if (header.ch_type == COMPRESSED_ZSTD)
        return ZSTD_decompress(bytes->data, size, data, packed->size - skipped) == size;
    return header.ch_type == ELFCOMPRESS_ZLIB &&
           uncompress(bytes->data, &size, data, packed->size - skipped) == Z_OK;
}

static bool read_section(struct elf_file *file, size_t room, struct buffer *result)
{
    ElfW(Shdr) section;
    const bool is_gnu = !elf_file_section_named(file, ".debug_frame", &section);
    CLEANUP(buffer_free) struct buffer stored = {0};
    CLEANUP(buffer_free) struct buffer inflated = {0};
    if ((is_gnu && !elf_file_section_named(file, ".zdebug_frame", &section)) ||
        section.sh_type == SHT_NOBITS || section.sh_size == 0 || section.sh_size > room ||
        !buffer_extend(&stored, section.sh_size) ||
        !elf_file_read(file, section.sh_offset, stored.data, stored.size))
        return false;
    const bool is_packed = is_gnu || section.sh_flags & SHF_COMPRESSED;
    if (is_packed && !inflate_section(&stored, is_gnu, room, &inflated))
        return false;
    struct buffer *const bytes = is_packed ? &inflated : &stored;
    *result = *bytes;
    *bytes = (struct buffer){0};
    return true;
}

static bool read_link(struct elf_file *file, struct debug_link *link)
{
    ElfW(Shdr) section;
    *link = (struct debug_link){0};
    if (!elf_file_section_named(file, ".gnu_debuglink", &section) ||
        section.sh_size <= sizeof link->checksum || section.sh_size >= sizeof link->name ||
        !elf_file_read(file, section.sh_offset, link->name, section.sh_size))
        return false;
    memcpy(&link->checksum, link->name + section.sh_size - sizeof link->checksum,
           sizeof link->checksum);
    return !strchr(link->name, '/');
}

static bool has_checksum(int fd, uint32_t expected)
{
    uint8_t bytes[16 * KIB];
    uLong checksum = 0;
    for (off_t offset = 0; offset < CHECKSUM_BYTES_MAX;) {
        const ssize_t got = access_read_file(fd, bytes, sizeof bytes, offset);
        if (got <= 0)
            return got == 0 && checksum == expected;
        checksum = crc32(checksum, bytes, (uInt)got);
        offset += got;
    }
    return false;
}

static bool belongs(int fd, const struct module_info *module, const struct debug_link *link)
{
    struct elf_layout layout;
    if (module->build_id_size == 0)
        return has_checksum(fd, link->checksum);
    return elf_layout_read((struct elf_source){.fd = fd}, &layout) == 0 &&
           layout.build_id_size == module->build_id_size &&
           memcmp(layout.build_id, module->build_id, layout.build_id_size) == 0;
}

/* Looks under the process's root, and then under ours. */
static bool read_debug_file(const struct debug_frame_source *source, const char *path,
                            const struct debug_link *link, size_t room)
{
    for (int own = source->root == AT_FDCWD; own < 2; own++) {
        CLEANUP(access_close)
        const int fd = own ? file_open(AT_FDCWD, path) : file_open(source->root, path + 1);
        struct elf_file file;
        struct buffer bytes;
        if (!elf_file_open(&file, fd) || !read_section(&file, room, &bytes))
            continue;
        if (belongs(fd, &source->module->info, link)) {
            source->module->debug_frame = bytes;
            return true;
        }
        buffer_free(&bytes);
    }
    return false;
}

static void search_debug_files(const struct debug_frame_source *source, struct elf_file *file,
                               size_t room)
{
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
    const struct module_info *const module = &source->module->info;
    char path[PATH_BYTES_MAX], digits[BUILD_ID_TEXT_MAX];
    struct debug_link link;
    const bool has_link = read_link(file, &link);
    if (module->build_id_size >= 2) {
        for (size_t i = 0; i < module->build_id_size; i++)
            (void)snprintf(digits + 2 * i, 3, "%02x", module->build_id[i]);
        (void)snprintf(path, sizeof path, DEBUG_ROOT "/.build-id/%.2s/%s.debug", digits,
                       digits + 2);
        if (read_debug_file(source, path, &link, room))
            return;
    }
    const char *const slash = module->path[0] == '/' ? strrchr(module->path, '/') : NULL;
    for (size_t i = 0; has_link && slash && !module->untrusted && i < COUNT_OF(places); i++)
        if (snprintf(path, sizeof path, "%s%.*s/%s%s", places[i][0], (int)(slash - module->path),
                     module->path, places[i][1], link.name) < (int)sizeof path &&
            read_debug_file(source, path, &link, room))
            return;
}

/* Go's tables leave out the frame pointer, and are wrong wherever its runtime changes stacks. */
static void load(const struct debug_frame_source *source)
{
    struct module *const module = source->module;
    const size_t room = DEBUG_FRAMES_BYTES_MAX - source->modules->debug_frame_bytes;
    struct elf_file file;
    ElfW(Shdr) section;
    module->debug_frame_due_ns = monotonic_ns() + SEARCH_INTERVAL_NS;
    if (!elf_file_open(&file, modules_file(source->modules, module)) ||
        elf_file_section_named(&file, ".go.buildinfo", &section))
        return;
    if (!read_section(&file, room, &module->debug_frame))
        search_debug_files(source, &file, room);
    source->modules->debug_frame_bytes += module->debug_frame.size;
}

bool debug_frame_find(const struct debug_frame_source *source, uint64_t address,
                      struct loose_tables *set)
{
    const struct module *const module = source->module;
    if (module->debug_frame.size == 0 && monotonic_ns() >= module->debug_frame_due_ns)
        load(source);
    const struct eh_frame_section section = {module->debug_frame.data, module->debug_frame.size,
                                             .bias = source->bias};
    return section.size > 0 && loose_tables_add_debug_frame(set, &section, address);
}
