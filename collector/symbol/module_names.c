#include "collector/symbol/module_names.h"

#include "collector/base/clock.h"
#include "collector/symbol/dynamic.h"
#include "collector/symbol/function_ranges.h"
#include "collector/symbol/plt.h"
#include "collector/symbol/pool.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* In the order in which they are asked. */
enum { DEBUG_SYMBOLS, OWN_SYMBOLS, DYNAMIC_SYMBOLS, MINI_SYMBOLS, TABLE_COUNT };

/* All that comes from the files, and so is forgotten when one of them changes. */
struct sources {
    bool open;
    bool searched;
    bool mini_tried;
    bool functions_read;
    struct image own;
    struct image mini;
    struct debug_file separate;
    struct debug_file supplement;
    struct symbol_table tables[TABLE_COUNT];
    struct extent plt_relocations;
    struct range_table functions;
    struct debug_info *debug_info;
};

struct module_names {
    struct module_history *history;
    module_opener *open_module;
    void *context;
    struct sources sources;
};

static void forget(struct sources *sources)
{
    debug_info_free(sources->debug_info);
    range_table_free(&sources->functions);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        symbol_table_free(&sources->tables[i]);
    image_free(&sources->own);
    image_free(&sources->mini);
    image_free(&sources->separate.image);
    image_free(&sources->supplement.image);
    *sources = (struct sources){0};
}

/* A file can be overwritten in place. Without a build id, any sign of writing must count. */
static bool is_the_loaded_file(const struct image *image, const struct module_info *module,
                               const struct module_history *history)
{
    if (module->build_id_size > 0)
        return image->build_id.size == module->build_id_size &&
               memcmp(image->build_id.bytes, module->build_id, image->build_id.size) == 0;
    return image->identity != history->identity || image->stamp == history->stamp;
}

static void open_own_file(struct module_names *names, const struct module_info *module)
{
    struct sources *const sources = &names->sources;
    struct image *const own = &sources->own;
    const int fd = names->open_module(names->context, module->serial);
    const int result = fd < 0 ? fd : image_open(own, fd);
    names->history->unreadable = fd < 0 || result == -ENOMEM;
    if (result < 0 || !is_the_loaded_file(own, module, names->history)) {
        image_free(own);
        return;
    }
    *names->history =
        (struct module_history){own->identity, own->stamp, debug_link_read(own), false};
    const struct dynamic_tables dynamic = dynamic_tables_find(own, module->bias);
    const Elf64_Shdr *const exported = image_section_of_type(own, SHT_DYNSYM);
    sources->plt_relocations = dynamic.plt_relocations;
    sources->tables[OWN_SYMBOLS] =
        symbol_table_in_section(own, image_section_of_type(own, SHT_SYMTAB));
    sources->tables[DYNAMIC_SYMBOLS] = exported ? symbol_table_in_section(own, exported)
                                                : (struct symbol_table){.image = own,
                                                                        .symbols = dynamic.symbols,
                                                                        .strings = dynamic.strings};
}

/* False if the indexes no longer describe the files. */
static bool reopen(struct module_names *names, const struct module_info *module)
{
    struct sources *const sources = &names->sources;
    if (!sources->own.present)
        return false;
    const int fd = names->open_module(names->context, module->serial);
    return fd >= 0 && image_reopen(&sources->own, fd) == 0 &&
           (!sources->separate.image.present || debug_file_reopen(&sources->separate) == 0) &&
           (!sources->supplement.image.present || debug_file_reopen(&sources->supplement) == 0);
}

static int search_debug_files(struct module_names *names, const struct module_info *module,
                              int64_t deadline_ns)
{
    struct sources *const sources = &names->sources;
    const struct image *image = &sources->own;
    const char *path = module->path;
    if (!debug_info_present(image)) {
        image = &sources->separate.image;
        path = sources->separate.path;
    }
    if (!image->present) {
        const int result =
            debug_file_find(&sources->separate, module, &names->history->link, deadline_ns);
        if (result < 0)
            return result == -ENOENT ? 0 : result;
        sources->tables[DEBUG_SYMBOLS] =
            symbol_table_in_section(image, image_section_of_type(image, SHT_SYMTAB));
    }
    if (!debug_info_present(image))
        return 0;
    if (!sources->supplement.image.present) {
        const int result = debug_file_find_supplement(&sources->supplement, image, path);
        if (result < 0 && result != -ENOENT)
            return result;
    }
    sources->debug_info = debug_info_new(image, &sources->supplement.image);
    return sources->debug_info ? 0 : -ENOMEM;
}

static void note_failure(struct resolution *resolution, int error)
{
    resolution->hurried |= error == -ETIME;
    resolution->provisional |= error == -ENOMEM || error == -EMFILE || error == -ENFILE;
}

static struct symbol_table *table_at(struct sources *sources, size_t index,
                                     struct resolution *resolution)
{
    if (index == MINI_SYMBOLS && !sources->mini_tried) {
        const int result = mini_debug_info_open(&sources->mini, &sources->own);
        note_failure(resolution, result);
        sources->mini_tried = result != -ENOMEM;
        sources->tables[index] = symbol_table_in_section(
            &sources->mini, image_section_of_type(&sources->mini, SHT_SYMTAB));
    }
    return &sources->tables[index];
}

static bool name_by_symbol(struct sources *sources, uint64_t offset, const char *hint,
                           struct resolution *resolution)
{
    int result = -ENOENT;
    for (size_t i = 0; i < TABLE_COUNT && result < 0; i++) {
        result = symbol_table_find(table_at(sources, i, resolution), offset, hint,
                                   resolution->outermost);
        note_failure(resolution, result);
    }
    return result == 0;
}

static bool name_by_stub(struct sources *sources, uint64_t offset, struct resolution *resolution)
{
    struct plt_target target;
    if (!plt_find(&sources->own, sources->plt_relocations, offset, &target))
        return false;
    Elf64_Sym symbol;
    if (target.symbol)
        return symbol_table_read(&sources->tables[DYNAMIC_SYMBOLS], target.symbol, &symbol,
                                 resolution->outermost) == 0;
    int result = -ENOENT;
    for (size_t i = 0; i < TABLE_COUNT && result < 0; i++) {
        result = symbol_table_find_indirect(table_at(sources, i, resolution), target.resolver,
                                            resolution->outermost);
        note_failure(resolution, result);
    }
    return result == 0;
}

static void name_by_offset(struct sources *sources, const struct module_info *module,
                           uint64_t offset, struct resolution *resolution)
{
    if (!sources->functions_read) {
        const int result = function_ranges_read(&sources->own, &sources->functions);
        note_failure(resolution, result);
        sources->functions_read = result == 0;
    }
    const struct range *const function = range_table_find(&sources->functions, offset, NULL);
    static const char deleted[] = " (deleted)";
    const char *const slash = strrchr(module->path, '/');
    const char *const base = slash ? slash + 1 : module->path;
    size_t length = strlen(base);
    if (length > strlen(deleted) && strcmp(base + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    snprintf(resolution->outermost, sizeof(resolution->outermost), "%.*s+0x%" PRIx64, (int)length,
             base, function ? function->start : offset);
    resolution->is_unnamed = true;
}

static void resolve(struct module_names *names, const struct module_info *module, uint64_t offset,
                    int64_t deadline_ns, struct resolution *resolution)
{
    struct sources *const sources = &names->sources;
    resolution->is_stub = resolution->is_unnamed = false;
    resolution->hurried = resolution->provisional = false;
    if (!sources->searched) {
        const int result = search_debug_files(names, module, deadline_ns);
        note_failure(resolution, result);
        sources->searched = result == 0;
    }
    int count = 0;
    if (sources->debug_info)
        count = monotonic_ns() >= deadline_ns
                    ? -ETIME
                    : debug_info_find(sources->debug_info, offset, deadline_ns, resolution->frames);
    note_failure(resolution, count);
    if (count <= 0)
        resolution->frames[0] = (struct source_frame){0};
    resolution->count = (uint32_t)MAXIMUM(count, 1);

    /* A symbol's name beats DWARF's, which in libc is an internal alias. */
    struct source_frame *const outermost = &resolution->frames[resolution->count - 1];
    if (!name_by_symbol(sources, offset, outermost->name, resolution)) {
        if (outermost->name)
            return;
        resolution->is_stub = count <= 0 && name_by_stub(sources, offset, resolution);
        if (!resolution->is_stub)
            name_by_offset(sources, module, offset, resolution);
    }
    /* Part of a function can be inlined back into it, and goes by the same name. */
    for (struct source_frame *frame = resolution->frames; frame <= outermost; frame++)
        if (frame->name == outermost->name)
            frame->name = resolution->outermost;
}

static bool any_file_changed(const struct sources *sources)
{
    return image_changed(&sources->own) || image_changed(&sources->separate.image) ||
           image_changed(&sources->supplement.image);
}

void module_names_resolve(struct module_names *names, const struct module_info *module,
                          uint64_t offset, int64_t deadline_ns, struct resolution *resolution)
{
    struct sources *const sources = &names->sources;
    /* What was read while a file changed may mix two programs, so it is read again, once. */
    for (int attempt = 0; attempt < 2; attempt++) {
        if (!sources->open && !reopen(names, module)) {
            forget(sources);
            open_own_file(names, module);
        }
        sources->open = true;
        resolve(names, module, offset, deadline_ns, resolution);
        if (!any_file_changed(sources))
            return;
        forget(sources);
    }
    sources->searched = true;
    resolve(names, module, offset, deadline_ns, resolution);
    resolution->provisional = true;
}

struct module_names *module_names_new(struct module_history *history, module_opener *open_module,
                                      void *context)
{
    struct module_names *const names = pages_allocate(sizeof(*names));
    if (names)
        *names = (struct module_names){
            .history = history, .open_module = open_module, .context = context};
    return names;
}

void module_names_close(struct module_names *names, size_t budget)
{
    struct sources *const sources = &names->sources;
    if (sources->debug_info)
        debug_info_unload(sources->debug_info);
    if (sources->debug_info && module_names_bytes(names) > budget)
        debug_info_shrink(sources->debug_info);
    image_close(&sources->own);
    image_close(&sources->separate.image);
    image_close(&sources->supplement.image);
    sources->open = false;
}

size_t module_names_bytes(const struct module_names *names)
{
    const struct sources *const sources = &names->sources;
    size_t bytes = whole_pages(sizeof(*names)) + image_bytes(&sources->own) +
                   image_bytes(&sources->mini) + image_bytes(&sources->separate.image) +
                   image_bytes(&sources->supplement.image) + range_table_bytes(&sources->functions);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        bytes += range_table_bytes(&sources->tables[i].index);
    return bytes + (sources->debug_info ? debug_info_bytes(sources->debug_info) : 0);
}

void module_names_free(struct module_names *names)
{
    if (!names)
        return;
    forget(&names->sources);
    pages_free(names, sizeof(*names));
}
