#include "daemon/disk/points.h"

#include "proto/labels.h"
#include "proto/merge.h"

/* Far more than a real chunk needs, but one with many long entries must not take for ever. */
enum { ADDITIONS_MAX = 1 << 24 };

static bool is_waiting(const char *labels)
{
    struct label label;
    while (label_next(&labels, &label))
        if (label.key_size == strlen("state") && memcmp(label.key, "state", label.key_size) == 0)
            return label.value_size != strlen("running") ||
                   memcmp(label.value, "running", label.value_size) != 0;
    return false;
}

static void add_part(struct timeline_point *point, uint64_t series, const struct chunk_entry *whole,
                     const struct chunk_entry *part)
{
    if (series == SERIES_CPU)
        point->cpu_ns = value_sum(point->cpu_ns, part->values[0]);
    else if (series == SERIES_WALL)
        point->waiting_ns = value_sum(point->waiting_ns, part->values[0]);
    else
        point->memory_bytes = MAXIMUM(point->memory_bytes, whole->values[0]);
}

void points_add(const struct points *points, const struct chunk *chunk, size_t skipped)
{
    size_t additions = 0;
    for (size_t row = skipped + 1; row <= chunk_count(chunk, CHUNK_ENTRIES); row++) {
        const struct chunk_entry *const entry = chunk_row(chunk, CHUNK_ENTRIES, row);
        const struct chunk_site *const site = chunk_site_of(chunk, entry);
        if (site->series != SERIES_CPU && site->series != SERIES_RESIDENT &&
            !(site->series == SERIES_WALL && is_waiting(chunk_text(chunk, site->labels))))
            continue;
        const int64_t late = MAXIMUM(entry->first_second - points->first_second, 0);
        struct chunk_entry part;
        for (int64_t i = late / points->step_seconds; i < (int64_t)points->count; i++) {
            const int64_t from = points->first_second + i * points->step_seconds;
            if (additions++ >= ADDITIONS_MAX ||
                !chunk_entry_cut(entry, from, from + points->step_seconds, &part))
                break;
            add_part(&points->each[i], site->series, entry, &part);
        }
    }
}
