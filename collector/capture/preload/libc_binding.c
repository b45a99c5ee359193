/* dlsym cannot be told to look in the C library alone without a dlopen, which would call the host's
 * malloc before its constructors have run. So this reads the two libraries' dynamic sections. */
#include "collector/capture/preload/libc_binding.h"

#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/loaded.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h> /* __getpagesize, a name that no host may take */

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

/* The host's allocator is called on purpose, and a thread is joined by whoever saw it created. */
static bool is_meant_for_the_host(const char *name)
{
    return name_is(name, "malloc") || name_is(name, "free") || name_is(name, "pthread_join");
}

/* The C library's function for one of our symbols, or 0 to leave it as it is. */
static uintptr_t find_function(const struct loaded *own, size_t symbol, const struct loaded *libc)
{
    const char *const name = own->names + own->symbols[symbol].st_name;
    const ElfW(Sym) *const found =
        is_meant_for_the_host(name) ? NULL
                                    : loaded_find(libc, name, loaded_needed_version(own, symbol));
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

static void bind_table(const struct link_map *libc_map, long tag, long size_tag, bool *writable)
{
    const struct loaded own = loaded_at((uintptr_t)&__ehdr_start, _DYNAMIC);
    const struct loaded libc = loaded_from(libc_map);
    const ARCH_RELOCATION *const relocations = loaded_table(&own, tag);
    if (!own.symbols || !relocations)
        return;
    for (size_t i = 0; i < loaded_value(&own, size_tag) / sizeof *relocations; i++) {
        const size_t symbol = ARCH_R_SYM(relocations[i].r_info);
        uintptr_t *const place = (uintptr_t *)(own.base + relocations[i].r_offset);
        if (own.symbols[symbol].st_shndx != SHN_UNDEF ||
            ELF64_ST_TYPE(own.symbols[symbol].st_info) != STT_FUNC ||
            loaded_has_code(libc_map, *place))
            continue;
        const uintptr_t function = find_function(&own, symbol, &libc);
        if (function != 0 && (*writable || (*writable = set_protection(PROT_READ | PROT_WRITE))))
            *place = function;
    }
}

void libc_bind(void)
{
    const struct link_map *const libc = loaded_libc();
    if (!libc)
        return;
    bool writable = false;
    bind_table(libc, DT_JMPREL, DT_PLTRELSZ, &writable);
    bind_table(libc, ARCH_DT_RELOCATIONS(), ARCH_DT_RELOCATIONS(SZ), &writable);
    if (writable)
        set_protection(PROT_READ);
}
