#include "collector/symbol/split_dwarf.h"

#include <dwarf.h>
#include <stdio.h>

/* The DW_SECT_ constants of a package's index, which dwarf.h lacks in Ubuntu 22.04's elfutils. */
enum { COLUMN_INFO = 1, COLUMN_ABBREV = 3, COLUMN_STR_OFFSETS = 6, COLUMN_RNGLISTS = 8 };

enum { INDEX_HEADER_BYTES = 16, INDEX_COLUMNS_MAX = 16 };

/* A package's .debug_cu_index: a hash table of units' ids, then each slot's row, then a row of
 * section kinds, then a row of offsets for each unit. */
struct package_index {
    struct dwarf_file *file;
    uint64_t version;
    uint64_t column_count;
    uint64_t slot_count;
};

static void close_file(struct split_dwarf *split)
{
    dwarf_file_free(&split->file);
    image_free(&split->source.image);
    split->is_package = split->has_unit = false;
}

void split_dwarf_close(struct split_dwarf *split)
{
    close_file(split);
    split->has_no_package = false;
}

/* Opens the file at `source.path`. */
static bool open_file(struct split_dwarf *split, struct debug_job *job)
{
    close_file(split);
    const int result = debug_file_open(&split->source);
    if (result == -ENOMEM || result == -EMFILE)
        job->error = result;
    if (result < 0)
        return false;
    dwarf_file_init(&split->file, &split->source.image, ".dwo", job, split->source.budget);
    return true;
}

/* 0 on failure. */
static uint64_t index_number(const struct package_index *index, uint64_t offset, size_t size)
{
    struct scanner scanner;
    return dwarf_file_peek(index->file, DEBUG_CU_INDEX, offset, size, &scanner)
               ? scanner_unsigned(&scanner, size)
               : 0;
}

/* Rows count from 1; 0 if the unit is absent. */
static uint64_t find_row(const struct package_index *index, uint64_t id)
{
    const uint64_t mask = index->slot_count - 1, rows = INDEX_HEADER_BYTES + index->slot_count * 8;
    uint64_t slot = id & mask;
    for (uint64_t tried = 0; tried < index->slot_count && debug_job_continues(index->file->job);
         tried++) {
        const uint64_t row = index_number(index, rows + slot * 4, 4);
        if (row == 0 || index_number(index, INDEX_HEADER_BYTES + slot * 8, 8) == id)
            return row;
        slot = (slot + ((id >> 32 & mask) | 1)) & mask;
    }
    return 0;
}

/* Sets where the unit's part of each section starts. */
static bool find_in_package(struct dwarf_file *file, uint64_t id)
{
    struct package_index index = {.file = file};
    index.version = index_number(&index, 0, 2);
    index.column_count = index_number(&index, 4, 4);
    index.slot_count = index_number(&index, 12, 4);
    const uint64_t row = index.column_count <= INDEX_COLUMNS_MAX ? find_row(&index, id) : 0;
    const uint64_t kinds = INDEX_HEADER_BYTES + index.slot_count * (8 + 4);
    for (uint64_t column = 0; row != 0 && column < index.column_count; column++) {
        const uint64_t kind = index_number(&index, kinds + column * 4, 4);
        const uint64_t offset =
            index_number(&index, kinds + (row * index.column_count + column) * 4, 4);
        if (kind == COLUMN_INFO)
            file->skeleton.starts[DEBUG_INFO] = offset;
        else if (kind == COLUMN_ABBREV)
            file->skeleton.starts[DEBUG_ABBREV] = offset;
        else if (kind == COLUMN_STR_OFFSETS)
            file->skeleton.starts[DEBUG_STR_OFFSETS] = offset;
        else if (kind == COLUMN_RNGLISTS && index.version >= 5)
            file->skeleton.starts[DEBUG_RNGLISTS] = offset;
    }
    return row != 0;
}

/* In a .dwo file, units of types may come first. */
static bool find_unit(struct split_dwarf *split, struct unit *skeleton)
{
    struct dwarf_file *const file = &split->file;
    dwarf_file_forget_units(file);
    file->skeleton = unit_as_skeleton(skeleton);
    split->has_unit = false;
    split->unit_id = skeleton->id;
    if (split->is_package && !find_in_package(file, skeleton->id))
        return false;
    for (uint64_t offset = file->skeleton.starts[DEBUG_INFO];
         offset < file->sections[DEBUG_INFO].size && debug_job_continues(file->job);) {
        const struct unit *const unit = unit_open(file, offset, false);
        if (!unit)
            break;
        split->unit_offset = offset;
        split->has_unit = unit->id == skeleton->id && unit->root.tag == DW_TAG_compile_unit;
        if (split->has_unit || split->is_package)
            break;
        offset = unit->end;
    }
    return split->has_unit;
}

static bool try_package(struct split_dwarf *split, struct unit *skeleton)
{
    struct debug_job *const job = skeleton->file->job;
    if (!split->is_package && !split->has_no_package) {
        snprintf(split->source.path, DEBUG_PATH_MAX, "%s.dwp", split->module_path);
        split->is_package = open_file(split, job);
        split->has_no_package = !split->is_package && !job->error;
    }
    return split->is_package && find_unit(split, skeleton);
}

/* Where the compiler left it, or else beside the module. */
static bool try_own_file(struct split_dwarf *split, struct unit *skeleton, struct pool *pool)
{
    struct debug_job *const job = skeleton->file->job;
    const char *const name = entry_string(skeleton, &skeleton->root, ATTRIBUTE_DWO_NAME, pool);
    const char *const directory = entry_string(skeleton, &skeleton->root, ATTRIBUTE_COMP_DIR, pool);
    if (!name || job->error)
        return false;
    char path[DEBUG_PATH_MAX];
    const bool relative = name[0] != '/' && directory;
    if (snprintf(path, sizeof path, "%s%s%s", relative ? directory : "", relative ? "/" : "",
                 name) < DEBUG_PATH_MAX &&
        debug_file_place_beside(&split->source, split->module_path, path) &&
        open_file(split, job) && find_unit(split, skeleton))
        return true;
    const char *const slash = strrchr(name, '/');
    return !job->error &&
           debug_file_place_beside(&split->source, split->module_path, slash ? slash + 1 : name) &&
           open_file(split, job) && find_unit(split, skeleton);
}

struct unit *split_dwarf_open(struct split_dwarf *split, struct unit *skeleton, struct pool *pool)
{
    struct debug_job *const job = skeleton->file->job;
    const enum shortfall fault = job->fault;
    const bool found = (split->has_unit && split->unit_id == skeleton->id) ||
                       (!split->is_forbidden &&
                        (try_package(split, skeleton) || try_own_file(split, skeleton, pool)));
    job->fault = fault; /* what was wrong with another file is not this unit's fault */
    if (!found)
        shortfall_add(&job->fault, SHORTFALL_SPLIT_DWARF);
    return found && !job->error ? unit_open(&split->file, split->unit_offset, true) : NULL;
}
