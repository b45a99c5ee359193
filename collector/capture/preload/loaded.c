#include "collector/capture/preload/loaded.h"

enum { VERSION_INDEX_MASK = 0x7fff, VERSION_HIDDEN = 0x8000 };

struct hash_table {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    uintptr_t filter[];
};

uintptr_t loaded_value(const struct loaded *library, long tag)
{
    for (const ElfW(Dyn) *entry = library->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The dynamic linker has added the base to some of these, and not to others. A base is negative if
 * the library was linked for a higher address, and so is an address in gVisor's vDSO. With 32 bits,
 * only a subtraction in 64 tells such a base from a high one. */
const void *loaded_table(const struct loaded *library, long tag)
{
    const uintptr_t value = loaded_value(library, tag);
    const uintptr_t dynamic = (uintptr_t)library->dynamic, linked = dynamic - library->base;
    const bool lacks_base = value != 0 && (int64_t)value < (int64_t)((uint64_t)dynamic - linked);
    return (const void *)(lacks_base ? library->base + value : value);
}

struct loaded loaded_at(uintptr_t base, const ElfW(Dyn) * dynamic)
{
    struct loaded library = {.base = base, .dynamic = dynamic};
    library.symbols = loaded_table(&library, DT_SYMTAB);
    library.versions = loaded_table(&library, DT_VERSYM);
    library.names = loaded_table(&library, DT_STRTAB);
    return library;
}

bool name_is(const char *name, const char *other)
{
    while (*name && *name == *other)
        name++, other++;
    return *name == *other;
}

bool name_begins_with(const char *name, const char *prefix)
{
    while (*prefix && *name == *prefix)
        name++, prefix++;
    return !*prefix;
}

bool loaded_has_soname(const struct loaded *library, const char *prefix)
{
    const uintptr_t name = loaded_value(library, DT_SONAME);
    return name != 0 && library->names && name_begins_with(library->names + name, prefix);
}

const struct link_map *loaded_libc(void)
{
    const struct link_map *libc = NULL;
    bool has_us = false;
    for (const struct link_map *map = _r_debug.r_map; map && !(libc && has_us); map = map->l_next) {
        const struct loaded library = loaded_from(map);
        libc = !libc && loaded_is_libc(&library) ? map : libc;
        has_us |= map->l_ld == _DYNAMIC;
    }
    return has_us ? libc : NULL;
}

uint32_t loaded_needed_version(const struct loaded *library, size_t symbol)
{
    const char *file = loaded_table(library, DT_VERNEED);
    for (size_t files = loaded_value(library, DT_VERNEEDNUM); files > 0; files--) {
        const ElfW(Verneed) *const need = (const void *)file;
        const char *entry = file + need->vn_aux;
        for (size_t count = need->vn_cnt; count > 0; count--) {
            const ElfW(Vernaux) *const version = (const void *)entry;
            if (version->vna_other == (library->versions[symbol] & VERSION_INDEX_MASK))
                return version->vna_hash;
            entry += version->vna_next;
        }
        file += need->vn_next;
    }
    return 0;
}

static bool has_version(const struct loaded *library, size_t symbol, uint32_t hash)
{
    if (hash == 0)
        return !library->versions || !(library->versions[symbol] & VERSION_HIDDEN);
    const char *entry = loaded_table(library, DT_VERDEF);
    for (size_t count = loaded_value(library, DT_VERDEFNUM); count > 0; count--) {
        const ElfW(Verdef) *const version = (const void *)entry;
        if (version->vd_ndx == (library->versions[symbol] & VERSION_INDEX_MASK))
            return version->vd_hash == hash;
        entry += version->vd_next;
    }
    return false;
}

/* Each holds the first of its symbols, which are together in the table, or 0. */
static const uint32_t *buckets_of(const struct hash_table *table)
{
    return (const uint32_t *)(table->filter + table->filter_words);
}

static bool ends_bucket(const struct hash_table *table, uint32_t symbol)
{
    return buckets_of(table)[table->bucket_count + symbol - table->first_symbol] & 1;
}

const ElfW(Sym) * loaded_find(const struct loaded *library, const char *name, uint32_t version)
{
    const struct hash_table *const table = loaded_table(library, DT_GNU_HASH);
    if (!table || table->bucket_count == 0)
        return NULL;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    for (uint32_t i = buckets_of(table)[hash % table->bucket_count]; i != 0; i++) {
        const ElfW(Sym) *const symbol = &library->symbols[i];
        if (symbol->st_shndx != SHN_UNDEF && name_is(library->names + symbol->st_name, name) &&
            has_version(library, i, version))
            return symbol;
        if (ends_bucket(table, i))
            break;
    }
    return NULL;
}

uintptr_t loaded_address(const struct loaded *library, const char *name)
{
    const ElfW(Sym) *const symbol = loaded_find(library, name, 0);
    return symbol && ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC
               ? library->base + symbol->st_value
               : 0;
}

size_t loaded_symbol_count(const struct loaded *library)
{
    const struct hash_table *const table = loaded_table(library, DT_GNU_HASH);
    uint32_t last = 0;
    for (uint32_t i = 0; table && i < table->bucket_count; i++)
        last = MAXIMUM(last, buckets_of(table)[i]);
    if (last == 0)
        return 0;
    while (!ends_bucket(table, last))
        last++;
    return (size_t)last + 1;
}
