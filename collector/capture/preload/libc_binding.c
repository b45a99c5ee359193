/* dlsym cannot be told to look in the C library alone without a dlopen, which would call the host's
 * malloc before its constructors have run. So this reads the two libraries' dynamic sections. */
#include "collector/capture/preload/libc_binding.h"

#include "collector/base/common.h"
#include "collector/base/raw_syscall.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h> /* __getpagesize, a name that no host may take */

enum { VERSION_INDEX_MASK = 0x7fff };

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

struct loaded {
    uintptr_t base;
    const ElfW(Dyn) * dynamic;
    const ElfW(Sym) * symbols;
    const ElfW(Half) * versions; /* one index for each symbol */
    const char *names;
};

static uintptr_t dynamic_value(const struct loaded *library, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The dynamic linker has added the base to some of these, and not to others. */
static const void *dynamic_table(const struct loaded *library, ElfW(Sxword) tag)
{
    const uintptr_t value = dynamic_value(library, tag);
    return (const void *)(value != 0 && value < library->base ? library->base + value : value);
}

static struct loaded loaded_at(uintptr_t base, const ElfW(Dyn) * dynamic)
{
    struct loaded library = {.base = base, .dynamic = dynamic};
    library.symbols = dynamic_table(&library, DT_SYMTAB);
    library.versions = dynamic_table(&library, DT_VERSYM);
    library.names = dynamic_table(&library, DT_STRTAB);
    return library;
}

static bool same_name(const char *one, const char *other)
{
    while (*one && *one == *other)
        one++, other++;
    return *one == *other;
}

/* These two give the hash of a symbol's version name, or 0 if it has none. */

static uint32_t needed_version(const struct loaded *library, size_t symbol)
{
    const char *file = dynamic_table(library, DT_VERNEED);
    for (size_t files = dynamic_value(library, DT_VERNEEDNUM); files > 0; files--) {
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

static uint32_t defined_version(const struct loaded *library, size_t symbol)
{
    const char *entry = dynamic_table(library, DT_VERDEF);
    for (size_t count = dynamic_value(library, DT_VERDEFNUM); count > 0; count--) {
        const ElfW(Verdef) *const version = (const void *)entry;
        if (version->vd_ndx == (library->versions[symbol] & VERSION_INDEX_MASK))
            return version->vd_hash;
        entry += version->vd_next;
    }
    return 0;
}

static const ElfW(Sym) *
    find_symbol(const struct loaded *library, const char *name, uint32_t version)
{
    const struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
        uintptr_t filter[];
    } *const table = dynamic_table(library, DT_GNU_HASH);
    if (!table)
        return NULL;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    const uint32_t *const buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *const chain = buckets + table->bucket_count;
    for (uint32_t i = buckets[hash % table->bucket_count]; i >= table->first_symbol; i++) {
        if (same_name(library->names + library->symbols[i].st_name, name) &&
            defined_version(library, i) == version)
            return &library->symbols[i];
        if (chain[i - table->first_symbol] & 1) /* the bucket's last */
            break;
    }
    return NULL;
}

/* The host's allocator is called on purpose, and a thread is joined by whoever saw it created. */
static bool is_meant_for_the_host(const char *name)
{
    return same_name(name, "malloc") || same_name(name, "free") || same_name(name, "pthread_join");
}

/* The C library's function for one of our symbols, or 0 to leave it as it is. */
static uintptr_t find_function(const struct loaded *own, size_t symbol, const struct loaded *libc)
{
    const char *const name = own->names + own->symbols[symbol].st_name;
    const ElfW(Sym) *const found =
        is_meant_for_the_host(name) ? NULL : find_symbol(libc, name, needed_version(own, symbol));
    if (found && ELF64_ST_TYPE(found->st_info) == STT_GNU_IFUNC)
        return ((uintptr_t(*)(unsigned long))(libc->base + found->st_value))(getauxval(AT_HWCAP));
    return found && ELF64_ST_TYPE(found->st_info) == STT_FUNC ? libc->base + found->st_value : 0;
}

/* Of the pages that the dynamic linker made read-only once it had bound them. */
static bool set_protection(int protection)
{
    const uintptr_t base = (uintptr_t)&__ehdr_start, page = (uintptr_t)__getpagesize();
    const ElfW(Phdr) *const headers = (const void *)(base + __ehdr_start.e_phoff);
    for (const ElfW(Phdr) *header = headers; header < headers + __ehdr_start.e_phnum; header++)
        if (header->p_type == PT_GNU_RELRO) {
            const uintptr_t start = (base + header->p_vaddr) / page * page;
            const uintptr_t limit = (base + header->p_vaddr + header->p_memsz) / page * page;
            return RAW_SYSCALL(SYS_mprotect, start, limit - start, protection) == 0;
        }
    return true;
}

/* A library's code and constants lie between its base and its dynamic section. */
static bool lies_in(const struct link_map *map, uintptr_t address)
{
    return map->l_addr != 0 && address >= map->l_addr && address < (uintptr_t)map->l_ld;
}

static void bind_table(const struct link_map *libc_map, ElfW(Sxword) tag, ElfW(Sxword) size_tag,
                       bool *writable)
{
    const struct loaded own = loaded_at((uintptr_t)&__ehdr_start, _DYNAMIC);
    const struct loaded libc = loaded_at(libc_map->l_addr, libc_map->l_ld);
    const ElfW(Rela) *const relocations = dynamic_table(&own, tag);
    if (!own.symbols || !relocations)
        return;
    for (size_t i = 0; i < dynamic_value(&own, size_tag) / sizeof *relocations; i++) {
        const size_t symbol = ELF64_R_SYM(relocations[i].r_info);
        uintptr_t *const place = (uintptr_t *)(own.base + relocations[i].r_offset);
        if (own.symbols[symbol].st_shndx != SHN_UNDEF ||
            ELF64_ST_TYPE(own.symbols[symbol].st_info) != STT_FUNC || lies_in(libc_map, *place))
            continue;
        const uintptr_t function = find_function(&own, symbol, &libc);
        if (function != 0 && (*writable || (*writable = set_protection(PROT_READ | PROT_WRITE))))
            *place = function;
    }
}

void libc_bind(void)
{
    const uintptr_t within = (uintptr_t)gnu_get_libc_version();
    const struct link_map *libc = _r_debug.r_map;
    while (libc && !lies_in(libc, within))
        libc = libc->l_next;
    if (!libc)
        return;
    bool writable = false;
    bind_table(libc, DT_JMPREL, DT_PLTRELSZ, &writable);
    bind_table(libc, DT_RELA, DT_RELASZ, &writable);
    if (writable)
        set_protection(PROT_READ);
}
