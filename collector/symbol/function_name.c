#include "collector/symbol/function_name.h"

#include "collector/symbol/demangle.h"

#include <dwarf.h>
#include <errno.h>
#include <stdio.h>

enum { REFERENCES_MAX = 8, ENCLOSING_FUNCTIONS_MAX = 3, NESTING_MAX = 32 };

/* DWARF 6's codes, which compilers use already and older headers lack. */
enum { LANGUAGE_C17 = 0x2c, LANGUAGE_FORTRAN18 = 0x2d };

struct description {
    uint32_t tag;
    const char *linkage_name;
    const char *name;
    uint32_t start_line;
    uint16_t start_column;
    uint64_t language;
    struct entry_place declaration; /* the end of the chain, which sits in the enclosing scope */
};

static struct description follow_chain(struct entry_place place, struct pool *pool)
{
    struct description found = {.declaration = place};
    for (int step = 0; step < REFERENCES_MAX; step++) {
        struct unit *const unit = unit_around(place.file, place.offset);
        struct entry entry;
        if (!unit || !unit_read_entry(unit, place.offset, &entry))
            break;
        found.declaration = place;
        if (!found.tag)
            found.tag = entry.tag;
        if (!found.linkage_name)
            found.linkage_name = entry_string(unit, &entry, ATTRIBUTE_LINKAGE_NAME, pool);
        if (!found.name)
            found.name = entry_string(unit, &entry, ATTRIBUTE_NAME, pool);
        if (!found.language)
            found.language = entry_number(&unit->root, ATTRIBUTE_LANGUAGE, 0);
        if (!found.start_column)
            found.start_column = (uint16_t)entry_number(&entry, ATTRIBUTE_DECL_COLUMN, 0);
        if (!found.start_line)
            found.start_line = (uint32_t)entry_number(&entry, ATTRIBUTE_DECL_LINE, 0);
        if (!entry_reference(unit, &entry, ATTRIBUTE_ABSTRACT_ORIGIN, &place) &&
            !entry_reference(unit, &entry, ATTRIBUTE_SPECIFICATION, &place))
            break;
    }
    return found;
}

static bool is_c(uint64_t language)
{
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == LANGUAGE_C17;
}

static bool is_fortran(uint64_t language)
{
    return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 ||
           language == DW_LANG_Fortran95 || language == DW_LANG_Fortran03 ||
           language == DW_LANG_Fortran08 || language == LANGUAGE_FORTRAN18;
}

static bool has_no_scopes(uint64_t language)
{
    return is_c(language) || language == DW_LANG_Go;
}

/* Entries do not point to their parents, so go down from the root. Outermost first. */
static size_t find_ancestors(struct entry_place place, uint64_t ancestors[NESTING_MAX])
{
    struct unit *const unit = unit_around(place.file, place.offset);
    if (!unit || has_no_scopes(entry_number(&unit->root, ATTRIBUTE_LANGUAGE, 0)))
        return 0;
    size_t depth = 0;
    uint64_t offset = unit->root.end;
    for (struct entry entry; offset < place.offset && debug_job_continues(place.file->job);) {
        if (!unit_read_entry(unit, offset, &entry) || (entry.tag == 0 && depth-- == 0))
            return 0;
        const uint64_t sibling = entry_sibling(unit, &entry);
        const bool passed = sibling != 0 && sibling <= place.offset;
        if (entry.has_children && !passed && depth++ < NESTING_MAX)
            ancestors[depth - 1] = offset;
        offset = passed ? sibling : entry.end;
    }
    return offset == place.offset && depth <= NESTING_MAX ? depth : 0;
}

static void append_scope(char text[SYMBOL_NAME_MAX], const char *name)
{
    const size_t length = strlen(text);
    snprintf(text + length, SYMBOL_NAME_MAX - length, "%s%s", length ? "::" : "", name);
}

/* GCC gives no mangled name to what cannot be linked to, such as a lambda, and "operator()" alone
 * says too little. */
// NOLINTNEXTLINE(misc-no-recursion): ENCLOSING_FUNCTIONS_MAX bounds it.
static void qualify(const struct description *function, unsigned depth, struct pool *pool,
                    char text[SYMBOL_NAME_MAX])
{
    uint64_t ancestors[NESTING_MAX];
    const size_t count = find_ancestors(function->declaration, ancestors);
    text[0] = 0;
    for (size_t i = 0; i < count && debug_job_continues(function->declaration.file->job); i++) {
        const struct description scope =
            follow_chain((struct entry_place){function->declaration.file, ancestors[i]}, pool);
        const uint32_t tag = scope.tag;
        if (tag == DW_TAG_lexical_block)
            continue;
        if (tag == DW_TAG_subprogram && scope.linkage_name && !is_fortran(scope.language) &&
            (readable_name(scope.linkage_name, text) != NAME_UNREADABLE || !scope.name))
            continue;
        if (tag == DW_TAG_subprogram && scope.name && depth < ENCLOSING_FUNCTIONS_MAX)
            qualify(&scope, depth + 1, pool, text);
        else if (scope.name)
            append_scope(text, scope.name);
        else if (tag == DW_TAG_namespace)
            append_scope(text, "(anonymous namespace)");
        else
            append_scope(text,
                         strstr(function->name, "operator()") ? "{lambda}" : "{unnamed type}");
    }
    append_scope(text, function->name);
}

static const char *qualified_name(const struct description *function, struct pool *pool)
{
    char text[SYMBOL_NAME_MAX];
    qualify(function, 0, pool, text);
    const char *const name = pool_string(pool, text);
    debug_job_check(function->declaration.file->job, name ? 0 : -ENOMEM);
    return name;
}

/* Fortran's symbols, such as `solve_` and `MAIN__`, do not say that they are mangled. One with no
 * linkage name is as its author wrote it, even if it looks like another language's; only C++'s and
 * Rust's are ever spelled out on purpose. */
static bool is_better_than_symbol(const struct description *function)
{
    char text[SYMBOL_NAME_MAX];
    if (!function->name || !function->name[0] || is_fortran(function->language))
        return function->name && function->name[0];
    if (function->linkage_name)
        return readable_name(function->linkage_name, text) == NAME_UNREADABLE;
    return function->language != DW_LANG_Mips_Assembler && function->language != DW_LANG_OCaml &&
           strncmp(function->name, "_Z", 2) != 0 && strncmp(function->name, "_R", 2) != 0 &&
           readable_name(function->name, text) == NAME_DEMANGLED;
}

const struct function *function_describe(struct entry_place place, struct pool *pool)
{
    struct debug_job *const job = place.file->job;
    job->fault = SHORTFALL_NONE;
    const struct description found = follow_chain(place, pool);
    const bool is_better = is_better_than_symbol(&found);
    const char *const qualified =
        found.name && (is_better || !found.linkage_name) ? qualified_name(&found, pool) : NULL;
    const char *const name = found.linkage_name ? found.linkage_name : qualified;
    struct function *const function = pool_allocate(pool, sizeof(*function));
    if (!debug_job_check(job, function ? 0 : -ENOMEM) || job->error)
        return NULL;
    *function = (struct function){name && name[0] ? name : NULL, is_better ? qualified : NULL,
                                  found.start_line, found.start_column, job->fault};
    return function;
}

/* GCC gives no linkage name to a static function of C++, whose symbol has its name after its
 * length. */
static bool has_symbol(const struct description *function, const char *symbol)
{
    char counted[SYMBOL_NAME_MAX + sizeof "4096"];
    if (function->linkage_name || !function->name || strncmp(symbol, "_Z", 2) != 0) {
        const char *const name = function->linkage_name ? function->linkage_name : function->name;
        return name && strcmp(name, symbol) == 0;
    }
    (void)snprintf(counted, sizeof counted, "%zu%s", strlen(function->name), function->name);
    return strstr(symbol, counted) != NULL;
}

bool unit_defines_function(struct unit *unit, const char *symbol, struct pool *pool)
{
    /* An assembler describes every symbol, whether or not it is an alias. */
    if (entry_number(&unit->root, ATTRIBUTE_LANGUAGE, 0) == DW_LANG_Mips_Assembler)
        return false;
    struct dwarf_file *const file = unit->file;
    const uint64_t start = unit->offset, end = unit->end;
    struct entry entry;
    for (uint64_t offset = unit->root.end; unit && offset < end && debug_job_continues(file->job) &&
                                           unit_read_entry(unit, offset, &entry);) {
        const bool is_function = entry.tag == DW_TAG_subprogram;
        offset =
            is_function && entry_sibling(unit, &entry) ? entry_sibling(unit, &entry) : entry.end;
        if (!is_function || entry_has(&entry, ATTRIBUTE_DECLARATION))
            continue;
        const struct description found =
            follow_chain((struct entry_place){file, entry.offset}, pool);
        if (has_symbol(&found, symbol))
            return true;
        unit = unit_open(file, start, true); /* the chain may have displaced it */
    }
    return false;
}
