#include "collector/symbol/unit_finder.h"

enum { LIST_HEADER_BYTES_MAX = 20, SCANNED_BYTES_MAX = 32 << 20 };

struct unit_finder unit_finder_empty(struct dwarf_file *file, uint64_t code_start)
{
    struct unit_finder finder = {.file = file,
                                 .code_start = code_start,
                                 .offsets.budget = file->budget,
                                 .listed_offsets.budget = file->budget};
    for (size_t i = 0; i < UNIT_SOURCE_COUNT; i++)
        finder.ranges[i].ranges.budget = file->budget;
    return finder;
}

static uint32_t add_unit(struct unit_finder *finder, uint64_t offset)
{
    const uint32_t number = (uint32_t)BUFFER_COUNT(&finder->offsets, uint64_t);
    debug_job_check(finder->file->job, array_append(&finder->offsets, &offset, sizeof(offset)));
    return number;
}

static void read_listed_unit(struct unit_finder *finder, const struct contribution *contribution)
{
    struct debug_job *const job = finder->file->job;
    struct scanner scanner;
    if (!dwarf_file_peek(finder->file, DEBUG_ARANGES, contribution->body.offset,
                         LIST_HEADER_BYTES_MAX, &scanner))
        return;
    const size_t width = finder->file->address_size, range_bytes = 2 * width;
    const size_t header_bytes = contribution->offset_size == 8 ? 24 : 12;
    const uint64_t version = scanner_unsigned(&scanner, 2);
    const uint64_t unit_offset = scanner_unsigned(&scanner, contribution->offset_size);
    if (version != 2 || range_bytes == 0 || scanner_unsigned(&scanner, 1) != width)
        return;
    const uint32_t number = add_unit(finder, unit_offset);
    bool any = false;
    /* The header is padded to a multiple of a range's size. */
    for (uint64_t at = finder->next_offset + ROUND_UP(header_bytes, range_bytes);
         at + range_bytes <= contribution->end && debug_job_continues(job) &&
         dwarf_file_peek(finder->file, DEBUG_ARANGES, at, range_bytes, &scanner);
         at += range_bytes) {
        const uint64_t start = scanner_unsigned(&scanner, width),
                       size = scanner_unsigned(&scanner, width);
        if (is_live_code(start, finder->code_start))
            any |= debug_job_check(
                job, range_table_add(&finder->ranges[UNITS_LISTED], start, size, number));
    }
    if (any && !job->fault)
        debug_job_check(job, word_map_set(&finder->listed_offsets, unit_offset, 1));
}

static void read_unlisted_unit(struct unit_finder *finder)
{
    if (word_map_get(&finder->listed_offsets, finder->next_offset))
        return;
    struct unit *const unit = unit_open(finder->file, finder->next_offset, false);
    const uint32_t number = add_unit(finder, finder->next_offset);
    if (unit && !finder->file->job->error)
        entry_add_ranges(unit, &unit->root, finder->code_start, &finder->ranges[UNITS_UNLISTED],
                         number);
}

/* A fault in .debug_aranges loses nothing, since the units that it fails to list are asked. */
static void read_source(struct unit_finder *finder)
{
    struct dwarf_file *const file = finder->file;
    const bool listed = finder->unread == UNITS_LISTED;
    const enum debug_section which = listed ? DEBUG_ARANGES : DEBUG_INFO;
    const size_t used_before = file->budget->used;
    while (finder->next_offset < file->sections[which].size && debug_job_continues(file->job)) {
        struct contribution contribution = {.end = UINT64_MAX};
        file->job->fault = SHORTFALL_NONE;
        const bool found = dwarf_file_record(file, which, finder->next_offset, &contribution);
        if (found && listed)
            read_listed_unit(finder, &contribution);
        else if (found)
            read_unlisted_unit(finder);
        if (file->job->error)
            return;
        finder->next_offset = contribution.end;
        shortfall_add(&finder->fault, listed ? SHORTFALL_NONE : file->job->fault);
        if (file->sections[which].stored.encoding != ENCODING_PLAIN &&
            file->budget->used > used_before + SCANNED_BYTES_MAX)
            section_unload(&file->sections[which]);
    }
    if (file->job->error)
        return;
    range_table_sort(&finder->ranges[finder->unread++]);
    finder->next_offset = 0;
    if (!listed)
        word_map_free(&finder->listed_offsets);
}

size_t unit_finder_find(struct unit_finder *finder, enum unit_source source, uint64_t address,
                        uint64_t *offsets, size_t capacity)
{
    if (finder->unread == source)
        read_source(finder);
    size_t count = 0;
    for (const struct range *range = NULL;
         finder->unread > source && count < capacity &&
         (range = range_table_find(&finder->ranges[source], address, range));)
        offsets[count++] = ((const uint64_t *)finder->offsets.data)[range->value];
    return count;
}

void unit_finder_free(struct unit_finder *finder)
{
    for (size_t i = 0; i < UNIT_SOURCE_COUNT; i++)
        range_table_free(&finder->ranges[i]);
    array_free(&finder->offsets);
    word_map_free(&finder->listed_offsets);
}
