/* Entries overlap freely, so they are not kept in order of address. Each has a level, whose cells
 * are at least as large as it is, and is chained by the cell that it starts in. What covers an
 * address starts in its cell or the one before, at some level. */
#include "collector/runtime/generated/code_map.h"

#include "collector/channel/frame.h"

#include <stdlib.h>
#include <string.h>

enum {
    CHAINS = 1 << 16,
    FIRST_CELL_BITS = 8,
    LEVEL_BITS = 3,
    LEVELS = (FRAME_OFFSET_BITS - FIRST_CELL_BITS) / LEVEL_BITS + 2,
    CELLS_CHECKED_MAX = 4096,
    PAST_NAMES_MAX = 256, /* of one address, that a search goes back through */
};

struct entry {
    struct code_range range;
    int64_t ended_ns;
    uint32_t name;
    uint32_t next; /* entries are numbered from 1, and chained newest first */
};

/* Goes through the entries that cover an address, newest first. It follows all their chains at
 * once, so that it never passes an entry that is older than the one that it finds. */
struct search {
    uint64_t address;
    unsigned count;
    uint32_t next[2 * LEVELS];
};

static uint32_t entry_count(const struct code_map *map)
{
    return (uint32_t)BUFFER_COUNT(&map->entries, struct entry);
}

static struct entry *entry_at(const struct code_map *map, uint32_t number)
{
    return (struct entry *)map->entries.data + number - 1;
}

static const char *name_of(const struct code_map *map, const struct entry *entry)
{
    return (const char *)map->names.data + entry->name;
}

static unsigned cell_bits(unsigned level)
{
    return FIRST_CELL_BITS + level * LEVEL_BITS;
}

static uint32_t *chain_of(const struct code_map *map, unsigned level, uint64_t cell)
{
    return map->chains + hash_word(cell << 8 | level) % CHAINS;
}

static void link_entry(struct code_map *map, uint32_t number)
{
    struct entry *const entry = entry_at(map, number);
    unsigned level = 0;
    while (entry->range.size > UINT64_C(1) << cell_bits(level))
        level++;
    uint32_t *const chain = chain_of(map, level, entry->range.start >> cell_bits(level));
    entry->next = *chain;
    *chain = number;
    map->levels |= 1U << level;
}

static struct search search_begin(const struct code_map *map, uint64_t address)
{
    struct search search = {.address = address};
    for (unsigned level = 0; map->levels >> level; level++)
        for (uint64_t back = 0; back < 2 && map->levels >> level & 1; back++)
            search.next[search.count++] =
                *chain_of(map, level, (address >> cell_bits(level)) - back);
    return search;
}

/* An entry's number, or 0 when there are no more. */
static uint32_t search_next(const struct code_map *map, struct search *search)
{
    for (;;) {
        uint32_t newest = 0;
        for (unsigned i = 0; i < search->count; i++)
            newest = MAXIMUM(newest, search->next[i]);
        if (newest == 0)
            return 0;
        const struct entry *const entry = entry_at(map, newest);
        for (unsigned i = 0; i < search->count; i++)
            if (search->next[i] == newest)
                search->next[i] = entry->next;
        if (search->address - entry->range.start < entry->range.size)
            return newest;
    }
}

static uint32_t newest_at(const struct code_map *map, uint64_t address)
{
    struct search search = search_begin(map, address);
    return search_next(map, &search);
}

static bool is_within(uint32_t entries, size_t bytes, unsigned quarters)
{
    return entries < CODE_ENTRIES_MAX / 4 * quarters && bytes < CODE_NAMES_BYTES_MAX / 4 * quarters;
}

/* Drops the code that has been replaced or has gone and then, if need be, the oldest. */
static void make_room(struct code_map *map)
{
    const uint32_t count = entry_count(map);
    uint32_t kept = 0;
    size_t bytes = 0;
    for (uint32_t number = count; number > 0; number--) {
        struct entry *const entry = entry_at(map, number);
        const bool holds =
            entry->ended_ns == INT64_MAX && newest_at(map, entry->range.start) == number;
        if (holds && is_within(kept, bytes, 3)) {
            kept++;
            bytes += strlen(name_of(map, entry)) + 1;
        } else {
            map->overflowed |= holds;
            entry->ended_ns = 0;
        }
    }
    memset(map->chains, 0, CHAINS * sizeof *map->chains);
    kept = 0;
    bytes = 0;
    for (uint32_t number = 1; number <= count; number++) {
        struct entry entry = *entry_at(map, number);
        if (entry.ended_ns == 0)
            continue;
        const size_t size = strlen(name_of(map, &entry)) + 1;
        memmove((char *)map->names.data + bytes, name_of(map, &entry), size);
        entry.name = (uint32_t)bytes;
        bytes += size;
        *entry_at(map, ++kept) = entry;
        link_entry(map, kept);
    }
    map->entries.size = kept * sizeof(struct entry);
    map->names.size = bytes;
    map->pruned = true;
}

/* A perf map that is written afresh says again most of what it said. */
static bool repeats(const struct code_map *map, const struct entry *entry,
                    const struct code_range *range, const char *name, size_t length)
{
    const char *const known = name_of(map, entry);
    return entry->range.start == range->start && entry->range.size == range->size &&
           entry->range.owner == range->owner && entry->ended_ns == INT64_MAX &&
           strncmp(known, name, length) == 0 && known[length] == '\0';
}

/* Whether no later entry starts within this one. */
static bool is_intact(const struct code_map *map, uint32_t number)
{
    const struct code_range *const range = &entry_at(map, number)->range;
    for (unsigned level = 0; map->levels >> level; level++) {
        const uint64_t first = range->start >> cell_bits(level);
        const uint64_t last = (range->start + range->size - 1) >> cell_bits(level);
        if (last - first > CELLS_CHECKED_MAX)
            return false;
        for (uint64_t cell = first; cell <= last; cell++)
            for (uint32_t later = *chain_of(map, level, cell); later > number;
                 later = entry_at(map, later)->next)
                if (entry_at(map, later)->range.start - range->start < range->size)
                    return false;
    }
    return true;
}

void code_map_add(struct code_map *map, const struct code_range *range, const char *name,
                  size_t length)
{
    if (!map->chains)
        map->chains = pages_allocate(CHAINS * sizeof *map->chains);
    length = strnlen(name, MINIMUM(length, (size_t)CODE_NAME_MAX - 1));
    if (range->size == 0 || (range->start | range->size) >> FRAME_OFFSET_BITS || !map->chains)
        return;
    const uint32_t before = newest_at(map, range->start);
    if (before && repeats(map, entry_at(map, before), range, name, length) &&
        is_intact(map, before))
        return;
    map->replacements += before != 0;
    if (!is_within(entry_count(map), map->names.size + length, 4))
        make_room(map);
    const struct entry entry = {*range, INT64_MAX, (uint32_t)map->names.size, 0};
    char *const copy = buffer_extend(&map->names, length + 1);
    if (!copy || buffer_append(&map->entries, &entry, sizeof entry) < 0)
        return;
    for (size_t i = 0; i < length; i++)
        copy[i] = (char)(name[i] == '\n' ? ' ' : name[i]);
    link_entry(map, entry_count(map));
}

static int compare_owners(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

void code_map_end(struct code_map *map, const uint32_t *owners, size_t count, int64_t time_ns)
{
    for (uint32_t number = entry_count(map); count > 0 && number > 0; number--) {
        struct entry *const entry = entry_at(map, number);
        if (bsearch(&entry->range.owner, owners, count, sizeof *owners, compare_owners))
            entry->ended_ns = time_ns;
    }
}

const char *code_map_find(const struct code_map *map, uint64_t address, int64_t time_ns)
{
    const char *found = "";
    unsigned left = PAST_NAMES_MAX;
    struct search search = search_begin(map, address);
    for (uint32_t number; (number = search_next(map, &search));) {
        const struct entry *const entry = entry_at(map, number);
        if (left-- == 0)
            return NULL;
        if (time_ns < entry->range.began.earliest_ns)
            continue;
        const char *const name = time_ns < entry->ended_ns ? name_of(map, entry) : "";
        const bool certain = time_ns >= entry->range.began.latest_ns;
        if (name[0] ? found[0] && strcmp(found, name) != 0 : !certain)
            return NULL;
        found = name[0] ? name : found;
        if (certain)
            break;
    }
    return found[0] ? found : NULL;
}

const char *code_map_find_late(const struct code_map *map, uint64_t address)
{
    struct search search = search_begin(map, address);
    const uint32_t number = map->pruned ? 0 : search_next(map, &search);
    if (number == 0 || entry_at(map, number)->range.prompt)
        return NULL;
    const char *const name = name_of(map, entry_at(map, number));
    unsigned left = PAST_NAMES_MAX;
    for (uint32_t older; (older = search_next(map, &search));)
        if (left-- == 0 || strcmp(name_of(map, entry_at(map, older)), name) != 0)
            return NULL;
    return name[0] ? name : NULL;
}

void code_map_copy_unowned(struct code_map *map, const struct code_map *from)
{
    for (uint32_t number = 1; number <= entry_count(from); number++) {
        const struct entry *const entry = entry_at(from, number);
        if (entry->range.owner == 0)
            code_map_add(map, &entry->range, name_of(from, entry), CODE_NAME_MAX);
    }
    map->pruned |= from->pruned;
    map->overflowed |= from->overflowed;
}

void code_map_free(struct code_map *map)
{
    buffer_free(&map->entries);
    buffer_free(&map->names);
    pages_free(map->chains, CHAINS * sizeof *map->chains);
    *map = (struct code_map){0};
}
