#include "collector/symbol/module_names.h"

#include "collector/base/access.h"
#include "collector/symbol/deadline.h"
#include "collector/symbol/dynamic.h"
#include "collector/symbol/function_ranges.h"
#include "collector/symbol/mini_debug_info.h"
#include "collector/symbol/plt.h"
#include "collector/symbol/renaming.h"
#include "collector/symbol/runtime_names.h"
#include "collector/symbol/saved_names.h"
#include "collector/symbol/twins.h"
#include "collector/symbol/unsized_symbols.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* In the order in which they are asked. */
enum { DEBUG_SYMBOLS, OWN_SYMBOLS, DYNAMIC_SYMBOLS, MINI_SYMBOLS, TABLE_COUNT };

/* All that comes from the files, and so is forgotten when one of them changes. */
struct sources {
    bool open;
    bool searched;
    bool mini_tried;
    bool functions_read;
    enum shortfall own_shortfall;   /* why `own` is absent */
    enum shortfall debug_shortfall; /* why there is no `debug_info`, although there should be */
    enum shortfall mini_shortfall;
    struct array saved; /* in place of `own` */
    struct image own;
    struct image mini;
    struct debug_file separate;
    struct debug_file supplement;
    struct symbol_table tables[TABLE_COUNT];
    struct extent plt_relocations;
    struct range_table functions;
    struct unsized_symbols unsized;
    struct twins twins;
    struct runtime_names runtime;
    struct debug_info *debug_info;
};

struct module_names {
    const struct names_context *context;
    struct module_history *history;
    struct budget budget;
    struct sources sources;
};

static void forget(struct module_names *names)
{
    struct sources *const sources = &names->sources;
    array_free(&sources->saved);
    debug_info_free(sources->debug_info);
    range_table_free(&sources->functions);
    range_table_free(&sources->unsized.reaches);
    twins_free(&sources->twins);
    runtime_names_free(&sources->runtime);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        symbol_table_free(&sources->tables[i]);
    image_free(&sources->own);
    image_free(&sources->mini);
    image_free(&sources->separate.image);
    image_free(&sources->supplement.image);
    const struct debug_file none = {.proc = names->context->proc,
                                    .budget = &names->budget,
                                    .missing = &names->history->missing};
    *sources = (struct sources){.saved.budget = &names->budget,
                                .runtime.budget = &names->budget,
                                .separate = none,
                                .supplement = none,
                                .functions.ranges.budget = &names->budget,
                                .unsized.reaches.ranges.budget = &names->budget,
                                .twins.jumps.ranges.budget = &names->budget};
}

static enum shortfall shortfall_of(int error, enum shortfall otherwise)
{
    if (error == -EMFILE || error == -ENFILE)
        return SHORTFALL_NO_DESCRIPTOR;
    return error == -ETIME ? SHORTFALL_NO_TIME : error == -ENOMEM ? SHORTFALL_NO_MEMORY : otherwise;
}

static void note_failure(struct resolution *resolution, int error)
{
    shortfall_add(&resolution->shortfall, shortfall_of(error, SHORTFALL_NONE));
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

static void find_own_tables(struct module_names *names, const struct module_info *module)
{
    struct sources *const sources = &names->sources;
    const struct image *const own = &sources->own;
    const struct dynamic_tables dynamic = dynamic_tables_find(own, module->bias);
    const Elf64_Shdr *const exported = image_section_of_type(own, SHT_DYNSYM);
    sources->plt_relocations = dynamic.plt_relocations;
    sources->tables[OWN_SYMBOLS] =
        symbol_table_in_section(own, image_section_of_type(own, SHT_SYMTAB), &names->budget);
    sources->tables[DYNAMIC_SYMBOLS] =
        exported ? symbol_table_in_section(own, exported, &names->budget)
                 : (struct symbol_table){.image = own,
                                         .symbols = dynamic.symbols,
                                         .strings = dynamic.strings,
                                         .index.ranges.budget = &names->budget};
}

/* Takes over `fd`, which may be an error. */
static void open_own_file(struct module_names *names, const struct module_info *module, int fd)
{
    struct sources *const sources = &names->sources;
    struct image *const own = &sources->own;
    int result = fd < 0 ? fd : saved_names_read(fd, &sources->saved);
    if (result == -ENOEXEC)
        result = image_open(own, fd, &names->budget);
    else
        access_close(&fd);
    if (!own->present || !is_the_loaded_file(own, module, names->history)) {
        image_free(own);
        sources->own_shortfall = shortfall_of(result, SHORTFALL_NO_FILE);
        return;
    }
    *names->history = (struct module_history){own->identity, own->stamp, debug_link_read(own),
                                              names->history->missing};
    find_own_tables(names, module);
}

static bool reopen_debug_files(struct sources *sources)
{
    return (!sources->separate.image.present || debug_file_reopen(&sources->separate) == 0) &&
           (!sources->supplement.image.present || debug_file_reopen(&sources->supplement) == 0);
}

/* The indexes are kept only if they still describe the files. */
static void open_files(struct module_names *names, const struct module_info *module)
{
    struct sources *const sources = &names->sources;
    const struct names_context *const context = names->context;
    int fd = context->open_module(context->opener_context, module->serial);
    bool same = fd == -ENOENT && sources->own_shortfall == SHORTFALL_NO_FILE;
    const bool handed_over = fd >= 0 && sources->own.present;
    if (handed_over)
        same = image_reopen(&sources->own, fd) == 0;
    if (!same || !reopen_debug_files(sources)) {
        forget(names);
        open_own_file(names, module,
                      handed_over ? context->open_module(context->opener_context, module->serial)
                                  : fd);
    }
    sources->open = true;
}

/* Whether only we or root can have written it. */
static bool is_our_file(const struct image *image)
{
    struct stat status;
    return image->present && access_stat_file(image->fd, &status) == 0 &&
           (status.st_uid == 0 || status.st_uid == geteuid()) &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/* Returns an error only if it may pass. */
static int search_debug_files(struct module_names *names, const struct module_info *module,
                              int64_t deadline_ns)
{
    struct sources *const sources = &names->sources;
    const struct image *image = &sources->own;
    const char *path = module->path;
    sources->separate.serial = sources->supplement.serial = module->serial;
    if (!debug_info_present(image)) {
        if (image->sections_damaged || image_section(image, ".debug_line"))
            sources->debug_shortfall = SHORTFALL_MALFORMED;
        image = &sources->separate.image;
        path = sources->separate.path;
    }
    /* If the file is ours, so is its build id, which leads only to the system's debug files. */
    const bool may_follow_links = !module->untrusted || is_our_file(&sources->own);
    if (!image->present && may_follow_links) {
        const int result =
            debug_file_find(&sources->separate, module, &names->history->link, deadline_ns);
        if (result == -EACCES)
            sources->debug_shortfall = SHORTFALL_DEBUG_FILE_REFUSED;
        if (result < 0)
            return result == -ENOENT || result == -EACCES ? 0 : result;
        sources->tables[DEBUG_SYMBOLS] = symbol_table_in_section(
            image, image_section_of_type(image, SHT_SYMTAB), &names->budget);
    }
    if (!debug_info_present(image))
        return 0;
    sources->debug_shortfall = SHORTFALL_NONE;
    if (!sources->supplement.image.present && (!module->untrusted || image != &sources->own)) {
        const int result = debug_file_find_supplement(&sources->supplement, image, path);
        if (result < 0 && result != -ENOENT && result != -EACCES)
            return result;
    }
    sources->debug_info =
        debug_info_new(image, &sources->supplement, module->untrusted ? NULL : module->path);
    return sources->debug_info ? 0 : -ENOMEM;
}

static struct symbol_table *table_at(struct module_names *names, size_t index,
                                     struct resolution *resolution)
{
    struct sources *const sources = &names->sources;
    if (index == MINI_SYMBOLS && !sources->mini_tried) {
        const int result = mini_debug_info_open(&sources->mini, &sources->own, &names->budget);
        sources->mini_tried = result != -ENOMEM;
        sources->mini_shortfall = result == 0 || result == -ENOENT
                                      ? SHORTFALL_NONE
                                      : shortfall_of(result, SHORTFALL_MALFORMED);
        sources->tables[index] = symbol_table_in_section(
            &sources->mini, image_section_of_type(&sources->mini, SHT_SYMTAB), &names->budget);
    }
    if (index == MINI_SYMBOLS)
        shortfall_add(&resolution->shortfall, sources->mini_shortfall);
    return &sources->tables[index];
}

/* Returns the table that had the name, or null. */
static struct symbol_table *name_by_symbol(struct module_names *names, uint64_t offset,
                                           const char *hint, struct resolution *resolution)
{
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        struct symbol_table *const table = table_at(names, i, resolution);
        const int result = symbol_table_find(table, offset, hint, resolution->outermost);
        if (result == 0)
            return table;
        note_failure(resolution, result);
    }
    return NULL;
}

static bool name_by_stub(struct module_names *names, uint64_t offset, struct resolution *resolution)
{
    const struct sources *const sources = &names->sources;
    struct plt_target target;
    if (!plt_find(&sources->own, sources->plt_relocations, offset, &target))
        return false;
    Elf64_Sym symbol;
    if (target.symbol)
        return symbol_table_read(&sources->tables[DYNAMIC_SYMBOLS], target.symbol, &symbol,
                                 resolution->outermost) == 0;
    int result = -ENOENT;
    for (size_t i = 0; i < TABLE_COUNT && result < 0; i++) {
        result = symbol_table_find_indirect(table_at(names, i, resolution), target.resolver,
                                            resolution->outermost);
        note_failure(resolution, result);
    }
    return result == 0;
}

static void write_offset_name(const struct module_info *module, uint64_t offset,
                              struct resolution *resolution)
{
    static const char deleted[] = " (deleted)";
    const char *const slash = strrchr(module->path, '/');
    const char *const file_name = slash ? slash + 1 : module->path;
    const char *const base = module->started_as[0] ? module->started_as : file_name;
    size_t length = strlen(base);
    if (length > strlen(deleted) && strcmp(base + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    snprintf(resolution->outermost, sizeof(resolution->outermost), "%.*s+0x%" PRIx64, (int)length,
             base, offset);
    struct symbol_line *const line = &resolution->lines[resolution->count - 1];
    line->name = line->system_name = resolution->outermost;
}

void resolution_by_offset(const struct module_info *module, uint64_t offset,
                          struct resolution *resolution)
{
    resolution->count = 1;
    resolution->is_stub = false;
    resolution->lines[0] = (struct symbol_line){.file = ""};
    write_offset_name(module, offset, resolution);
}

/* With a symbol that has no size, or else as the start of a function in the unwind table. */
static void name_by_surroundings(struct sources *sources, const struct module_info *module,
                                 uint64_t offset, struct resolution *resolution)
{
    if (!sources->functions_read) {
        const int result = function_ranges_read(&sources->own, &sources->functions);
        note_failure(resolution, result);
        sources->functions_read = result == 0;
    }
    sources->unsized.is_stripped = sources->tables[DEBUG_SYMBOLS].symbols.size == 0 &&
                                   sources->tables[OWN_SYMBOLS].symbols.size == 0 &&
                                   sources->tables[MINI_SYMBOLS].symbols.size == 0;
    int result = -ENOENT;
    /* Any table that could not be read might have shown whose code it is. */
    if (sources->own.present && sources->functions_read && sources->mini_tried &&
        resolution->shortfall != SHORTFALL_NO_MEMORY)
        result = unsized_symbols_find(&sources->unsized, sources->tables, TABLE_COUNT,
                                      &sources->functions, offset, resolution->outermost);
    note_failure(resolution, result);
    const struct range *const function = range_table_find(&sources->functions, offset, NULL);
    if (result == 0)
        resolution->lines[resolution->count - 1].system_name = resolution->outermost;
    else
        write_offset_name(module, function ? function->start : offset, resolution);
}

/* Leaves at least one line. Returns whether DWARF knew the address. */
static bool read_debug_info(struct module_names *names, const struct module_info *module,
                            uint64_t offset, int64_t deadline_ns, struct resolution *resolution)
{
    struct sources *const sources = &names->sources;
    if (!sources->searched) {
        const int result = search_debug_files(names, module, deadline_ns);
        note_failure(resolution, result);
        sources->searched = result == 0;
        /* There may be another table of symbols now. */
        range_table_free(&sources->unsized.reaches);
        sources->unsized.read = false;
    }
    shortfall_add(&resolution->shortfall, sources->debug_shortfall);
    struct source_frame frames[INLINED_FRAMES_MAX];
    size_t count = 0;
    if (sources->debug_info && deadline_has_passed(deadline_ns))
        note_failure(resolution, -ETIME);
    else if (sources->debug_info)
        count = debug_info_find(sources->debug_info, offset, deadline_ns, frames,
                                &resolution->shortfall);
    resolution->lines[0] = (struct symbol_line){.file = ""};
    resolution->count = (uint32_t)MAXIMUM(count, 1);
    for (size_t i = 0; i < count; i++)
        resolution->lines[i] = (struct symbol_line){frames[i].readable, frames[i].name,
                                                    frames[i].file ? frames[i].file : "",
                                                    frames[i].line, frames[i].start_line};
    return count > 0;
}

/* Lines and inlined frames would be those of just one of the twins, so there are none. */
static bool name_by_twins(struct module_names *names, const struct module_info *module,
                          struct symbol_table *table, uint64_t offset, int64_t deadline_ns,
                          struct resolution *resolution)
{
    struct sources *const sources = &names->sources;
    const char *const described = resolution->lines[resolution->count - 1].system_name;
    struct twins_sources asked = {table, &sources->own, described ? sources->debug_info : NULL,
                                  described, deadline_ns};
    const char *shared;
    const uint64_t drops = described ? debug_info_drops(sources->debug_info) : 0;
    int found = twins_find(&sources->twins, &asked, offset, &shared);
    note_failure(resolution, found);
    if (found == 0 && described && debug_info_drops(sources->debug_info) != drops)
        read_debug_info(names, module, offset, deadline_ns, resolution);
    if (found == 0)
        return false;
    if (found < 0) {
        asked.debug_info = NULL;
        found = twins_find(&sources->twins, &asked, offset, &shared);
    }
    resolution->count = 1;
    resolution->lines[0] = found > 0
                               ? (struct symbol_line){shared, shared, .file = ""}
                               : (struct symbol_line){NULL, resolution->outermost, .file = ""};
    return true;
}

static void resolve_from_files(struct module_names *names, const struct module_info *module,
                               uint64_t offset, int64_t deadline_ns, struct resolution *resolution)
{
    struct sources *const sources = &names->sources;
    resolution->is_stub = false;
    resolution->shortfall = SHORTFALL_NONE;
    const int count = runtime_names_find(&sources->runtime, &sources->own, module->bias, offset,
                                         resolution->lines);
    if (count > 0) {
        resolution->count = (uint32_t)count;
        return;
    }
    note_failure(resolution, count);
    const bool described = read_debug_info(names, module, offset, deadline_ns, resolution);
    if (!described)
        shortfall_add(&resolution->shortfall, sources->own_shortfall);

    /* A symbol's name beats DWARF's, which in libc is an internal alias. */
    const char *const hint = resolution->lines[resolution->count - 1].system_name;
    struct symbol_table *const table = name_by_symbol(names, offset, hint, resolution);
    if (table && name_by_twins(names, module, table, offset, deadline_ns, resolution))
        return;
    struct symbol_line *const outermost = &resolution->lines[resolution->count - 1];
    if (!table) {
        if (hint)
            return;
        resolution->is_stub = !described && name_by_stub(names, offset, resolution);
        if (!resolution->is_stub) {
            name_by_surroundings(sources, module, offset, resolution);
            return;
        }
    }
    /* A function that is inlined into itself goes by the same name. */
    for (struct symbol_line *line = resolution->lines; line <= outermost; line++)
        if (line->system_name == outermost->system_name)
            line->system_name = resolution->outermost;
}

/* A debug file may have come since the names were saved. */
static void resolve(struct module_names *names, const struct module_info *module, uint64_t offset,
                    int64_t deadline_ns, struct resolution *resolution)
{
    struct symbol_line lines[COUNT_OF(resolution->lines)];
    struct symbol saved = saved_names_find(&names->sources.saved, offset, lines, COUNT_OF(lines));
    if (saved.count == 0 || symbol_may_improve(&saved)) {
        resolve_from_files(names, module, offset, deadline_ns, resolution);
        if (saved.count == 0)
            return;
        struct symbol found = {resolution->lines, resolution->count, resolution->shortfall};
        if (symbol_is_improved_by(&saved, &found)) {
            resolution->shortfall = found.shortfall;
            return;
        }
    }
    memcpy(resolution->lines, lines, saved.count * sizeof *lines);
    resolution->is_stub = false;
    resolution->count = saved.count;
    resolution->shortfall = saved.shortfall;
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
        if (!sources->open)
            open_files(names, module);
        resolve(names, module, offset, deadline_ns, resolution);
        if (!any_file_changed(sources))
            return;
        forget(names);
    }
    resolution_by_offset(module, offset, resolution);
    resolution->shortfall = SHORTFALL_NO_FILE;
}

struct module_names *module_names_new(const struct names_context *context,
                                      struct module_history *history)
{
    struct budget budget = {.parent = context->budget, .optional = true};
    struct module_names *const names = budget_allocate(&budget, sizeof(*names));
    if (!names)
        return NULL;
    *names = (struct module_names){.context = context, .history = history, .budget = budget};
    forget(names);
    return names;
}

void module_names_close_files(struct module_names *names)
{
    struct sources *const sources = &names->sources;
    image_close(&sources->own);
    image_close(&sources->separate.image);
    image_close(&sources->supplement.image);
    if (sources->debug_info)
        debug_info_close_files(sources->debug_info);
    array_free(&sources->saved);
    sources->open = false;
}

void module_names_unload(struct module_names *names, size_t bytes_max)
{
    struct sources *const sources = &names->sources;
    module_names_close_files(names);
    if (sources->debug_info)
        debug_info_unload(sources->debug_info);
    if (sources->debug_info && names->budget.used > bytes_max)
        debug_info_shrink(sources->debug_info);
}

size_t module_names_bytes(const struct module_names *names)
{
    return names->budget.used;
}

void module_names_free(struct module_names *names)
{
    if (!names)
        return;
    forget(names);
    budget_free(names->context->budget, names, sizeof(*names));
}
