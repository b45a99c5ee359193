#include "collector/capture/preload/redirect.h"

#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/reports.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h> /* __getpagesize, a name that no host may take */

/* Pages that have been made writable, and what they were before. */
struct pages {
    uintptr_t start, limit;
    int protection;
};

struct segments segments_of(const struct link_map *map)
{
    Dl_info info;
    const ElfW(Ehdr) *const header = dladdr(map->l_ld, &info) ? info.dli_fbase : NULL;
    if (!header || !name_begins_with((const char *)header->e_ident, ELFMAG) ||
        header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > (size_t)__getpagesize())
        return (struct segments){0};
    const struct segments segments = {
        map->l_addr, (const void *)((const char *)header + header->e_phoff), header->e_phnum};
    return segments_find(&segments, PT_DYNAMIC, (uintptr_t)map->l_ld) ? segments
                                                                      : (struct segments){0};
}

const ElfW(Phdr) * segments_find(const struct segments *segments, uint32_t type, uintptr_t address)
{
    for (size_t i = 0; i < segments->count; i++) {
        const ElfW(Phdr) *const header = &segments->headers[i];
        if (header->p_type == type && address - segments->base - header->p_vaddr < header->p_memsz)
            return header;
    }
    return NULL;
}

/* A whole mapping is changed, so that it is not split. The exception is one with code, as AArch64's
 * symbol tables are in, whose other pages may have protections that its header does not show. */
static struct pages read_only_pages(const struct segments *segments, const ElfW(Phdr) * segment,
                                    uintptr_t start, uintptr_t limit)
{
    const uintptr_t page = (uintptr_t)__getpagesize();
    if (segment->p_flags & PF_X)
        return (struct pages){start / page * page, ROUND_UP(limit, page), PROT_READ | PROT_EXEC};
    const bool is_data = segment->p_flags & PF_W;
    const ElfW(Phdr) *const part = is_data ? segments_find(segments, PT_GNU_RELRO, start) : segment;
    if (!part)
        return (struct pages){0};
    const uintptr_t first = segments->base + part->p_vaddr, end = first + part->p_memsz;
    return (struct pages){first / page * page, is_data ? end / page * page : ROUND_UP(end, page),
                          PROT_READ};
}

static bool protect(struct pages pages, int more)
{
    return pages.start == pages.limit ||
           (pprofd_private_may_call_kernel() &&
            RAW_SYSCALL(SYS_mprotect, pages.start, pages.limit - pages.start,
                        pages.protection | more) == 0);
}

/* A filter that came with the process may kill it for asking for writable code. */
static bool may_write_code(void)
{
    return pprofd_private_may_call_kernel() && RAW_SYSCALL(SYS_prctl, PR_GET_SECCOMP) == 0;
}

static bool make_writable(const struct segments *segments, const void *start, size_t size,
                          struct pages *pages)
{
    const ElfW(Phdr) *const segment = segments_find(segments, PT_LOAD, (uintptr_t)start);
    if (!segment || (segment->p_flags & PF_X && (segment->p_flags & PF_W || !may_write_code())))
        return false;
    *pages = read_only_pages(segments, segment, (uintptr_t)start, (uintptr_t)start + size);
    return protect(*pages, PROT_WRITE);
}

static uintptr_t destination(struct redirections redirections, uintptr_t function)
{
    for (size_t i = 0; i < redirections.count; i++)
        if (redirections.list[i].from == function)
            return redirections.list[i].to;
    return 0;
}

/* A symbol's value is added to its library's base, so it can lead anywhere. */
bool redirect_definitions(const struct link_map *library, struct redirections redirections)
{
    const struct loaded loaded = loaded_from(library);
    const struct segments segments = segments_of(library);
    const size_t count = loaded_symbol_count(&loaded);
    ElfW(Sym) *const symbols = (ElfW(Sym) *)loaded.symbols;
    struct pages pages;
    if (!make_writable(&segments, symbols, count * sizeof *symbols, &pages))
        return false;
    for (ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
        const uintptr_t to =
            symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC
                ? destination(redirections, loaded.base + symbol->st_value)
                : 0;
        if (to != 0)
            __atomic_store_n(&symbol->st_value, to - loaded.base, __ATOMIC_RELEASE);
    }
    protect(pages, 0);
    return true;
}

/* Goes through the places where the dynamic linker puts the address of a function. */
struct reference_search {
    const struct link_map *map;
    struct loaded user;
    struct segments segments; /* once a place has been written */
    const ARCH_RELOCATION *next, *limit;
    bool is_in_call_table;
    const ElfW(Sym) * symbol; /* of the place that was last found */
};

static void search_table(struct reference_search *search, long tag, long size_tag, size_t skipped)
{
    const ARCH_RELOCATION *const table = loaded_table(&search->user, tag);
    search->next = table ? table + skipped : NULL;
    search->limit = table ? table + loaded_value(&search->user, size_tag) / sizeof *table : NULL;
}

static struct reference_search search_begin(const struct link_map *map)
{
    struct reference_search search = {.map = map, .user = loaded_from(map)};
    /* The relocations that have no symbol come first, and are most of them. */
    search_table(&search, ARCH_DT_RELOCATIONS(), ARCH_DT_RELOCATIONS(SZ),
                 loaded_value(&search.user, ARCH_DT_RELOCATIONS(COUNT)));
    return search;
}

/* Null after the last. A symbol has no type if its library was missing at link time. */
static uintptr_t *search_next(struct reference_search *search)
{
    for (;;) {
        if (search->next >= search->limit && !search->is_in_call_table) {
            search->is_in_call_table = true;
            search_table(search, DT_JMPREL, DT_PLTRELSZ, 0);
        }
        if (search->next >= search->limit)
            return NULL;
        const ARCH_RELOCATION *const relocation = search->next++;
        if (ARCH_R_SYM(relocation->r_info) == 0 || relocation->r_offset % sizeof(uintptr_t) != 0)
            continue;
        search->symbol = &search->user.symbols[ARCH_R_SYM(relocation->r_info)];
        const unsigned type = ELF64_ST_TYPE(search->symbol->st_info);
        if (type == STT_FUNC || type == STT_NOTYPE)
            return (uintptr_t *)(search->user.base + relocation->r_offset);
    }
}

static bool write_reference(struct reference_search *search, uintptr_t *place, uintptr_t to)
{
    if (search->segments.count == 0)
        search->segments = segments_of(search->map);
    struct pages pages;
    if (!make_writable(&search->segments, place, sizeof *place, &pages))
        return false;
    __atomic_store_n(place, to, __ATOMIC_RELEASE);
    protect(pages, 0);
    return true;
}

bool redirect_references(const struct link_map *user, struct redirections redirections)
{
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    for (size_t i = 0; i < redirections.count; i++) {
        lowest = MINIMUM(lowest, redirections.list[i].from);
        highest = MAXIMUM(highest, redirections.list[i].from);
    }
    bool is_whole = true;
    struct reference_search search = search_begin(user);
    for (uintptr_t *place; (place = search_next(&search));) {
        const uintptr_t bound = __atomic_load_n(place, __ATOMIC_RELAXED);
        const uintptr_t to =
            bound >= lowest && bound <= highest ? destination(redirections, bound) : 0;
        if (to != 0)
            is_whole &= write_reference(&search, place, to);
    }
    return is_whole;
}

/* An undefined symbol with a value is a stub in a program, through which every library may call the
 * function, and so may `to`. */
bool redirect_import(const struct link_map *user, const char *name, uintptr_t to)
{
    bool is_done = false;
    struct reference_search search = search_begin(user);
    for (uintptr_t *place; (place = search_next(&search));)
        if (search.symbol->st_value == 0 &&
            name_is(search.user.names + search.symbol->st_name, name))
            is_done |= write_reference(&search, place, to);
    return is_done;
}
