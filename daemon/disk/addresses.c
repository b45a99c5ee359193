/* An address may come from a profile of any time, and so of any build or library that the service
 * has had. All of its locations are therefore offered, by way of the roll-ups. */
#include "daemon/disk/parts.h"

/* False if it is damaged. */
static bool offer_chunk(struct disk *disk, int64_t id, struct address_names *names)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    if (!parts_load(disk, id, &chunk))
        return false;
    for (size_t i = 1; i <= chunk_count(&chunk, CHUNK_LOCATIONS); i++) {
        const struct chunk_location *const location = chunk_row(&chunk, CHUNK_LOCATIONS, i);
        if (location->mapping == 0 || location->line == 0)
            continue;
        const struct chunk_line *line = chunk_row(&chunk, CHUNK_LINES, location->line);
        while (line->inlined_in != 0)
            line = chunk_row(&chunk, CHUNK_LINES, line->inlined_in);
        address_names_offer(names, location->address, chunk_text(&chunk, line->name));
    }
    return true;
}

/* A damaged roll-up's chunks stand in for it. A damaged chunk's addresses are in no profile. */
static void offer_children(struct disk *disk, int64_t service, int64_t parent, int64_t parent_level,
                           struct address_names *names)
{
    STATEMENT rows =
        QUERY(disk,
              "SELECT id, level FROM chunks WHERE service = ? AND"
              " parent BETWEEN ? AND ? AND level BETWEEN 0 AND ?",
              service, parent == NO_ROLL_UP ? AWAITS_ROLL_UP : parent, parent, parent_level - 1);
    while (database_next(disk, rows)) {
        const int64_t id = sqlite3_column_int64(rows, 0), level = sqlite3_column_int64(rows, 1);
        if (!offer_chunk(disk, id, names) && level > 0)
            offer_children(disk, service, id, level, names);
    }
}

/* A roll-up has the stacks of blocks only if they were allocated in its time. Older ones are in the
 * first chunk that is held of their run. */
static void offer_first_chunks(struct disk *disk, int64_t service, struct address_names *names)
{
    STATEMENT rows = QUERY(disk,
                           "SELECT id FROM chunks WHERE parent > 0 AND id IN (SELECT min(chunks.id)"
                           " FROM chunks JOIN runs ON runs.id = run WHERE chunks.service = ? AND"
                           " level = 0 AND kinds & ? GROUP BY run)",
                           service, 1 << PROFILE_HEAP);
    while (database_next(disk, rows))
        offer_chunk(disk, sqlite3_column_int64(rows, 0), names);
}

int disk_name_addresses(struct disk *disk, const struct stored_service *service,
                        struct address_names *names, struct reason *why)
{
    database_begin(disk, false);
    offer_children(disk, service->id, NO_ROLL_UP, LEVEL_LIMIT, names);
    offer_first_chunks(disk, service->id, names);
    return database_end(disk, why);
}
