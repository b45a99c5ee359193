#include "collector/symbol/renaming.h"

#include "collector/symbol/debug_search.h"
#include "collector/symbol/twins.h"

#include <string.h>

/* No module of a running process has a serial so high. */
#define DEBUG_FILE_SERIAL (UINT64_C(1) << 63)

enum { PAGE_BYTES_MAX = 64 << 10, HEADER_BYTES_MAX = 16 << 20 };

bool symbol_is_unnamed(const struct symbol *symbol)
{
    const char *const name = symbol->lines[symbol->count - 1].name;
    if (!name) /* it has a system name, which is yet to be demangled */
        return false;
    const char *const plus = strrchr(name, '+'), *const number = plus ? plus + 1 : name;
    return strncmp(number, "0x", 2) == 0 && !number[2 + strspn(number + 2, "0123456789abcdef")];
}

bool symbol_has_source(const struct symbol *symbol)
{
    return symbol->lines[0].file[0] || symbol->lines[0].line != 0 || symbol->count > 1;
}

bool symbol_may_improve(const struct symbol *symbol)
{
    return !symbol_has_source(symbol) || symbol->shortfall == SHORTFALL_NO_SUPPLEMENT ||
           symbol_is_unnamed(symbol);
}

static bool is_shared(const struct symbol *symbol)
{
    return symbol->lines[0].name && strstr(symbol->lines[0].name, TWINS_SEPARATOR);
}

/* A debug file alone has no code, so it cannot show every twin. */
static bool says_more(const struct symbol *found, const struct symbol *known)
{
    if (found->shortfall == SHORTFALL_NO_MEMORY || symbol_is_unnamed(found) ||
        (is_shared(known) && !is_shared(found)))
        return false;
    return symbol_is_unnamed(known) ||
           (symbol_has_source(found) &&
            (!symbol_has_source(known) || found->shortfall == SHORTFALL_NONE));
}

bool symbol_is_improved_by(struct symbol *known, struct symbol *found)
{
    if (found->shortfall == SHORTFALL_NO_FILE) /* the module's own, which was not expected */
        found->shortfall = SHORTFALL_NONE;
    if (says_more(found, known))
        return true;
    if (shortfall_may_pass(found->shortfall))
        known->shortfall = found->shortfall;
    return false;
}

static bool is_code(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && segment->p_flags & PF_X;
}

/* The file's address at which a mapping starts, if it is a whole segment of code. The file offsets
 * in a debug file's program headers are not those of the module, so only sizes can tell. */
static bool find_whole_segment(const struct image *image, const struct module_info *module,
                               uint64_t first_address, uint64_t *address)
{
    const uint64_t size = module->limit - module->start;
    const Elf64_Phdr *match = NULL;
    for (uint64_t page = PAGE_BYTES_MIN; page <= PAGE_BYTES_MAX && !match; page *= 4)
        for (size_t i = 0; i < image->segment_count; i++) {
            const Elf64_Phdr *const segment = &image->segments[i];
            const uint64_t start = segment->p_vaddr / page * page;
            const uint64_t span = ROUND_UP(segment->p_vaddr + segment->p_memsz, page) - start;
            const bool is_at_offset = start - first_address == module->file_offset;
            if (!is_code(segment) || module->start % page != 0 ||
                (is_at_offset ? size < span : size != span))
                continue;
            if (match)
                return false;
            match = segment;
            *address = start;
        }
    return match != NULL;
}

/* Whether some segment of code has a part in that range of the file's addresses. */
static bool has_code_in(const struct image *image, uint64_t start, uint64_t limit)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *const segment = &image->segments[i];
        if (is_code(segment) && segment->p_vaddr < limit &&
            start < segment->p_vaddr + segment->p_memsz)
            return true;
    }
    return false;
}

/* The file's address at which a mapping starts. False if that cannot be told, since a guess would
 * give wrong names. */
static bool find_start(const struct image *image, const struct module_info *module,
                       uint64_t *address)
{
    const Elf64_Phdr *const first = image_segment(image, PT_LOAD);
    if (!first)
        return false;
    const uint64_t first_address = first->p_vaddr / PAGE_BYTES_MIN * PAGE_BYTES_MIN;
    if (find_whole_segment(image, module, first_address, address))
        return true;
    /* Some profilers make one mapping of the whole file. An offset of 0 does not prove that, since
     * lld can put the headers and the start of the code in one page of the file. */
    const uint64_t size = module->limit - module->start;
    if (module->start != 0 && module->file_offset == 0 && size < UINT64_MAX - first_address &&
        !has_code_in(image, first_address + size, UINT64_MAX)) {
        *address = first_address;
        return true;
    }
    /* A store has the file's own addresses, and so has a process whose program cannot move. */
    *address = module->start;
    return module->start == 0 || has_code_in(image, module->start, module->start + PAGE_BYTES_MIN);
}

void renaming_begin(struct renaming *renaming, const struct module_info *module, bool is_needed)
{
    /* With no path, only the places that go by build id are tried. */
    *renaming =
        (struct renaming){.module = {.serial = hash_bytes(module->build_id, module->build_id_size) |
                                               DEBUG_FILE_SERIAL,
                                     .kind = MODULE_ELF,
                                     .build_id_size = module->build_id_size}};
    memcpy(renaming->module.build_id, module->build_id, sizeof module->build_id);
    if (module->kind != MODULE_ELF || module->build_id_size == 0)
        return;
    struct budget budget = {.limit = HEADER_BYTES_MAX};
    struct debug_file file = {
        .proc = -1, .budget = &budget, .missing = is_needed ? &renaming->missing : NULL};
    uint64_t start = 0;
    renaming->is_possible =
        debug_file_find(&file, &renaming->module, &(struct debug_link){0}, INT64_MAX) == 0 &&
        find_start(&file.image, module, &start);
    renaming->shift = start - (module->start - module->bias);
    image_free(&file.image);
}

void renaming_apply(struct renaming *renaming, struct symbolizer *symbolizer, uint64_t offset,
                    int64_t deadline_ns, struct symbol *symbol)
{
    if (!renaming->is_possible)
        return;
    struct symbol found =
        symbolizer_find(symbolizer, &renaming->module, offset + renaming->shift, deadline_ns);
    renaming->missing = symbolizer_missing_file(symbolizer, &renaming->module);
    if (symbol_is_improved_by(symbol, &found))
        *symbol = found;
}
