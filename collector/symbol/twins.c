#include "collector/symbol/twins.h"

#include "collector/symbol/jumps.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    SYMBOLS_EXAMINED_MAX = 256,
    JUMPS_EXAMINED_MAX = 16,
    DEFINITIONS_SOUGHT_MAX = 32,
    SHOWN_MAX = 4,
    SHOWN_BYTES_MAX = 1000,
    COMMENT_BYTES_MAX = 4096,
};

struct candidate {
    char *symbol; /* undecorated */
    char *name;
    uint64_t rank;
    uint8_t binding;
    bool is_mangled;
    bool is_twin;
};

/* The symbols at one address, and the functions that jump there. */
struct group {
    const struct twins_sources *sources;
    uint64_t start;
    char described[SYMBOL_NAME_MAX]; /* undecorated, and safe from questions to DWARF */
    bool is_cut_short;
    size_t count;
    struct candidate candidates[SYMBOLS_EXAMINED_MAX + JUMPS_EXAMINED_MAX];
};

static enum linker_kind linker_of(const struct image *image)
{
    static const char *const folding[] = {"Linker: ", "mold "};
    char text[COMMENT_BYTES_MAX];
    const Elf64_Shdr *const comment = image_section(image, ".comment");
    const size_t size = comment ? MINIMUM(comment->sh_size, sizeof text) : 0;
    if (image_section(image, ".note.gnu.gold-version"))
        return LINKER_MAY_FOLD;
    if (!comment || image_read(image, comment->sh_offset, text, size) < 0)
        return LINKER_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(folding); i++)
        if (memmem(text, size, folding[i], strlen(folding[i])))
            return LINKER_MAY_FOLD;
    return comment->sh_size == size ? LINKER_NEVER_FOLDS : LINKER_UNKNOWN;
}

/* Such as C1 and C2, or D1 and D2, which are one constructor or destructor. */
static bool are_variants(const char *a, const char *b)
{
    size_t same = 0;
    while (a[same] && a[same] == b[same])
        same++;
    if (!a[same] || !b[same])
        return a[same] == b[same];
    return strncmp(a, "_Z", 2) == 0 && same > 2 && strchr("CDI", a[same - 1]) &&
           strchr("0123459", a[same]) && strcmp(a + same + 1, b + same + 1) == 0;
}

/* The symbols of `readADC1` and `readADC2` differ just as variants do, but their names differ too.
 * `name` is null if the symbol could not be read. */
static bool group_has(const struct group *group, const char *symbol, const char *name)
{
    for (size_t i = 0; i < group->count; i++)
        if (are_variants(group->candidates[i].symbol, symbol) &&
            (!name || strcmp(group->candidates[i].name, name) == 0))
            return true;
    return false;
}

static int add_candidate(struct group *group, const Elf64_Sym *symbol, const char *system_name,
                         bool is_twin)
{
    char plain[SYMBOL_NAME_MAX], name[SYMBOL_NAME_MAX];
    undecorated_name(system_name, plain);
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        return 0;
    const enum demangling demangling = readable_name(plain, name);
    if (group_has(group, plain, demangling == NAME_DEMANGLED ? name : NULL))
        return 0;
    const struct candidate candidate = {.symbol = strdup(plain),
                                        .name = strdup(name),
                                        .rank = symbol_rank(symbol, system_name, NULL),
                                        .binding = ELF64_ST_BIND(symbol->st_info),
                                        .is_mangled = demangling != NAME_PLAIN,
                                        .is_twin = is_twin};
    group->candidates[group->count++] = candidate;
    return candidate.symbol && candidate.name ? 0 : -ENOMEM;
}

static void free_candidates(struct group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        free(group->candidates[i].symbol);
        free(group->candidates[i].name);
    }
}

static int ask(const struct group *group, enum debug_question question, uint64_t address,
               const char *symbol)
{
    const struct twins_sources *const sources = group->sources;
    return debug_info_ask(sources->debug_info, question, address, symbol, sources->deadline_ns);
}

/* As `__libc_malloc` and `je_malloc` are to `malloc`. */
static bool is_prefixed_form(const char *longer, const char *name)
{
    name += strspn(name, "_");
    const size_t length = strlen(longer), size = strlen(name);
    return length > size && longer[length - size - 1] == '_' &&
           strcmp(longer + length - size, name) == 0;
}

/* Aliases are mostly weak, or have the names that C reserves for its library. Where twins are known
 * to be among them, it takes more: that the name is also a form of another. */
static bool looks_like_alias(const struct group *group, const struct candidate *candidate,
                             bool has_twins)
{
    if (candidate->is_mangled || (candidate->binding != STB_WEAK && candidate->symbol[0] != '_'))
        return false;
    for (size_t i = 0; has_twins && i < group->count; i++) {
        const struct candidate *const other = &group->candidates[i];
        if (other->rank < candidate->rank && (is_prefixed_form(candidate->symbol, other->symbol) ||
                                              is_prefixed_form(other->symbol, candidate->symbol)))
            return true;
    }
    return !has_twins;
}

static void mark_all_but_aliases(struct group *group, bool has_twins, bool only_local)
{
    for (struct candidate *each = group->candidates; each < group->candidates + group->count;
         each++)
        each->is_twin = !looks_like_alias(group, each, has_twins) &&
                        (!only_local || each->binding == STB_LOCAL);
}

/* Hidden aliases become local symbols too. */
static void unmark_prefixed_forms(struct group *group)
{
    for (struct candidate *each = group->candidates; each < group->candidates + group->count;
         each++)
        for (size_t i = 0; i < group->count; i++)
            each->is_twin &= !is_prefixed_form(each->symbol, group->candidates[i].symbol);
}

/* A compiler leaves a twin's definition in its unit, and an alias has none. An exported function of
 * C always keeps an address of its own. */
static int mark_defined(struct group *group)
{
    size_t sought = 0;
    for (struct candidate *each = group->candidates; each < group->candidates + group->count;
         each++) {
        int defined = strcmp(each->symbol, group->described) == 0;
        if (!defined && (each->binding == STB_LOCAL || each->is_mangled) &&
            sought++ < DEFINITIONS_SOUGHT_MAX)
            defined = ask(group, DEBUG_UNIT_DEFINES, group->start, each->symbol);
        if (defined < 0)
            return defined;
        each->is_twin = defined;
    }
    return 0;
}

static int mark_twins(struct group *group, enum linker_kind linker)
{
    size_t mangled = 0;
    for (size_t i = 0; i < group->count; i++)
        mangled += group->candidates[i].is_mangled;
    if (mangled == group->count) {
        mark_all_but_aliases(group, true, false);
        return 0;
    }
    if (!group->sources->debug_info) {
        /* A compiler gives one address only to functions that are not exported. */
        mark_all_but_aliases(group, false, linker != LINKER_MAY_FOLD);
        if (linker != LINKER_MAY_FOLD)
            unmark_prefixed_forms(group);
        return 0;
    }
    /* Rust has no aliases, and its compiler leaves no trace of a twin but its symbol. */
    int folded = ask(group, DEBUG_IS_RUST, group->start, NULL);
    if (folded == 0 && linker != LINKER_NEVER_FOLDS)
        folded = ask(group, DEBUG_STARTS_SEVERAL, group->start, NULL);
    if (folded > 0)
        mark_all_but_aliases(group, true, false);
    return folded == 0 ? mark_defined(group) : MINIMUM(folded, 0);
}

/* A jump that the programmer wrote has an entry in DWARF, and one from the compiler has none. */
static int add_if_made_by_compiler(struct group *group, uint32_t number)
{
    Elf64_Sym symbol;
    char system_name[SYMBOL_NAME_MAX], plain[SYMBOL_NAME_MAX];
    if (symbol_table_read(group->sources->table, number, &symbol, system_name) < 0)
        return 0;
    undecorated_name(system_name, plain);
    const int described = ask(group, DEBUG_IS_DESCRIBED, symbol.st_value, NULL);
    if (described != 0)
        return MINIMUM(described, 0);
    const int defined = ask(group, DEBUG_UNIT_DEFINES, group->start, plain);
    return defined > 0 ? add_candidate(group, &symbol, system_name, true) : defined;
}

static int add_jumps(struct group *group, struct twins *twins)
{
    const struct twins_sources *const sources = group->sources;
    if (twins->jumps_table != sources->table) {
        range_table_free(&twins->jumps);
        twins->jumps_table = NULL;
        if (jumps_read(sources->table, sources->own, &twins->jumps) < 0)
            return -ENOMEM;
        twins->jumps_table = sources->table;
    }
    int result = 0;
    const struct range *jump = NULL;
    for (int i = 0; i < JUMPS_EXAMINED_MAX && result == 0 &&
                    (jump = range_table_find(&twins->jumps, group->start, jump));
         i++)
        result = add_if_made_by_compiler(group, jump->value);
    return result;
}

/* The function that jumps lead to is a twin of theirs, under the best of its names. */
static void mark_best_unless_any(struct group *group, size_t count)
{
    struct candidate *best = group->candidates;
    for (struct candidate *each = best; each < group->candidates + count; each++) {
        if (each->is_twin)
            return;
        best = each->rank < best->rank ? each : best;
    }
    best->is_twin = true;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Leaves it empty unless there are two twins. Overloads have one name between them. */
static void write_names(const struct group *group, char text[SYMBOL_NAME_MAX])
{
    const char *names[COUNT_OF(group->candidates)];
    size_t count = 0, distinct = 0, length = 0;
    for (size_t i = 0; i < group->count; i++)
        if (group->candidates[i].is_twin)
            names[count++] = group->candidates[i].name;
    if (count < 2)
        return;
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        if ((i == 0 || strcmp(names[i], names[i - 1]) != 0) && distinct++ < SHOWN_MAX)
            length += (size_t)snprintf(text + length, SYMBOL_NAME_MAX - length, "%s%.*s%s",
                                       length ? TWINS_SEPARATOR : "", SHOWN_BYTES_MAX, names[i],
                                       strlen(names[i]) > SHOWN_BYTES_MAX ? "..." : "");
    if (group->is_cut_short)
        (void)snprintf(text + length, SYMBOL_NAME_MAX - length, TWINS_SEPARATOR "and many more");
    else if (distinct > SHOWN_MAX)
        (void)snprintf(text + length, SYMBOL_NAME_MAX - length, TWINS_SEPARATOR "and %zu more",
                       distinct - SHOWN_MAX);
}

static int add_symbols(struct group *group, const uint32_t *numbers, size_t count)
{
    int result = 0;
    uint64_t size = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        Elf64_Sym symbol;
        char name[SYMBOL_NAME_MAX];
        if (symbol_table_read(group->sources->table, numbers[i], &symbol, name) < 0 ||
            (size && symbol.st_size != size))
            continue;
        size = symbol.st_size;
        group->start = symbol.st_value;
        result = add_candidate(group, &symbol, name, false);
    }
    return result;
}

static int work_out(struct twins *twins, struct group *group, const uint32_t *numbers, size_t count)
{
    const struct twins_sources *const sources = group->sources;
    if (twins->linker == LINKER_UNEXAMINED)
        twins->linker = MAXIMUM(linker_of(sources->own), linker_of(sources->table->image));
    undecorated_name(sources->debug_info ? sources->described : "", group->described);
    int result = add_symbols(group, numbers, count);
    const size_t at_start = group->count;
    if (result == 0 && at_start > 1)
        result = mark_twins(group, twins->linker);
    if (result == 0 && at_start > 0 && sources->debug_info)
        result = add_jumps(group, twins);
    if (result == 0 && group->count > at_start)
        mark_best_unless_any(group, at_start);
    if (result == 0)
        write_names(group, twins->names);
    return result;
}

int twins_find(struct twins *twins, const struct twins_sources *sources, uint64_t address,
               const char **names)
{
    uint32_t numbers[SYMBOLS_EXAMINED_MAX + 1];
    const int count = symbol_table_find_all(sources->table, address, numbers, COUNT_OF(numbers));
    if (count <= 0 || (count == 1 && !sources->debug_info))
        return MINIMUM(count, 0);
    if (twins->last_table != sources->table || twins->last_symbol != numbers[0] ||
        twins->last_had_debug_info != (sources->debug_info != NULL)) {
        struct group group = {.sources = sources, .is_cut_short = count > SYMBOLS_EXAMINED_MAX};
        twins->last_table = NULL;
        twins->names[0] = '\0';
        const int result =
            work_out(twins, &group, numbers, (size_t)MINIMUM(count, SYMBOLS_EXAMINED_MAX));
        free_candidates(&group);
        if (result < 0)
            return result;
        twins->last_table = sources->table;
        twins->last_symbol = numbers[0];
        twins->last_had_debug_info = sources->debug_info != NULL;
    }
    *names = twins->names;
    return twins->names[0] != '\0';
}

void twins_free(struct twins *twins)
{
    range_table_free(&twins->jumps);
}
