/* One file's DWARF: its sections, its units and their entries.
 *
 * libdw cannot serve here. It either maps the file, which raises SIGBUS in the host if the file is
 * then truncated, or reads every section whole; it inflates every compressed section whole; it has
 * no deadline; and it opens other files by the paths that it finds. */
#pragma once

#include "collector/symbol/abbreviations.h"

enum debug_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_ARANGES,
    DEBUG_LINE,
    DEBUG_LINE_STR,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_CU_INDEX,
    DEBUG_SECTION_COUNT,
};

enum { OPEN_UNITS_MAX = 16 };

struct entry {
    uint64_t offset; /* in .debug_info */
    uint64_t end;    /* where its first child starts, or else what follows it */
    uint32_t tag;    /* 0 for the entry that ends a list of children */
    bool has_children;
    uint32_t present; /* a bit for each attribute that has a value */
    struct dwarf_value values[ATTRIBUTE_COUNT];
};

struct unit {
    struct dwarf_file *file; /* null in a free slot */
    struct dwarf_format format;
    uint64_t offset; /* in .debug_info */
    uint64_t end;
    uint64_t id; /* the same in a skeleton and its split unit */
    uint64_t last_use;
    struct array bytes; /* from `offset`: all of them, or enough for the root */
    struct abbreviations abbreviations;
    struct entry root;
};

/* What a split unit takes from its skeleton, and from its package's index. */
struct skeleton {
    struct dwarf_file *file;              /* which has its .debug_addr and .debug_ranges */
    uint64_t starts[DEBUG_SECTION_COUNT]; /* of its part of each section */
    uint64_t base_address;
};

struct dwarf_file {
    struct skeleton skeleton; /* zero unless it holds split units */
    struct section sections[DEBUG_SECTION_COUNT];
    struct dwarf_file *supplement; /* or null */
    uint8_t address_size;
    struct debug_job *job;
    struct budget *budget;
    struct array unit_ends; /* of the units listed so far, in order */
    struct unit open_units[OPEN_UNITS_MAX];
    uint64_t uses;
};

/* For a file that is zeroed or freed. `ending` follows each section's name: ".dwo", or nothing. */
void dwarf_file_init(struct dwarf_file *file, const struct image *image, const char *ending,
                     struct debug_job *job, struct budget *budget);
/* Makes each unit be read again when it is next asked for. */
void dwarf_file_forget_units(struct dwarf_file *file);
/* Drops the units and the sections' contents. */
void dwarf_file_unload(struct dwarf_file *file);
/* Also drops all else that is large. */
void dwarf_file_close(struct dwarf_file *file);
void dwarf_file_free(struct dwarf_file *file);

/* These and all that follow leave the cause of a failure in the file's job. */
bool dwarf_file_record(struct dwarf_file *file, enum debug_section which, uint64_t offset,
                       struct contribution *contribution);
bool dwarf_file_peek(struct dwarf_file *file, enum debug_section which, uint64_t offset,
                     size_t wanted, struct scanner *scanner);

/* A unit and its entries stay valid until OPEN_UNITS_MAX others have been asked for. Unless it is
 * opened `whole`, only its root may be read. */
struct unit *unit_open(struct dwarf_file *file, uint64_t offset, bool whole);
/* The unit that has the entry at an offset in .debug_info, opened whole. */
struct unit *unit_around(struct dwarf_file *file, uint64_t offset);
bool unit_read_entry(struct unit *unit, uint64_t offset, struct entry *entry);

static inline bool entry_has(const struct entry *entry, enum attribute attribute)
{
    return entry->present >> attribute & 1;
}
