#include "collector/symbol/debug_search.h"

#include "collector/symbol/deadline.h"
#include "collector/symbol/debug_root.h"
#include "collector/symbol/scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"

#define CHECKSUM_BYTES_MAX (UINT64_C(4096) * MIB)

enum { CHECKSUM_BATCH_BYTES = 64 * 1024 };

enum place { BY_BUILD_ID, BESIDE, IN_DOT_DEBUG, UNDER_ROOT, PLACE_COUNT };

/* `root` is AT_FDCWD for our own. */
static int open_in(struct debug_file *file, int root)
{
    const int fd = debug_path_open(file->proc, root, file->path);
    const int result = fd < 0 ? fd : image_open(&file->image, fd, file->budget);
    file->is_in_root = root != AT_FDCWD;
    return result == -ENOEXEC ? -EACCES : result;
}

/* Whether another place is worth trying. */
static bool is_not_there(int result)
{
    return result == -ENOENT || result == -EACCES;
}

int debug_file_open(struct debug_file *file)
{
    CLEANUP(close_fd) const int root = debug_root_open(file->serial);
    const int result = root >= 0 ? open_in(file, root) : -ENOENT;
    return is_not_there(result) ? open_in(file, AT_FDCWD) : result;
}

int debug_file_reopen(struct debug_file *file)
{
    CLEANUP(close_fd) const int root = file->is_in_root ? debug_root_open(file->serial) : AT_FDCWD;
    if (file->is_in_root && root < 0)
        return -ENOENT;
    const int fd = debug_path_open(file->proc, root, file->path);
    return fd < 0 ? fd : image_reopen(&file->image, fd);
}

bool debug_file_place_beside(struct debug_file *file, const char *path, const char *name)
{
    CLEANUP(close_fd) const int root = debug_root_open(file->serial);
    return debug_path_beside(file->proc, root >= 0 ? root : AT_FDCWD, path, name, file->path);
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

/* Where a search looks. */
struct view {
    int root; /* or AT_FDCWD */
    const char *module_path;
};

enum { VIEWS_MAX = 2 };

/* Our own, and then the process's if `root` is not negative. Returns their number. */
static size_t list_views(int proc, int root, const char *module_path, struct view views[VIEWS_MAX])
{
    views[0] = (struct view){AT_FDCWD, module_path};
    if (root < 0)
        return 1;
    views[1] = (struct view){root, debug_root_inner_path(proc, root, module_path)};
    return VIEWS_MAX;
}

static bool place_path(enum place place, const struct module_info *module, const struct view *view,
                       const char *link_name, char path[DEBUG_PATH_MAX])
{
    if (place == BY_BUILD_ID) {
        const struct build_id id = module_build_id(module);
        return build_id_path(&id, path);
    }
    const char *const slash = strrchr(view->module_path, '/');
    return !module->untrusted && slash && link_name[0] &&
           snprintf(path, DEBUG_PATH_MAX, "%s%.*s/%s%s", place == UNDER_ROOT ? DEBUG_ROOT : "",
                    (int)(slash - view->module_path), view->module_path,
                    place == IN_DOT_DEBUG ? ".debug/" : "", link_name) < DEBUG_PATH_MAX;
}

uint64_t debug_places_stamp(int proc, const struct module_info *module, const char *link_name)
{
    if (module->untrusted)
        return 1;
    CLEANUP(close_fd) const int root = debug_root_open(module->serial);
    struct view views[VIEWS_MAX];
    uint64_t stamp = 0;
    for (size_t i = 0, count = list_views(proc, root, module->path, views); i < count; i++)
        for (enum place place = 0; place < PLACE_COUNT; place++) {
            char path[DEBUG_PATH_MAX];
            if (place_path(place, module, &views[i], link_name, path))
                stamp = hash_word(stamp + debug_path_stamp(views[i].root, path));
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
        if (deadline_has_passed(deadline_ns))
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

/* Sets the file's path, and returns true, if the cache has something for that id. */
static bool place_in_cache(struct debug_file *file, struct missing_file *wanted)
{
    wanted->stamp = debug_cache_stamp(&wanted->id);
    return wanted->stamp != 0 && debug_cache_path(&wanted->id, file->path);
}

static void note_missing(const struct debug_file *file, const struct missing_file *wanted)
{
    if (!file->missing)
        return;
    if (file->missing->id.size == 0)
        *file->missing = *wanted;
    debug_cache_request(&wanted->id);
}

static int open_debug_file(struct debug_file *file, int root, const struct build_id *id,
                           const struct debug_link *link, int64_t deadline_ns)
{
    int result = open_in(file, root);
    if (result == 0)
        result = check_belongs(&file->image, id, link, deadline_ns);
    if (result < 0)
        image_free(&file->image);
    return result;
}

int debug_file_find(struct debug_file *file, const struct module_info *module,
                    const struct debug_link *link, int64_t deadline_ns)
{
    struct missing_file wanted = {.id = module_build_id(module)};
    CLEANUP(close_fd) const int root = debug_root_open(file->serial);
    struct view views[VIEWS_MAX];
    bool is_refused = false;
    for (size_t i = 0, count = list_views(file->proc, root, module->path, views); i < count; i++)
        for (enum place place = 0; place < PLACE_COUNT; place++) {
            /* A module that kept its symbol table is not its own debug file either. */
            if (!place_path(place, module, &views[i], link->name, file->path) ||
                (place != BY_BUILD_ID && strcmp(file->path, views[i].module_path) == 0))
                continue;
            const int result = open_debug_file(file, views[i].root, &wanted.id, link, deadline_ns);
            if (!is_not_there(result))
                return result;
            is_refused |= result == -EACCES;
        }
    const int result = place_in_cache(file, &wanted)
                           ? open_debug_file(file, AT_FDCWD, &wanted.id, link, deadline_ns)
                           : -ENOENT;
    if (!is_not_there(result))
        return result;
    note_missing(file, &wanted);
    return is_refused ? -EACCES : result;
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

static int open_supplement(struct debug_file *file, int root, const struct build_id *id)
{
    const int result = open_in(file, root);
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
    struct missing_file wanted = {0};
    const char *const name = read_supplement_link(image, bytes, &wanted.id);
    if (!name)
        return -ENOENT;
    CLEANUP(close_fd) const int root = debug_root_open(file->serial);
    struct view views[VIEWS_MAX];
    const size_t count = list_views(file->proc, root, path, views);
    int result = -ENOENT;
    for (const struct view *view = views; view < views + count && is_not_there(result); view++) {
        if (build_id_path(&wanted.id, file->path))
            result = open_supplement(file, view->root, &wanted.id);
        /* A relative name starts from the real file, not from a link to it under .build-id. */
        if (is_not_there(result) &&
            debug_path_beside(file->proc, view->root, view->module_path, name, file->path))
            result = open_supplement(file, view->root, &wanted.id);
    }
    if (is_not_there(result) && place_in_cache(file, &wanted))
        result = open_supplement(file, AT_FDCWD, &wanted.id);
    if (is_not_there(result))
        note_missing(file, &wanted);
    return result;
}
