/* Which units have code at an address. .debug_aranges lists most; any that it omits are asked one
 * by one, and only once an address is found in none of the listed. */
#pragma once

#include "collector/symbol/dwarf_values.h"

enum unit_source { UNITS_LISTED, UNITS_UNLISTED, UNIT_SOURCE_COUNT };

struct unit_finder {
    struct dwarf_file *file;
    uint64_t code_start;
    struct range_table ranges[UNIT_SOURCE_COUNT]; /* values are places in `offsets` */
    struct array offsets;                         /* of units, in .debug_info */
    struct word_map listed_offsets;
    enum unit_source unread; /* the first source that has not been read to its end */
    uint64_t next_offset;    /* where the reading of that one has got to */
    enum shortfall fault;    /* of some unit, so that it is not known which addresses it has */
};

struct unit_finder unit_finder_empty(struct dwarf_file *file, uint64_t code_start);
/* Writes the offsets of up to `capacity` units, best first, and returns how many. Ask the sources
 * in order. If the job fails, the next call goes on from where this one got to. */
size_t unit_finder_find(struct unit_finder *finder, enum unit_source source, uint64_t address,
                        uint64_t *offsets, size_t capacity);
void unit_finder_free(struct unit_finder *finder);
