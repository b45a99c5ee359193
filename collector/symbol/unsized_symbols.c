#include "collector/symbol/unsized_symbols.h"

#include "collector/unwind/instruction.h"

#include <errno.h>
#include <string.h>

enum { REACH_BYTES_MAX = 1 << 20, LABELS_PASSED_MAX = 1024, SWEEP_BYTES_MAX = 4096 };

struct gathering {
    struct range_table *reaches;
    const struct image *image;
    uint32_t table_index;
};

/* To the end of its section, if that holds code. With no section headers, only a function's own
 * type says that it is code. */
static uint64_t room_after(const struct image *image, const Elf64_Sym *symbol)
{
    if (image->section_count == 0)
        return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC
                   ? image_extent_at(image, symbol->st_value).size
                   : 0;
    if (symbol->st_shndx >= image->section_count)
        return 0;
    const Elf64_Shdr *const section = &image->sections[symbol->st_shndx];
    const uint64_t offset = symbol->st_value - section->sh_addr;
    return section->sh_flags & SHF_EXECINSTR && offset < section->sh_size
               ? section->sh_size - offset
               : 0;
}

static int add_if_unsized(void *context, const Elf64_Sym *symbol, uint32_t number)
{
    const struct gathering *const gathering = context;
    if (symbol->st_size > 0)
        return 0;
    return range_table_add(gathering->reaches, symbol->st_value,
                           MINIMUM(room_after(gathering->image, symbol), (uint64_t)REACH_BYTES_MAX),
                           gathering->table_index << SYMBOL_NUMBER_BITS | number);
}

/* Only the last that starts before a symbol's end is cut here; `pass_cuts_back` does the others. */
static int cut_at_sized(void *context, const Elf64_Sym *symbol, uint32_t number)
{
    (void)number;
    struct range_table *const reaches = context;
    const size_t before = range_table_count_before(reaches, symbol->st_value + symbol->st_size);
    if (symbol->st_size == 0 || before == 0)
        return 0;
    struct range *const ranges = reaches->ranges.data;
    const size_t outside = range_table_count_before(reaches, symbol->st_value);
    for (size_t i = outside; i < MINIMUM(before, outside + LABELS_PASSED_MAX); i++)
        ranges[i].size = 0; /* a label within it */
    ranges[before - 1].size = before > outside ? 0 : ranges[before - 1].size;
    if (outside > 0)
        ranges[outside - 1].size = (uint32_t)MINIMUM((uint64_t)ranges[outside - 1].size,
                                                     symbol->st_value - ranges[outside - 1].start);
    return 0;
}

/* None reaches further than the next one does. */
static void pass_cuts_back(struct range_table *reaches)
{
    struct range *const ranges = reaches->ranges.data;
    reaches->largest_size = 0;
    for (size_t i = BUFFER_COUNT(&reaches->ranges, struct range); i-- > 0;) {
        if (i + 1 < BUFFER_COUNT(&reaches->ranges, struct range))
            ranges[i].size =
                (uint32_t)MINIMUM((uint64_t)ranges[i].size,
                                  ranges[i + 1].start + ranges[i + 1].size - ranges[i].start);
        reaches->largest_size = MAXIMUM(reaches->largest_size, ranges[i].size);
    }
}

static int read_reaches(struct range_table *reaches, const struct symbol_table *tables,
                        size_t table_count)
{
    for (uint32_t i = 0; i < table_count; i++) {
        struct gathering gathering = {reaches, tables[i].image, i};
        if (symbol_table_visit(&tables[i], add_if_unsized, &gathering) == -ENOMEM) {
            range_table_free(reaches);
            return -ENOMEM;
        }
    }
    range_table_sort(reaches);
    for (size_t i = 0; i < table_count && reaches->ranges.size > 0; i++)
        symbol_table_visit(&tables[i], cut_at_sized, reaches);
    pass_cuts_back(reaches);
    return 0;
}

/* Both are in the same function of the unwind table, or in the same gap between two. */
static bool are_together(const struct range_table *functions, uint64_t label, uint64_t address)
{
    return range_table_find(functions, label, NULL) == range_table_find(functions, address, NULL) &&
           range_table_count_before(functions, label + 1) ==
               range_table_count_before(functions, address + 1);
}

/* Whether the code at `start` has plainly ended before `address`: it has left, and no branch leads
 * further on. A computed jump might lead anywhere. */
static bool ends_before(const struct image *image, uint64_t start, uint64_t address)
{
    uint8_t code[SWEEP_BYTES_MAX + INSTRUCTION_WINDOW_BYTES] = {0};
    const struct extent extent = image_extent_at(image, start);
    const size_t size = MINIMUM(extent.size, (uint64_t)SWEEP_BYTES_MAX);
    if (image->machine != ARCH_ELF_MACHINE || image_read(image, extent.offset, code, size) < 0)
        return false;
    struct instruction instruction;
    for (uint64_t at = start, furthest = start;
         at - start < size && arch_decode(code + (at - start), at, &instruction);) {
        at += instruction.length;
        if (at > address || instruction.flow == FLOW_COMPUTED_JUMP)
            return false;
        const bool is_near = instruction.target - start < size;
        if ((instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP) && is_near)
            furthest = MAXIMUM(furthest, instruction.target);
        if (at > furthest && (instruction.flow == FLOW_JUMP || instruction.flow == FLOW_LEAVE))
            return true;
    }
    return false;
}

static bool is_local_label(const Elf64_Sym *symbol)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_NOTYPE &&
           ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
}

/* Tools leave marks such as `$x` and `.annobin_start`. NASM calls a label `FUNCTION.LABEL`. */
static bool read_name(const struct symbol_table *tables, uint32_t value, Elf64_Sym *symbol,
                      char name[SYMBOL_NAME_MAX])
{
    if (symbol_table_read(&tables[value >> SYMBOL_NUMBER_BITS], value % (1 << SYMBOL_NUMBER_BITS),
                          symbol, name) < 0 ||
        name[0] == '.' || name[0] == '$')
        return false;
    if (is_local_label(symbol))
        *strchrnul(name, '.') = '\0';
    return true;
}

int unsized_symbols_find(struct unsized_symbols *unsized, const struct symbol_table *tables,
                         size_t table_count, const struct range_table *functions, uint64_t address,
                         char name[SYMBOL_NAME_MAX])
{
    if (!unsized->read && read_reaches(&unsized->reaches, tables, table_count) < 0)
        return -ENOMEM;
    unsized->read = true;
    const bool in_function = range_table_find(functions, address, NULL) != NULL;
    const struct range *best = NULL, *reach = NULL;
    uint64_t best_rank = 0;
    bool settled = false;
    for (int i = 0;
         i < LABELS_PASSED_MAX && (reach = range_table_find(&unsized->reaches, address, reach)) &&
         are_together(functions, reach->start, address) && !(settled && reach->start < best->start);
         i++) {
        Elf64_Sym symbol;
        char other[SYMBOL_NAME_MAX];
        if (!read_name(tables, reach->value, &symbol, other))
            continue;
        const uint64_t rank = symbol_rank(&symbol, other, NULL);
        if (best && reach->start == best->start && rank >= best_rank)
            continue;
        best = reach;
        best_rank = rank;
        memcpy(name, other, strlen(other) + 1);
        /* Where the unwind table shows one function, a local label is only a place in it. */
        settled = !in_function || !is_local_label(&symbol);
    }
    if (best && unsized->is_stripped && !in_function &&
        ends_before(tables[best->value >> SYMBOL_NUMBER_BITS].image, best->start, address))
        return -ENOENT;
    return best ? 0 : -ENOENT;
}
