#include "collector/runtime/finding.h"

#include <string.h>

static bool read_linked(struct runtime_view view, uint64_t symbols[RUNTIME_SYMBOLS_MAX])
{
    const struct channel *const channel = view.process->channel;
    /* Looking at a shared page costs as much memory as writing to it. */
    if (!channel || !(channel->linked_runtimes & 1U << view.number))
        return false;
    for (size_t i = 0; i < RUNTIME_SYMBOLS_MAX; i++)
        symbols[i] = channel->runtimes[view.number].linked[i];
    return true;
}

bool placement_is_mapped_again(const struct address_space *space, const struct placement *placement)
{
    const struct placement *const placements = space->placements.data;
    uint64_t own_bytes = 0, other_bytes = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        const struct placement *const other = &placements[i];
        const uint64_t size = other->limit - other->start;
        if (other->is_elf && other->bias == placement->bias)
            own_bytes += size;
        else if (other->is_elf && other->inode == placement->inode)
            other_bytes = MAXIMUM(other_bytes, size);
    }
    return own_bytes < other_bytes;
}

static void search(struct runtime_view view, const char *const names[], size_t count,
                   uint64_t symbols[RUNTIME_SYMBOLS_MAX])
{
    const struct address_space *const space = view.process->space;
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; !symbols[0] && i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        symbols[0] = symbol_search_in(view.search, space, &placements[i], names[0], 0);
        if (symbols[0] && placement_is_mapped_again(space, &placements[i]))
            symbols[0] = 0;
        for (size_t j = 1; symbols[0] && j < count; j++)
            symbols[j] = placement_find_export(space, &placements[i], names[j]);
    }
}

uint64_t runtime_hash_code(struct runtime_view view)
{
    const struct address_space *const space = view.process->space;
    return hash_word(hash_word((uint64_t)space->scanned_ns) + space->generation) +
           space->placements.size;
}

bool runtime_find(struct runtime_view view, struct runtime_finding *finding,
                  const char *const names[], size_t count)
{
    const uint64_t searched = runtime_hash_code(view);
    uint64_t symbols[RUNTIME_SYMBOLS_MAX] = {0};
    finding->is_linked = read_linked(view, symbols);
    if (!finding->is_linked) {
        if (finding->searched == searched)
            return false;
        finding->searched = searched;
        search(view, names, count, symbols);
    }
    if (memcmp(symbols, finding->symbols, sizeof symbols) == 0)
        return false;
    memcpy(finding->symbols, symbols, sizeof symbols);
    if (view.process->channel && !finding->is_linked)
        view.process->channel->traced_runtimes &= ~(1U << view.number);
    return true;
}

void runtime_publish(struct runtime_view view, struct runtime_finding *finding,
                     const struct runtime_load *load)
{
    if (view.process->channel)
        channel_publish_runtime(view.process->channel, view.number, load, ++finding->load_count);
}

bool runtime_is_traced(struct runtime_view view)
{
    return view.process->channel && view.process->channel->traced_runtimes & 1U << view.number;
}

const struct placement *placement_of_variable(const struct address_space *space, uint64_t address)
{
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        if (placements[i].is_elf && address >= placements[i].bias + placements[i].layout.start &&
            address < placements[i].bias + placements[i].layout.limit &&
            !placement_is_mapped_again(space, &placements[i]))
            return &placements[i];
    return NULL;
}
