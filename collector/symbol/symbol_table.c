#include "collector/symbol/symbol_table.h"

#include "collector/symbol/elf_records.h"

#include <errno.h>
#include <string.h>

enum {
    SYMBOLS_MAX = 1 << SYMBOL_NUMBER_BITS,
    SYMBOL_BATCH = 1024,
    ALIASES_MAX = 64,
    PART_BYTES_MAX = 16 << 20,
    PART_DIVISOR = 4,
    PART_BYTES_MIN = 4096
};

struct symbol_table symbol_table_in_section(const struct image *image, const Elf64_Shdr *section,
                                            struct budget *budget)
{
    if (!section || section->sh_link >= image->section_count)
        return (struct symbol_table){.image = image};
    return (struct symbol_table){.image = image,
                                 .symbols = section_extent(section),
                                 .strings = section_extent(&image->sections[section->sh_link]),
                                 .index.ranges.budget = budget};
}

static bool is_code(const Elf64_Sym *symbol)
{
    const unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && symbol->st_name != 0 &&
           symbol->st_value != 0;
}

static bool overlaps(const Elf64_Sym *symbol, uint64_t start, uint64_t size)
{
    return symbol->st_value - start < size || start - symbol->st_value < symbol->st_size;
}

int symbol_table_visit(const struct symbol_table *table, symbol_visitor *visit, void *context)
{
    Elf64_Sym symbols[SYMBOL_BATCH];
    if (table->symbols.size == 0)
        return 0;
    const uint32_t count = (uint32_t)MINIMUM(
        table->symbols.size / elf_record_size(table->image, ELF_SYMBOL), SYMBOLS_MAX);
    int result = 0;
    for (uint32_t done = 0; done < count && result == 0; done += SYMBOL_BATCH) {
        const uint32_t batch = MINIMUM(count - done, SYMBOL_BATCH);
        result =
            elf_records_read(table->image, ELF_SYMBOL, table->symbols.offset, done, symbols, batch);
        for (uint32_t i = 0; i < batch && result == 0; i++)
            if (is_code(&symbols[i]))
                result = visit(context, &symbols[i], done + i);
    }
    return result;
}

struct indexing {
    struct range_table *index;
    uint64_t start;
    uint64_t size;
};

static int index_symbol(void *context, const Elf64_Sym *symbol, uint32_t number)
{
    const struct indexing *const indexing = context;
    return overlaps(symbol, indexing->start, indexing->size)
               ? range_table_add(indexing->index, symbol->st_value, symbol->st_size, number)
               : 0;
}

static int build_index(struct symbol_table *table, uint64_t start, uint64_t size)
{
    range_table_free(&table->index);
    table->indexed_size = 0;
    const int result =
        symbol_table_visit(table, index_symbol, &(struct indexing){&table->index, start, size});
    if (result == -ENOMEM) {
        range_table_free(&table->index);
        return result;
    }
    range_table_sort(&table->index);
    table->indexed_start = start;
    table->indexed_size = size;
    return 0;
}

static int index_around(struct symbol_table *table, uint64_t address)
{
    if (address - table->indexed_start < table->indexed_size)
        return 0;
    const uint64_t last_size = table->indexed_size;
    int result = last_size == 0 ? build_index(table, 0, UINT64_MAX) : -ENOMEM;
    for (uint64_t size = last_size ? last_size : PART_BYTES_MAX;
         result < 0 && size >= PART_BYTES_MIN; size /= PART_DIVISOR)
        result = build_index(table, address, size);
    return result;
}

int symbol_table_read(const struct symbol_table *table, uint64_t number, Elf64_Sym *symbol,
                      char name[SYMBOL_NAME_MAX])
{
    if (elf_records_read(table->image, ELF_SYMBOL, table->symbols.offset, number, symbol, 1) < 0 ||
        image_read_string(table->image, table->strings, symbol->st_name, name, SYMBOL_NAME_MAX) < 0)
        return -ENOENT;
    *strchrnul(name, '@') = 0;
    return name[0] ? 0 : -ENOENT;
}

/* Each term outweighs all that follow. */
uint64_t symbol_rank(const Elf64_Sym *symbol, const char *name, const char *hint)
{
    const unsigned binding = ELF64_ST_BIND(symbol->st_info);
    uint64_t rank = ELF64_ST_TYPE(symbol->st_info) != STT_FUNC;
    rank = rank * 2 + (binding == STB_LOCAL);
    rank = rank * SYMBOL_NAME_MAX + strspn(name, "_");
    rank = rank * 2 + (binding == STB_WEAK);
    rank = rank * 2 + (!hint || strcmp(name, hint) != 0);
    return rank * SYMBOL_NAME_MAX + strlen(name);
}

static int find_best(struct symbol_table *table, uint64_t address, bool indirect, const char *hint,
                     char name[SYMBOL_NAME_MAX])
{
    if (index_around(table, address) < 0)
        return -ENOMEM;
    uint64_t best_rank = UINT64_MAX;
    const struct range *const innermost = range_table_find(&table->index, address, NULL);
    for (const struct range *range = innermost;
         range && range->start == innermost->start && innermost - range < ALIASES_MAX;
         range = range_table_find(&table->index, address, range)) {
        Elf64_Sym symbol;
        char alias[SYMBOL_NAME_MAX];
        if (symbol_table_read(table, range->value, &symbol, alias) < 0)
            continue;
        if (indirect && (ELF64_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC || range->start != address))
            continue;
        const uint64_t rank = symbol_rank(&symbol, alias, hint);
        if (rank < best_rank || (rank == best_rank && strcmp(alias, name) < 0)) {
            best_rank = rank;
            memcpy(name, alias, strlen(alias) + 1);
        }
    }
    return best_rank == UINT64_MAX ? -ENOENT : 0;
}

int symbol_table_find(struct symbol_table *table, uint64_t address, const char *hint,
                      char name[SYMBOL_NAME_MAX])
{
    return find_best(table, address, false, hint, name);
}

int symbol_table_find_indirect(struct symbol_table *table, uint64_t address,
                               char name[SYMBOL_NAME_MAX])
{
    return find_best(table, address, true, NULL, name);
}

int symbol_table_find_all(struct symbol_table *table, uint64_t address, uint32_t *numbers,
                          size_t capacity)
{
    if (index_around(table, address) < 0)
        return -ENOMEM;
    size_t count = 0;
    const struct range *const innermost = range_table_find(&table->index, address, NULL);
    for (const struct range *range = innermost;
         range && range->start == innermost->start && count < capacity;
         range = range_table_find(&table->index, address, range))
        numbers[count++] = range->value;
    return (int)count;
}

void symbol_table_free(struct symbol_table *table)
{
    range_table_free(&table->index);
    *table = (struct symbol_table){0};
}
