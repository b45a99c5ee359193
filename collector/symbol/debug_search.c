#include "collector/symbol/debug_search.h"

#include "collector/base/clock.h"
#include "collector/symbol/scanner.h"

#include <errno.h>
#include <stdio.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"

#define CHECKSUM_BYTES_MAX (4096 * MIB)

enum { CHECKSUM_BATCH_BYTES = 64 * 1024 };

enum place { BY_BUILD_ID, BESIDE, IN_DOT_DEBUG, UNDER_ROOT, PLACE_COUNT };

int debug_file_open(struct debug_file *file)
{
    const int fd = debug_path_open(file->proc, file->path);
    const int result = fd < 0 ? fd : image_open(&file->image, fd, file->budget);
    return result == -ENOEXEC ? -EACCES : result;
}

int debug_file_reopen(struct debug_file *file)
{
    const int fd = debug_path_open(file->proc, file->path);
    return fd < 0 ? fd : image_reopen(&file->image, fd);
}

static bool build_id_path(const struct build_id *id, char path[DEBUG_PATH_MAX])
{
    char digits[BUILD_ID_TEXT_MAX];
    build_id_format(id->bytes, id->size, digits);
    snprintf(path, DEBUG_PATH_MAX, DEBUG_ROOT "/.build-id/%.2s/%s.debug", digits, digits + 2);
    return id->size >= 2;
}

static struct build_id module_build_id(const struct module_info *module)
{
    struct build_id id = {.size = MINIMUM(module->build_id_size, BUILD_ID_MAX)};
    memcpy(id.bytes, module->build_id, id.size);
    return id;
}

static bool place_path(enum place place, const struct module_info *module, const char *link_name,
                       char path[DEBUG_PATH_MAX])
{
    if (place == BY_BUILD_ID) {
        const struct build_id id = module_build_id(module);
        return build_id_path(&id, path);
    }
    const char *const slash = strrchr(module->path, '/');
    return !module->untrusted && slash && link_name[0] &&
           snprintf(path, DEBUG_PATH_MAX, "%s%.*s/%s%s", place == UNDER_ROOT ? DEBUG_ROOT : "",
                    (int)(slash - module->path), module->path,
                    place == IN_DOT_DEBUG ? ".debug/" : "", link_name) < DEBUG_PATH_MAX;
}

uint64_t debug_places_stamp(const struct module_info *module, const char *link_name)
{
    uint64_t stamp = module->untrusted;
    for (enum place place = 0; place < PLACE_COUNT && !module->untrusted; place++) {
        char path[DEBUG_PATH_MAX];
        if (place_path(place, module, link_name, path))
            stamp = hash_word(stamp + debug_path_stamp(path));
    }
    return stamp;
}

static struct scanner read_small_section(const struct image *image, const char *name,
                                         uint8_t *bytes, size_t size)
{
    const Elf64_Shdr *const section = image_section(image, name);
    if (!section || section->sh_size > size ||
        image_read(image, section->sh_offset, bytes, section->sh_size) < 0)
        return (struct scanner){.at = bytes, .failed = true};
    return (struct scanner){.at = bytes, .left = section->sh_size};
}

struct debug_link debug_link_read(const struct image *image)
{
    uint8_t bytes[sizeof(struct debug_link)];
    struct scanner scanner = read_small_section(image, ".gnu_debuglink", bytes, sizeof(bytes));
    const char *const name = scanner_string(&scanner);
    scanner_skip(&scanner, (uint64_t)(bytes - scanner.at) % 4);
    struct debug_link link = {.checksum = (uint32_t)scanner_unsigned(&scanner, 4)};
    if (!scanner.failed && !strchr(name, '/'))
        snprintf(link.name, sizeof(link.name), "%s", name);
    return link;
}

static int check_sum(const struct image *image, uint32_t expected, int64_t deadline_ns)
{
    uint8_t bytes[CHECKSUM_BATCH_BYTES];
    uLong checksum = 0;
    if (image->size > CHECKSUM_BYTES_MAX)
        return -EACCES;
    for (uint64_t offset = 0; offset < image->size; offset += sizeof(bytes)) {
        const size_t size = MINIMUM(image->size - offset, sizeof(bytes));
        if (monotonic_ns() >= deadline_ns)
            return -ETIME;
        if (image_read(image, offset, bytes, size) < 0)
            return -EACCES;
        checksum = crc32(checksum, bytes, (uInt)size);
    }
    return checksum == expected ? 0 : -EACCES;
}

static int check_belongs(const struct image *image, const struct build_id *id,
                         const struct debug_link *link, int64_t deadline_ns)
{
    /* A link often has the module's own name, and so leads first to the stripped file itself. */
    if (!image_section_of_type(image, SHT_SYMTAB) && !image_section(image, ".debug_info") &&
        !image_section(image, ".zdebug_info"))
        return image->sections_damaged ? -EACCES : -ENOENT;
    if (id->size > 0 && image->build_id.size > 0)
        return build_id_equal(id, &image->build_id) ? 0 : -EACCES;
    return link->name[0] ? check_sum(image, link->checksum, deadline_ns) : -EACCES;
}

int debug_file_find(struct debug_file *file, const struct module_info *module,
                    const struct debug_link *link, int64_t deadline_ns)
{
    const struct build_id id = module_build_id(module);
    int failure = -ENOENT;
    for (enum place place = 0; place < PLACE_COUNT; place++) {
        /* A module that kept its symbol table is not its own debug file either. */
        if (!place_path(place, module, link->name, file->path) ||
            (place != BY_BUILD_ID && strcmp(file->path, module->path) == 0))
            continue;
        int result = debug_file_open(file);
        if (result == 0)
            result = check_belongs(&file->image, &id, link, deadline_ns);
        if (result < 0)
            image_free(&file->image);
        if (result == -EACCES)
            failure = result;
        else if (result != -ENOENT)
            return result;
    }
    return failure;
}

/* From GNU's .gnu_debugaltlink or DWARF 5's .debug_sup. Null when the image has neither. */
static const char *read_supplement_link(const struct image *image, uint8_t bytes[DEBUG_PATH_MAX],
                                        struct build_id *id)
{
    struct scanner scanner = read_small_section(image, ".gnu_debugaltlink", bytes, DEBUG_PATH_MAX);
    const bool standard = scanner.failed;
    if (standard) {
        scanner = read_small_section(image, ".debug_sup", bytes, DEBUG_PATH_MAX);
        scanner_skip(&scanner, 2 + 1); /* version, and whether this is the supplement */
    }
    const char *const name = scanner_string(&scanner);
    const uint64_t size = standard ? scanner_leb128(&scanner, false) : scanner.left;
    const uint8_t *const id_bytes = scanner_skip(&scanner, size);
    if (!id_bytes || size == 0)
        return NULL;
    id->size = (uint8_t)MINIMUM(size, BUILD_ID_MAX);
    memcpy(id->bytes, id_bytes, id->size);
    return name;
}

static int open_supplement(struct debug_file *file, const struct build_id *id)
{
    const int result = debug_file_open(file);
    if (result < 0)
        return result;
    uint8_t bytes[DEBUG_PATH_MAX];
    struct build_id found = file->image.build_id;
    if (found.size == 0)
        read_supplement_link(&file->image, bytes, &found);
    if (build_id_equal(id, &found))
        return 0;
    image_free(&file->image);
    return -EACCES;
}

int debug_file_find_supplement(struct debug_file *file, const struct image *image, const char *path)
{
    uint8_t bytes[DEBUG_PATH_MAX];
    struct build_id id;
    const char *const name = read_supplement_link(image, bytes, &id);
    if (!name)
        return -ENOENT;
    const int result = build_id_path(&id, file->path) ? open_supplement(file, &id) : -ENOENT;
    if (result != -ENOENT && result != -EACCES)
        return result;
    /* A relative name starts from the real file, not from a link to it under .build-id. */
    return debug_path_beside(file->proc, path, name, file->path) ? open_supplement(file, &id)
                                                                 : -ENOENT;
}
