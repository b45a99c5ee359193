#include "collector/symbol/debug_info.h"

#include "collector/symbol/function_name.h"
#include "collector/symbol/line_table.h"
#include "collector/symbol/scope_table.h"

#include <dwarf.h>
#include <errno.h>
#include <limits.h>

enum {
    WORKING_BYTES_MAX = 128 << 20, /* past this, what earlier units needed is dropped */
    INDEXED_UNITS_MAX = 1024,      /* each takes a few mappings */
    OVERLAPPING_UNITS_MAX = 4,
};

struct unit_index {
    struct unit_index *next;
    uint64_t offset;
    struct line_table lines;
    struct scope_table scopes;
};

struct debug_info {
    struct debug_job job;
    struct debug_sections main;
    struct debug_sections supplement;
    uint64_t code_start;

    /* Which unit has an address: first by .debug_aranges, then by asking the units it omits. */
    struct range_table listed, unlisted; /* values are places in `unit_offsets` */
    struct buffer unit_offsets;
    struct word_map listed_offsets;
    bool listed_read, unlisted_read;
    uint64_t next_offset; /* where the reading under way has got to */

    struct pool pool;
    struct word_map indexes; /* by offset */
    struct unit_index *newest;
    const struct unit_index *last_used;
    size_t index_bytes;
};

struct look_up {
    struct debug_info *info;
    uint64_t address;
    struct source_frame *frames;
    size_t count;
};

bool debug_info_present(const struct image *image)
{
    return section_debug(image, "info").size > 0;
}

struct debug_info *debug_info_new(const struct image *image, const struct image *supplement)
{
    struct debug_info *const info = pages_allocate(sizeof(*info));
    if (!info)
        return NULL;
    debug_sections_init(&info->main, image, &info->supplement, &info->job);
    debug_sections_init(&info->supplement, supplement, NULL, &info->job);
    info->code_start = UINT64_MAX;
    for (size_t i = 0; i < image->section_count; i++)
        if (image->sections[i].sh_flags & SHF_EXECINSTR)
            info->code_start = MINIMUM(info->code_start, image->sections[i].sh_addr);
    return info;
}

static uint32_t add_unit(struct debug_info *info, uint64_t offset)
{
    const uint32_t number = (uint32_t)BUFFER_COUNT(&info->unit_offsets, uint64_t);
    debug_job_check(&info->job, buffer_append(&info->unit_offsets, &offset, sizeof(offset)));
    return number;
}

static void read_listed_unit(struct debug_info *info, struct record *record)
{
    struct cursor *const cursor = &record->body;
    cursor_skip(cursor, 2); /* version */
    const uint64_t offset = cursor_unsigned(cursor, record->offset_size);
    if (cursor_unsigned(cursor, 1) != sizeof(uint64_t))
        return;
    cursor_skip(cursor, record->offset_size == 8 ? 9 : 5); /* selector size, and padding to 16 */
    const uint32_t number = add_unit(info, offset);
    debug_job_check(&info->job, word_map_set(&info->listed_offsets, offset, 1));
    while (cursor->left > 0 && !info->job.error) {
        const uint64_t start = cursor_unsigned(cursor, 8), size = cursor_unsigned(cursor, 8);
        if (is_live_code(start, info->code_start))
            debug_job_check(&info->job, range_table_add(&info->listed, start, size, number));
    }
}

static void read_unlisted_unit(struct debug_info *info, uint64_t offset)
{
    if (word_map_get(&info->listed_offsets, offset))
        return;
    struct unit *const unit = unit_open(&info->main, offset, false);
    const uint32_t number = add_unit(info, offset);
    if (unit && !info->job.error)
        entry_add_ranges(unit, &unit->root, info->code_start, &info->unlisted, number);
}

/* If cut short, it goes on from the same record next time. */
static bool read_unit_ranges(struct debug_info *info, enum debug_section which)
{
    struct record record;
    while (debug_job_continues(&info->job) &&
           debug_record(&info->main, which, info->next_offset,
                        which == DEBUG_ARANGES ? UINT64_MAX : 0, &record)) {
        if (which == DEBUG_ARANGES)
            read_listed_unit(info, &record);
        else
            read_unlisted_unit(info, info->next_offset);
        if (!info->job.error)
            info->next_offset = record.end;
        if (debug_sections_bytes(&info->main) > WORKING_BYTES_MAX)
            debug_info_unload(info);
    }
    if (info->job.error)
        return false;
    range_table_sort(which == DEBUG_ARANGES ? &info->listed : &info->unlisted);
    info->next_offset = 0;
    return true;
}

static void drop_indexes(struct debug_info *info)
{
    for (struct unit_index *index = info->newest; index; index = index->next) {
        line_table_free(&index->lines);
        scope_table_free(&index->scopes);
    }
    pool_free(&info->pool);
    word_map_free(&info->indexes);
    info->last_used = info->newest = NULL;
    info->index_bytes = 0;
}

static void make_room(struct debug_info *info)
{
    if (debug_info_bytes(info) > WORKING_BYTES_MAX)
        debug_info_unload(info);
    if (info->index_bytes + pool_bytes(&info->pool) > WORKING_BYTES_MAX / 2 ||
        info->indexes.count >= INDEXED_UNITS_MAX)
        drop_indexes(info);
}

/* An index is listed before it is filled, so that it is freed even if libdw gives up midway. */
static struct unit_index *index_of(struct debug_info *info, uint64_t offset)
{
    if (!info->last_used || info->last_used->offset != offset)
        make_room(info);
    struct unit_index *index = word_map_get_pointer(&info->indexes, offset);
    if (index)
        return index;
    index = pool_allocate(&info->pool, sizeof(*index));
    if (!index) {
        info->job.error = -ENOMEM;
        return NULL;
    }
    *index = (struct unit_index){.next = info->newest, .offset = offset};
    info->newest = index;
    struct unit *const unit = unit_open(&info->main, offset, true);
    if (unit) {
        line_table_read(&index->lines, unit, info->code_start, &info->pool);
        scope_table_read(&index->scopes, unit, info->code_start);
    }
    if (info->job.error ||
        !debug_job_check(&info->job, word_map_set(&info->indexes, offset, (uintptr_t)index))) {
        line_table_free(&index->lines);
        scope_table_free(&index->scopes);
        return NULL;
    }
    info->index_bytes += line_table_bytes(&index->lines) + scope_table_bytes(&index->scopes);
    return index;
}

static const char *file_path(struct debug_info *info, const struct unit_index *index,
                             uint32_t number)
{
    char path[PATH_MAX];
    if (!line_table_file(&index->lines, number, path, sizeof(path)))
        return NULL;
    const char *const kept = pool_string(&info->pool, path);
    debug_job_check(&info->job, kept ? 0 : -ENOMEM);
    return kept;
}

/* Each frame's place in the source is where it calls the frame inside it. */
static void gather_frames(struct look_up *look_up, const struct unit_index *index)
{
    struct debug_info *const info = look_up->info;
    struct scope *scopes[INLINED_FRAMES_MAX];
    size_t depth = scope_table_find(&index->scopes, look_up->address, scopes, COUNT_OF(scopes));
    uint32_t file = NO_FILE, line = 0;
    if (line_table_find(&index->lines, look_up->address, &file, &line) && depth == 0)
        look_up->frames[look_up->count++] =
            (struct source_frame){.file = file_path(info, index, file), .line = line};
    while (depth-- > 0) {
        struct scope *const scope = scopes[depth];
        if (!scope->function) {
            unit_open(&info->main, index->offset, true); /* which saves a search for it */
            scope->function =
                function_describe(&info->main, index->offset + scope->entry, &info->pool);
        }
        if (!scope->function)
            return;
        const char *const name = scope->function->name;
        look_up->frames[look_up->count++] = (struct source_frame){
            .name = name || depth == 0 ? name : "[inlined]",
            .file = file_path(info, index, file),
            .line = line,
            .start_line = scope->function->start_line,
        };
        file = scope->call_file;
        line = scope->call_line;
    }
}

static void search_units(struct look_up *look_up, const struct range_table *units)
{
    struct debug_info *const info = look_up->info;
    const struct range *range = NULL;
    for (int tried = 0; tried < OVERLAPPING_UNITS_MAX && look_up->count == 0; tried++) {
        range = range_table_find(units, look_up->address, range);
        if (!range)
            return;
        info->last_used = index_of(info, ((const uint64_t *)info->unit_offsets.data)[range->value]);
        if (!info->last_used)
            return;
        gather_frames(look_up, info->last_used);
    }
}

static void run_look_up(void *context)
{
    struct look_up *const look_up = context;
    struct debug_info *const info = look_up->info;
    info->listed_read = info->listed_read || read_unit_ranges(info, DEBUG_ARANGES);
    if (info->listed_read)
        search_units(look_up, &info->listed);
    if (look_up->count > 0 || info->job.error)
        return;
    info->unlisted_read = info->unlisted_read || read_unit_ranges(info, DEBUG_INFO);
    if (info->unlisted_read) {
        word_map_free(&info->listed_offsets);
        search_units(look_up, &info->unlisted);
    }
}

int debug_info_find(struct debug_info *info, uint64_t address, int64_t deadline_ns,
                    struct source_frame frames[INLINED_FRAMES_MAX])
{
    struct look_up look_up = {info, address, frames, 0};
    info->job = (struct debug_job){.deadline_ns = deadline_ns};
    debug_job_run(&info->job, run_look_up, &look_up);
    if (info->job.error == -ENOMEM)
        debug_info_shrink(info);
    return info->job.error ? info->job.error : (int)look_up.count;
}

void debug_info_unload(struct debug_info *info)
{
    debug_sections_unload(&info->main);
    debug_sections_unload(&info->supplement);
}

void debug_info_shrink(struct debug_info *info)
{
    debug_info_unload(info);
    drop_indexes(info);
}

size_t debug_info_bytes(const struct debug_info *info)
{
    return whole_pages(sizeof(*info)) + debug_sections_bytes(&info->main) +
           debug_sections_bytes(&info->supplement) + range_table_bytes(&info->listed) +
           range_table_bytes(&info->unlisted) + whole_pages(info->unit_offsets.size) +
           word_map_bytes(&info->listed_offsets) + pool_bytes(&info->pool) +
           word_map_bytes(&info->indexes) + info->index_bytes;
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    drop_indexes(info);
    debug_sections_free(&info->main);
    debug_sections_free(&info->supplement);
    range_table_free(&info->listed);
    range_table_free(&info->unlisted);
    buffer_free(&info->unit_offsets);
    word_map_free(&info->listed_offsets);
    pages_free(info, sizeof(*info));
}
