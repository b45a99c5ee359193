/* One ELF symbol table, indexed by address on first use. Names stay in the file. When the
 * whole index does not fit the budget, only the addresses that follow the wanted one are indexed.
 */
#pragma once

#include "collector/symbol/demangle.h"
#include "collector/symbol/image.h"
#include "collector/symbol/range_table.h"

enum { SYMBOL_NUMBER_BITS = 24 };

struct symbol_table {
    const struct image *image;
    struct extent symbols;
    struct extent strings;
    uint64_t indexed_start;
    uint64_t indexed_size;    /* 0 until there is an index */
    struct range_table index; /* values are symbol numbers */
};

/* The table in a section; an empty one for null. */
struct symbol_table symbol_table_in_section(const struct image *image, const Elf64_Shdr *section,
                                            struct budget *budget);
/* The best name among the symbols that cover an address, or -ENOENT. `hint`, which may be null,
 * decides between equally good ones. */
int symbol_table_find(struct symbol_table *table, uint64_t address, const char *hint,
                      char name[SYMBOL_NAME_MAX]);
/* The name of the indirect function whose resolver starts at an address. */
int symbol_table_find_indirect(struct symbol_table *table, uint64_t address,
                               char name[SYMBOL_NAME_MAX]);
/* Writes the numbers of the symbols that start where the innermost one around an address does, and
 * returns how many: at most `capacity`. */
int symbol_table_find_all(struct symbol_table *table, uint64_t address, uint32_t *numbers,
                          size_t capacity);
/* Calls `visit` for each symbol that may be code, until it returns an error. */
typedef int symbol_visitor(void *context, const Elf64_Sym *symbol, uint32_t number);
int symbol_table_visit(const struct symbol_table *table, symbol_visitor *visit, void *context);
/* Lower is better: the name that a programmer would have written, such as malloc rather than
 * __libc_malloc, and raise rather than gsignal. `hint` is as above. */
uint64_t symbol_rank(const Elf64_Sym *symbol, const char *name, const char *hint);
/* A symbol by its number. No name has a version suffix. */
int symbol_table_read(const struct symbol_table *table, uint64_t number, Elf64_Sym *symbol,
                      char name[SYMBOL_NAME_MAX]);
void symbol_table_free(struct symbol_table *table);
