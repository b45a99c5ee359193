#include "daemon/disk/spans.h"

enum { SHARE_DIVISOR = 4 };

#define WITH_SPANS "FROM chunks JOIN services ON services.id = service WHERE sealed = ?1"

int64_t spans_choose_excess(struct disk *disk)
{
    if (RUN(disk, "SELECT total(bytes) " WITH_SPANS, SEALED_WITH_SPANS) <=
        disk->config.bytes_max / SHARE_DIVISOR)
        return 0;
    return RUN(disk,
               "SELECT chunks.id " WITH_SPANS " AND user = (SELECT user " WITH_SPANS
               " GROUP BY user ORDER BY total(bytes) DESC LIMIT 1) ORDER BY age, chunks.id LIMIT 1",
               SEALED_WITH_SPANS);
}

/* The entries of other series are not summed, since some are levels. */
void spans_strip(const struct chunk *from, struct chunk *to)
{
    CLEANUP(chunk_free) struct chunk sums = {0};
    CLEANUP(chunk_copier_free) struct chunk_copier copier = {to, from, .drops_spans = true};
    FOR_EACH_CHUNK_ENTRY (entry, from) {
        const uint64_t series = chunk_site_of(from, entry)->series;
        struct chunk_entry copy = *entry;
        copy.site = chunk_copy(&copier, CHUNK_SITES, entry->site);
        if (series == SERIES_CPU || series == SERIES_WALL)
            chunk_sum(&sums, &copy);
        else
            chunk_append(to, CHUNK_ENTRIES, &copy);
    }
    FOR_EACH_CHUNK_ENTRY (sum, &sums)
        chunk_append(to, CHUNK_ENTRIES, sum);
    const struct chunk_state state = chunk_copy_state(&copier);
    chunk_append(to, CHUNK_STATES, &state);
    to->error = to->error ? to->error : sums.error;
}
