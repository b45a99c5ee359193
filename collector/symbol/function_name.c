#include "collector/symbol/function_name.h"

#include "collector/symbol/demangle.h"

#include <dwarf.h>
#include <errno.h>
#include <stdio.h>

enum { REFERENCES_MAX = 8, ENCLOSING_FUNCTIONS_MAX = 3, NESTING_MAX = 32 };

/* An entry's place, which unlike a Dwarf_Die survives the closing of its unit. */
struct place {
    struct debug_sections *file;
    uint64_t offset;
};

struct description {
    const char *linkage_name;
    const char *name;
    uint32_t start_line;
    struct place declaration; /* the end of the chain, which sits in the enclosing scope */
};

static struct description follow_chain(struct place place)
{
    struct description found = {.declaration = place};
    Dwarf_Die entry;
    struct unit *unit = unit_entry_at(place.file, place.offset, &entry);
    for (int step = 0; unit && step < REFERENCES_MAX; step++) {
        found.declaration = (struct place){unit->file, unit->offset + dwarf_dieoffset(&entry)};
        if (!found.linkage_name)
            found.linkage_name = unit_string(unit, &entry, DW_AT_linkage_name);
        if (!found.linkage_name)
            found.linkage_name = unit_string(unit, &entry, DW_AT_MIPS_linkage_name);
        if (!found.name)
            found.name = unit_string(unit, &entry, DW_AT_name);
        if (!found.start_line)
            found.start_line = (uint32_t)entry_number(&entry, DW_AT_decl_line, 0);
        Dwarf_Attribute reference;
        if (!dwarf_attr(&entry, DW_AT_abstract_origin, &reference) &&
            !dwarf_attr(&entry, DW_AT_specification, &reference))
            break;
        unit = unit_follow(unit, &reference, &entry);
    }
    return found;
}

/* Entries do not point to their parents, so go down from the root. Outermost first. */
static size_t find_ancestors(struct place place, uint64_t ancestors[NESTING_MAX])
{
    Dwarf_Die target, entry, next;
    struct unit *const unit = unit_entry_at(place.file, place.offset, &target);
    if (!unit)
        return 0;
    const uint64_t language = entry_number(&unit->root, DW_AT_language, 0);
    if (language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
        language == DW_LANG_C11 || language == DW_LANG_Go)
        return 0;
    entry = unit->root;
    for (size_t count = 0; count < NESTING_MAX && dwarf_child(&entry, &entry) == 0; count++) {
        while (debug_job_continues(place.file->job) && dwarf_siblingof(&entry, &next) == 0 &&
               next.addr > entry.addr && next.addr <= target.addr)
            entry = next;
        if (entry.addr == target.addr)
            return count;
        ancestors[count] = unit->offset + dwarf_dieoffset(&entry);
    }
    return 0;
}

static void append_scope(char text[SYMBOL_NAME_MAX], const char *name)
{
    const size_t length = strlen(text);
    snprintf(text + length, SYMBOL_NAME_MAX - length, "%s%s", length ? "::" : "", name);
}

/* GCC gives no mangled name to what cannot be linked to, such as a lambda, and "operator()" alone
 * says too little. */
// NOLINTNEXTLINE(misc-no-recursion): ENCLOSING_FUNCTIONS_MAX bounds it.
static void qualify(const struct description *function, unsigned depth, char text[SYMBOL_NAME_MAX])
{
    uint64_t ancestors[NESTING_MAX];
    const size_t count = find_ancestors(function->declaration, ancestors);
    text[0] = 0;
    for (size_t i = 0; i < count; i++) {
        const struct place place = {function->declaration.file, ancestors[i]};
        Dwarf_Die entry;
        const int tag = unit_entry_at(place.file, place.offset, &entry) ? dwarf_tag(&entry) : 0;
        if (tag == DW_TAG_lexical_block)
            continue;
        const struct description scope = follow_chain(place);
        if (tag == DW_TAG_subprogram && scope.linkage_name)
            readable_name(scope.linkage_name, text);
        else if (tag == DW_TAG_subprogram && scope.name && depth < ENCLOSING_FUNCTIONS_MAX)
            qualify(&scope, depth + 1, text);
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

const struct function *function_describe(struct debug_sections *file, uint64_t offset,
                                         struct pool *pool)
{
    const struct description found = follow_chain((struct place){file, offset});
    char text[SYMBOL_NAME_MAX] = "";
    if (found.linkage_name)
        snprintf(text, sizeof(text), "%.*s", SYMBOL_NAME_MAX - 1, found.linkage_name);
    else if (found.name)
        qualify(&found, 0, text);
    struct function *const function = pool_allocate(pool, sizeof(*function));
    const char *const name = pool_string(pool, text);
    if (!function || !name)
        file->job->error = -ENOMEM;
    if (file->job->error)
        return NULL;
    *function = (struct function){name[0] ? name : NULL, found.start_line};
    return function;
}
