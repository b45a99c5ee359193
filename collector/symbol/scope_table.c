#include "collector/symbol/scope_table.h"

#include "collector/symbol/pool.h"

#include <dwarf.h>

enum { DEPTH_MAX = 512, SCOPES_MAX = 8 << 20 };

struct walk {
    struct scope_table *table;
    struct unit *unit;
    uint64_t code_start;
};

static uint32_t scope_count(const struct scope_table *table)
{
    return (uint32_t)BUFFER_COUNT(&table->scopes, struct scope);
}

static uint32_t inlined_count(const struct scope_table *table)
{
    return (uint32_t)BUFFER_COUNT(&table->inlined.ranges, struct range);
}

bool entry_add_ranges(struct unit *unit, Dwarf_Die *entry, uint64_t code_start,
                      struct range_table *table, uint32_t value)
{
    if (!dwarf_hasattr(entry, DW_AT_low_pc) && !dwarf_hasattr(entry, DW_AT_ranges))
        return false;
    unit_load_ranges(unit, entry);
    const size_t size_before = table->ranges.size;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; debug_job_continues(unit->file->job) &&
                             (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
        if (is_live_code(start, code_start))
            debug_job_check(unit->file->job, range_table_add(table, start, end - start, value));
    return table->ranges.size > size_before;
}

static bool add_scope(const struct walk *walk, Dwarf_Die *entry, bool inlined)
{
    struct scope_table *const table = walk->table;
    const uint32_t number = scope_count(table), first_range = inlined_count(table);
    if (number >= SCOPES_MAX ||
        !entry_add_ranges(walk->unit, entry, walk->code_start,
                          inlined ? &table->inlined : &table->functions, number))
        return false;
    const struct scope scope = {
        .entry = (uint32_t)dwarf_dieoffset(entry),
        .first_range = first_range,
        .end = number + 1,
        .call_file = (uint32_t)entry_number(entry, DW_AT_call_file, NO_FILE),
        .call_line = (uint32_t)entry_number(entry, DW_AT_call_line, 0),
        .inlined = inlined,
    };
    return debug_job_check(walk->unit->file->job,
                           buffer_append(&table->scopes, &scope, sizeof(scope)));
}

static bool may_hold_code(int tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_namespace || tag == DW_TAG_module ||
           tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
           tag == DW_TAG_enumeration_type || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

/* Visits an entry and its later siblings, and returns the zero that ends them, or null. Going on
 * from there saves dwarf_siblingof from reading each subtree again at every level. */
// NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it.
static const uint8_t *visit(const struct walk *walk, Dwarf_Die entry, unsigned depth,
                            bool in_function)
{
    struct unit *const unit = walk->unit;
    const uint8_t *const start = unit->file->sections[DEBUG_INFO].data + unit->offset;
    while (debug_job_continues(unit->file->job)) {
        const int tag = dwarf_tag(&entry);
        const uint32_t number = scope_count(walk->table);
        const bool inlined = tag == DW_TAG_inlined_subroutine;
        const bool added = (tag == DW_TAG_subprogram || (inlined && in_function)) &&
                           add_scope(walk, &entry, inlined);
        const uint8_t *end = NULL;
        Dwarf_Die next;
        if (may_hold_code(tag) && depth < DEPTH_MAX && dwarf_child(&entry, &next) == 0) {
            end = visit(walk, next, depth + 1, tag == DW_TAG_subprogram ? added : in_function);
            if (added)
                ((struct scope *)walk->table->scopes.data)[number].end = scope_count(walk->table);
            if (!end || !dwarf_offdie(unit->dwarf, (Dwarf_Off)(end + 1 - start), &next))
                return NULL;
            if (end[1] == 0)
                return end + 1;
        } else {
            const int result = dwarf_siblingof(&entry, &next);
            if (result != 0)
                return result > 0 ? next.addr : NULL;
        }
        if (next.addr <= entry.addr)
            return NULL;
        entry = next;
    }
    return NULL;
}

void scope_table_read(struct scope_table *table, struct unit *unit, uint64_t code_start)
{
    Dwarf_Die first;
    if (dwarf_child(&unit->root, &first) == 0)
        visit(&(struct walk){table, unit, code_start}, first, 0, false);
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

size_t scope_table_bytes(const struct scope_table *table)
{
    return whole_pages(table->scopes.size) + range_table_bytes(&table->inlined) +
           range_table_bytes(&table->functions);
}

void scope_table_free(struct scope_table *table)
{
    buffer_free(&table->scopes);
    range_table_free(&table->inlined);
    range_table_free(&table->functions);
}
