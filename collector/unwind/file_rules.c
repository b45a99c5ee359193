#include "collector/unwind/file_rules.h"

/* A key in the cache is a module's serial and then an offset, in the cache's 56 bits. */
enum { OFFSET_BITS = 32, SERIAL_BITS = 24 };

/* 0 where there is no key. */
static uint64_t key_of(const struct modules *modules, const struct placement *placement,
                       uint64_t address)
{
    const struct module *const module = modules_get(modules, placement->module);
    if (!module || !module->identity.inode || module->info.serial >> SERIAL_BITS ||
        placement->bias % PIECE_BYTES || (placement->start - placement->bias) >> OFFSET_BITS ||
        (placement->limit - placement->bias) >> OFFSET_BITS)
        return 0;
    return module->info.serial << OFFSET_BITS | (address - placement->bias);
}

void file_rules_add(struct file_rules *rules, struct modules *modules,
                    const struct placement *placement, uint64_t start, uint64_t limit,
                    const struct rule *rule)
{
    const uint64_t key = start < limit ? key_of(modules, placement, start) : 0;
    if (key == 0 || !placement->layout_from_file ||
        !(placement->layout.eh_frame_header || placement->layout.exidx) ||
        modules_file(modules, modules_get(modules, placement->module)) < 0)
        return;
    rules->writer.cache = &rules->cache;
    rule_cache_add(&rules->writer, key, key + (limit - start), rule);
}

struct rule file_rules_find(const struct file_rules *rules, const struct modules *modules,
                            const struct placement *placement, uint64_t address)
{
    return *rule_cache_find(&rules->cache, key_of(modules, placement, address));
}

static void teach_piece(const struct file_rules *rules, struct rule_writer *to, uint64_t key,
                        uint64_t address)
{
    const _Atomic uint16_t *const piece = rule_cache_piece(&rules->cache, key);
    for (size_t start = 0, limit = 1; start < PIECE_BYTES; start = limit++) {
        while (limit < PIECE_BYTES && piece[limit] == piece[start])
            limit++;
        if (piece[start] != 0)
            rule_cache_add(to, address + start, address + limit,
                           rule_cache_in_piece(&rules->cache, piece, start));
    }
}

void file_rules_teach(const struct file_rules *rules, struct address_space *space,
                      const struct placement *placement, uint64_t address, uint64_t block_bytes)
{
    const uint64_t block = address - address % block_bytes;
    for (uint64_t at = block; at < block + block_bytes; at += PIECE_BYTES)
        if (at >= placement->start && at + PIECE_BYTES <= placement->limit &&
            !claims_find(&space->claims, at, at + PIECE_BYTES))
            teach_piece(rules, &space->rules, key_of(space->modules, placement, at), at);
}
