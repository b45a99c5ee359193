/* One file's DWARF sections, and its units as libdw sees them.
 *
 * Each unit is shown to libdw as a file of its own. Given the real file, libdw would read every
 * section whole, visit every earlier unit, and open supplementary files unchecked. The price is
 * that strings and references between units are looked up here. */
#pragma once

#include "collector/symbol/section.h"

#include <elfutils/libdw.h>

enum debug_section {
    /* Those that libdw reads. */
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_SHOWN_COUNT,
    DEBUG_ARANGES = DEBUG_SHOWN_COUNT,
    DEBUG_LINE,
    DEBUG_LINE_STR,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_SECTION_COUNT,
};

enum { OPEN_UNITS_MAX = 16, UNIT_HEAD_BYTES = 4096 };

/* Shared by all the steps of one look-up. A step that fails returns nothing; if the cause may
 * pass, it is also left in `error`, and whatever was gathered is incomplete. */
struct debug_job {
    int64_t deadline_ns;
    int error; /* 0, -ETIME or -ENOMEM */
    unsigned steps;
};

struct unit {
    struct debug_sections *file;
    Dwarf *dwarf; /* null in a free slot */
    Dwarf_Die root;
    uint64_t offset; /* in .debug_info; libdw counts from here */
    uint64_t end;
    uint64_t last_use;
    unsigned version;
    unsigned offset_size;
    bool whole; /* otherwise only the root entry may be read */
    Elf *elf;
    struct {
        Elf64_Ehdr header;
        Elf64_Shdr sections[DEBUG_SHOWN_COUNT + 2];
        char names[96];
    } shell;
};

struct debug_sections {
    struct section sections[DEBUG_SECTION_COUNT];
    struct debug_sections *supplement; /* or null */
    struct debug_job *job;
    struct buffer unit_ends; /* of the units listed so far, in order */
    struct unit open_units[OPEN_UNITS_MAX];
    uint64_t uses;
};

void debug_sections_init(struct debug_sections *file, const struct image *image,
                         struct debug_sections *supplement, struct debug_job *job);
void debug_sections_unload(struct debug_sections *file);
void debug_sections_free(struct debug_sections *file);
size_t debug_sections_bytes(const struct debug_sections *file);

/* True for 0. */
bool debug_job_check(struct debug_job *job, int result);
/* Call in every loop that a file could make long. */
bool debug_job_continues(struct debug_job *job);
/* Runs a function that calls libdw, and returns to here if libdw runs out of memory. */
void debug_job_run(struct debug_job *job, void (*function)(void *), void *context);

bool debug_record(struct debug_sections *file, enum debug_section which, uint64_t offset,
                  uint64_t wanted, struct record *record);

/* A unit and its entries stay valid until OPEN_UNITS_MAX others have been asked for. */
struct unit *unit_open(struct debug_sections *file, uint64_t offset, bool whole);
/* The entry at an offset in .debug_info, and its unit. */
struct unit *unit_entry_at(struct debug_sections *file, uint64_t offset, Dwarf_Die *entry);
/* The entry that an attribute refers to, and its unit. */
struct unit *unit_follow(struct unit *unit, Dwarf_Attribute *reference, Dwarf_Die *entry);
/* Loads what dwarf_ranges needs for an entry. */
void unit_load_ranges(struct unit *unit, Dwarf_Die *entry);
/* A string kept outside the unit, given its form and value; or null. */
const char *unit_string_at(struct unit *unit, unsigned form, uint64_t value);
const char *unit_string(struct unit *unit, Dwarf_Die *entry, unsigned attribute);
uint64_t entry_number(Dwarf_Die *entry, unsigned attribute, uint64_t otherwise);

/* A linker leaves the DWARF of a function that it discarded, at an address near 0 or near -1. */
static inline bool is_live_code(uint64_t address, uint64_t code_start)
{
    return address >= code_start && address < UINT64_C(1) << FRAME_OFFSET_BITS;
}
