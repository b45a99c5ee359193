#include "collector/symbol/scope_table.h"

#include <dwarf.h>

enum { DEPTH_MAX = 2048, RECURSION_DEPTH_MAX = 64, SCOPES_MAX = 8 << 20 };

#define NO_SCOPE UINT32_MAX

/* An entry whose children are being read. */
struct parent {
    uint32_t scope;   /* or NO_SCOPE */
    bool in_function; /* it is, or is within, a function that has code */
    uint64_t origin;  /* the offset of its scope's abstract entry, or 0 */
};

static uint32_t scope_count(const struct scope_table *table)
{
    return (uint32_t)BUFFER_COUNT(&table->scopes, struct scope);
}

static uint32_t inlined_count(const struct scope_table *table)
{
    return (uint32_t)BUFFER_COUNT(&table->inlined.ranges, struct range);
}

/* Returns the new scope's number, or NO_SCOPE if the entry has no code. */
static uint32_t add_scope(struct scope_table *table, struct unit *unit, const struct entry *entry,
                          uint64_t code_start)
{
    const bool inlined = entry->tag == DW_TAG_inlined_subroutine;
    const uint32_t number = scope_count(table), first_range = inlined_count(table);
    if (!debug_job_check(unit->file->job, number < SCOPES_MAX ? 0 : -E2BIG) ||
        !entry_add_ranges(unit, entry, code_start, inlined ? &table->inlined : &table->functions,
                          number))
        return NO_SCOPE;
    const struct scope scope = {
        .entry = (uint32_t)(entry->offset - unit->offset),
        .first_range = first_range,
        .end = number + 1,
        .call_file = (uint32_t)entry_number(entry, ATTRIBUTE_CALL_FILE, NO_FILE),
        .call_line = (uint32_t)entry_number(entry, ATTRIBUTE_CALL_LINE, 0),
        .call_column = (uint16_t)entry_number(entry, ATTRIBUTE_CALL_COLUMN, 0),
        .inlined = inlined,
    };
    return debug_job_check(unit->file->job, array_append(&table->scopes, &scope, sizeof(scope)))
               ? number
               : NO_SCOPE;
}

static bool may_hold_code(uint32_t tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_namespace || tag == DW_TAG_module ||
           tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
           tag == DW_TAG_enumeration_type || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

static void end_scope(struct scope_table *table, uint32_t number)
{
    if (number != NO_SCOPE)
        ((struct scope *)table->scopes.data)[number].end = scope_count(table);
}

static uint64_t origin_of(const struct unit *unit, const struct entry *entry)
{
    struct entry_place place;
    return entry_reference(unit, entry, ATTRIBUTE_ABSTRACT_ORIGIN, &place) ? place.offset : 0;
}

/* A call from a function to itself shows it, and so does its second inlined copy within another. */
static void note_recursion(struct scope_table *table, const struct unit *unit,
                           const struct entry *entry, const struct parent *parents, size_t depth)
{
    const bool is_call = entry->tag == DW_TAG_call_site || entry->tag == DW_TAG_GNU_call_site;
    if (!is_call && entry->tag != DW_TAG_inlined_subroutine)
        return;
    const uint64_t callee = origin_of(unit, entry);
    size_t copies = is_call;
    for (size_t i = depth; callee && i-- > depth - MINIMUM(depth, (size_t)RECURSION_DEPTH_MAX);) {
        if (parents[i].scope == NO_SCOPE)
            continue;
        struct scope *const scope = (struct scope *)table->scopes.data + parents[i].scope;
        copies += parents[i].origin == callee || unit->offset + scope->entry == callee;
        if (!scope->inlined) {
            scope->has_recursion |= copies >= 2;
            return;
        }
    }
}

static void read_scopes(struct scope_table *table, struct unit *unit, uint64_t code_start)
{
    struct debug_job *const job = unit->file->job;
    struct parent parents[DEPTH_MAX] = {{NO_SCOPE, false, 0}};
    size_t depth = unit->root.has_children;
    struct entry entry;
    /* Some producers leave out the entries that would end the last lists of children. */
    for (uint64_t offset = unit->root.end; depth > 0 && offset < unit->end &&
                                           debug_job_continues(job) &&
                                           unit_read_entry(unit, offset, &entry);) {
        offset = entry.end;
        if (entry.tag == 0) {
            end_scope(table, parents[--depth].scope);
            continue;
        }
        struct parent parent = {NO_SCOPE, parents[depth - 1].in_function, 0};
        if (entry.tag == DW_TAG_subprogram ||
            (entry.tag == DW_TAG_inlined_subroutine && parent.in_function))
            parent.scope = add_scope(table, unit, &entry, code_start);
        if (entry.tag == DW_TAG_subprogram)
            parent.in_function = parent.scope != NO_SCOPE;
        if (parent.scope != NO_SCOPE)
            parent.origin = origin_of(unit, &entry);
        if (parent.in_function)
            note_recursion(table, unit, &entry, parents, depth);
        if (!entry.has_children)
            continue;
        if (!may_hold_code(entry.tag) && entry_sibling(unit, &entry))
            offset = entry_sibling(unit, &entry);
        else if (debug_job_check(job, depth < DEPTH_MAX ? 0 : -E2BIG))
            parents[depth++] = parent;
        else
            break;
    }
    while (depth > 0)
        end_scope(table, parents[--depth].scope);
}

void scope_table_read(struct scope_table *table, struct unit *unit, uint64_t code_start)
{
    table->scopes.budget = table->inlined.ranges.budget = table->functions.ranges.budget =
        unit->file->budget;
    read_scopes(table, unit, code_start);
    array_trim(&table->scopes);
    array_trim(&table->inlined.ranges);
    range_table_sort(&table->functions);
}

static bool inlined_scope_holds(const struct scope_table *table, uint32_t number, uint64_t address)
{
    const struct scope *const scopes = table->scopes.data;
    const struct range *const ranges = table->inlined.ranges.data;
    const uint32_t end =
        number + 1 < scope_count(table) ? scopes[number + 1].first_range : inlined_count(table);
    for (uint32_t i = scopes[number].first_range; i < end; i++)
        if (range_holds(&ranges[i], address))
            return true;
    return false;
}

size_t scope_table_find(const struct scope_table *table, uint64_t address, struct scope **scopes,
                        size_t capacity)
{
    const struct range *const function = range_table_find(&table->functions, address, NULL);
    if (!function)
        return 0;
    struct scope *const all = table->scopes.data;
    size_t count = 0;
    scopes[count++] = &all[function->value];
    for (uint32_t number = function->value + 1, end = scopes[0]->end; number < end;) {
        if (!all[number].inlined || !inlined_scope_holds(table, number, address)) {
            number = all[number].end;
            continue;
        }
        if (count == capacity)
            break;
        scopes[count++] = &all[number];
        end = all[number++].end;
    }
    return count;
}

void scope_table_free(struct scope_table *table)
{
    array_free(&table->scopes);
    range_table_free(&table->inlined);
    range_table_free(&table->functions);
}
