#include "collector/symbol/debug_info.h"

#include "collector/symbol/function_name.h"
#include "collector/symbol/line_table.h"
#include "collector/symbol/scope_table.h"
#include "collector/symbol/shared_starts.h"
#include "collector/symbol/split_dwarf.h"
#include "collector/symbol/unit_finder.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>

enum {
    WORKING_BYTES_MAX = 128 << 20, /* past this, what earlier units needed is dropped */
    INDEXED_UNITS_MAX = 1024,      /* each takes a few mappings */
    OVERLAPPING_UNITS_MAX = 4,
};

#define NO_UNIT UINT64_MAX

struct unit_index {
    struct unit_index *next;
    uint64_t offset;
    struct line_table lines;
    struct scope_table scopes;
    bool is_split; /* the scopes are those of its split unit */
    enum shortfall fault;
};

struct debug_info {
    struct debug_job job;
    struct budget budget;
    struct dwarf_file main;
    struct dwarf_file supplement;
    struct split_dwarf split;
    struct unit_finder finder;
    struct shared_starts shared_starts;

    struct pool pool;
    struct word_map indexes; /* by offset */
    struct unit_index *newest;
    uint64_t drops;
    uint64_t current_unit; /* the one being read, or last read */

    /* A unit that did not fit even alone, and the room that there was. */
    uint64_t oversized_unit;
    size_t oversized_room;
};

struct look_up {
    uint64_t address;
    struct source_frame *frames;
    size_t count;
    const struct unit_index *index; /* that gave the frames */
    enum shortfall fault;
};

bool debug_info_present(const struct image *image)
{
    return section_debug(image, "info", NULL).size > 0;
}

struct debug_info *debug_info_new(const struct image *image, const struct debug_file *supplement,
                                  const char *module_path)
{
    struct budget own = {.parent = supplement->budget, .optional = true};
    struct debug_info *const info = budget_allocate(&own, sizeof(*info));
    if (!info)
        return NULL;
    info->budget = own;
    dwarf_file_init(&info->main, image, "", &info->job, &info->budget);
    dwarf_file_init(&info->supplement, &supplement->image, "", &info->job, &info->budget);
    info->main.supplement = supplement->image.present ? &info->supplement : NULL;
    info->split.source = (struct debug_file){
        .proc = supplement->proc, .budget = &info->budget, .serial = supplement->serial};
    info->split.is_forbidden = !module_path;
    snprintf(info->split.module_path, MODULE_PATH_MAX, "%s", module_path ? module_path : "");
    uint64_t code_start = UINT64_MAX;
    for (size_t i = 0; i < image->section_count; i++)
        if (image->sections[i].sh_flags & SHF_EXECINSTR)
            code_start = MINIMUM(code_start, image->sections[i].sh_addr);
    info->finder = unit_finder_empty(&info->main, code_start);
    info->shared_starts.addresses.budget = &info->budget;
    info->pool = pool_empty(&info->budget);
    info->indexes.budget = &info->budget;
    info->current_unit = info->oversized_unit = NO_UNIT;
    return info;
}

static void drop_indexes(struct debug_info *info)
{
    for (struct unit_index *index = info->newest; index; index = index->next) {
        line_table_free(&index->lines);
        scope_table_free(&index->scopes);
    }
    pool_free(&info->pool);
    word_map_free(&info->indexes);
    info->newest = NULL;
    info->drops++;
}

static void make_room(struct debug_info *info)
{
    if (info->budget.used > WORKING_BYTES_MAX) {
        dwarf_file_unload(&info->main);
        dwarf_file_unload(&info->supplement);
        dwarf_file_unload(&info->split.file);
        if (info->budget.used > WORKING_BYTES_MAX / 2)
            drop_indexes(info);
    }
    if (info->indexes.count >= INDEXED_UNITS_MAX)
        drop_indexes(info);
}

static void read_index(struct debug_info *info, struct unit_index *index)
{
    info->job.fault = SHORTFALL_NONE;
    struct unit *const unit = unit_open(&info->main, index->offset, true);
    if (unit) {
        line_table_read(&index->lines, unit, info->finder.code_start, &info->pool);
        struct unit *const split = entry_has(&unit->root, ATTRIBUTE_DWO_NAME)
                                       ? split_dwarf_open(&info->split, unit, &info->pool)
                                       : NULL;
        index->is_split = split != NULL;
        scope_table_read(&index->scopes, split ? split : unit, info->finder.code_start);
    }
    index->fault = info->job.fault;
}

static struct unit_index *index_of(struct debug_info *info, uint64_t offset)
{
    if (info->current_unit != offset)
        make_room(info);
    info->current_unit = offset;
    if (offset == info->oversized_unit && budget_room(&info->budget) / 2 <= info->oversized_room) {
        info->job.error = -ENOMEM;
        return NULL;
    }
    struct unit_index *index = word_map_get_pointer(&info->indexes, offset);
    if (index)
        return index;
    index = pool_allocate(&info->pool, sizeof(*index));
    if (!debug_job_check(&info->job, index ? 0 : -ENOMEM))
        return NULL;
    *index = (struct unit_index){.next = info->newest, .offset = offset};
    read_index(info, index);
    if (info->job.error ||
        !debug_job_check(&info->job, word_map_set(&info->indexes, offset, (uintptr_t)index))) {
        line_table_free(&index->lines);
        scope_table_free(&index->scopes);
        return NULL;
    }
    return info->newest = index;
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

static struct unit *unit_with_scopes(struct debug_info *info, const struct unit_index *index)
{
    struct unit *const unit = unit_open(&info->main, index->offset, true);
    return unit && index->is_split ? split_dwarf_open(&info->split, unit, &info->pool) : unit;
}

static const struct function *describe(struct debug_info *info, const struct unit_index *index,
                                       const struct scope *scope)
{
    info->job.fault = SHORTFALL_NONE;
    struct unit *const unit = unit_with_scopes(info, index);
    return unit ? function_describe((struct entry_place){unit->file, unit->offset + scope->entry},
                                    &info->pool)
                : NULL;
}

/* GCC splits a function in two, and may then inline one part back into the other. It records that
 * call at the function's own name, where no call can be written. In a function that a macro
 * defines, everything is recorded there, so it takes another sign of recursion to tell. */
static bool is_own_part(const struct scope *callee, uint32_t callee_line,
                        const struct function *caller, bool has_recursion)
{
    const struct function *const part = callee->function;
    return part->name && part->name == caller->name && part->start_line == caller->start_line &&
           callee->call_line == caller->start_line && callee->call_column == caller->start_column &&
           (callee_line != caller->start_line || !has_recursion);
}

/* Each frame's place in the source is where it calls the frame inside it. */
static void gather_frames(struct debug_info *info, const struct unit_index *index,
                          struct look_up *look_up)
{
    struct scope *scopes[INLINED_FRAMES_MAX];
    size_t depth = scope_table_find(&index->scopes, look_up->address, scopes, COUNT_OF(scopes));
    uint32_t file = NO_FILE, line = 0;
    shortfall_add(&look_up->fault, index->fault);
    if (line_table_find(&index->lines, look_up->address, &file, &line) && depth == 0)
        look_up->frames[look_up->count++] =
            (struct source_frame){.file = file_path(info, index, file), .line = line};
    for (const struct scope *callee = NULL; depth-- > 0; callee = scopes[depth]) {
        struct scope *const scope = scopes[depth];
        if (!scope->function)
            scope->function = describe(info, index, scope);
        if (!scope->function) {
            shortfall_add(&look_up->fault, info->job.fault);
            look_up->count = 0;
            return;
        }
        const char *const name = scope->function->name;
        shortfall_add(&look_up->fault, scope->function->fault);
        if (!callee || !is_own_part(callee, look_up->frames[look_up->count - 1].line,
                                    scope->function, scopes[0]->has_recursion))
            look_up->frames[look_up->count++] = (struct source_frame){
                .name = name || depth == 0 ? name : "[inlined]",
                .readable = scope->function->readable,
                .file = file_path(info, index, file),
                .line = line,
                .start_line = scope->function->start_line,
            };
        file = scope->call_file;
        line = scope->call_line;
    }
}

static void search(struct debug_info *info, struct look_up *look_up)
{
    info->job.error = 0;
    look_up->count = 0;
    look_up->fault = SHORTFALL_NONE;
    for (enum unit_source source = 0; source < UNIT_SOURCE_COUNT && !info->job.error; source++) {
        uint64_t units[OVERLAPPING_UNITS_MAX];
        const size_t count =
            unit_finder_find(&info->finder, source, look_up->address, units, COUNT_OF(units));
        if (info->job.error)
            info->current_unit = NO_UNIT;
        for (size_t i = 0; i < count && !info->job.error; i++) {
            look_up->index = index_of(info, units[i]);
            if (look_up->index)
                gather_frames(info, look_up->index, look_up);
            if (look_up->count > 0)
                return;
        }
    }
    shortfall_add(&look_up->fault, info->finder.fault);
}

static void shrink(struct debug_info *info)
{
    dwarf_file_close(&info->main);
    dwarf_file_close(&info->supplement);
    split_dwarf_close(&info->split);
    drop_indexes(info);
}

size_t debug_info_find(struct debug_info *info, uint64_t address, int64_t deadline_ns,
                       struct source_frame frames[INLINED_FRAMES_MAX], enum shortfall *shortfall)
{
    struct look_up look_up = {.address = address, .frames = frames};
    info->job.deadline_ns = deadline_ns;
    search(info, &look_up);
    if (info->job.error == -ENOMEM) {
        shrink(info);
        search(info, &look_up);
    }
    if (info->job.error == -ENOMEM) {
        shrink(info);
        if (info->oversized_unit != info->current_unit ||
            budget_room(&info->budget) / 2 > info->oversized_room)
            info->oversized_room = budget_room(&info->budget);
        info->oversized_unit = info->current_unit;
    }
    shortfall_add(shortfall, info->job.error == -ENOMEM   ? SHORTFALL_NO_MEMORY
                             : info->job.error == -ETIME  ? SHORTFALL_NO_TIME
                             : info->job.error == -EMFILE ? SHORTFALL_NO_DESCRIPTOR
                                                          : look_up.fault);
    return info->job.error ? 0 : look_up.count;
}

static bool answer(struct debug_info *info, enum debug_question question, uint64_t address,
                   const char *symbol)
{
    if (question == DEBUG_STARTS_SEVERAL)
        return shared_starts_hold(&info->shared_starts, &info->main, address);
    struct source_frame frames[INLINED_FRAMES_MAX];
    struct look_up look_up = {.address = address, .frames = frames};
    search(info, &look_up);
    if (info->job.error || look_up.count == 0 || !frames[look_up.count - 1].name)
        return false;
    if (question == DEBUG_IS_DESCRIBED)
        return true;
    struct unit *const unit = unit_with_scopes(info, look_up.index);
    if (unit && question == DEBUG_IS_RUST)
        return entry_number(&unit->root, ATTRIBUTE_LANGUAGE, 0) == DW_LANG_Rust;
    return unit && unit_defines_function(unit, symbol, &info->pool);
}

int debug_info_ask(struct debug_info *info, enum debug_question question, uint64_t address,
                   const char *symbol, int64_t deadline_ns)
{
    info->job.deadline_ns = deadline_ns;
    info->job.error = 0;
    const bool yes = answer(info, question, address, symbol);
    return info->job.error ? info->job.error : yes;
}

uint64_t debug_info_drops(const struct debug_info *info)
{
    return info->drops;
}

void debug_info_close_files(struct debug_info *info)
{
    split_dwarf_close(&info->split);
}

void debug_info_unload(struct debug_info *info)
{
    dwarf_file_close(&info->main);
    dwarf_file_close(&info->supplement);
    split_dwarf_close(&info->split);
    info->oversized_unit = NO_UNIT;
}

void debug_info_shrink(struct debug_info *info)
{
    debug_info_unload(info);
    drop_indexes(info);
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    drop_indexes(info);
    dwarf_file_free(&info->main);
    dwarf_file_free(&info->supplement);
    split_dwarf_close(&info->split);
    unit_finder_free(&info->finder);
    array_free(&info->shared_starts.addresses);
    budget_free(info->budget.parent, info, sizeof(*info));
}
