/* Better names for addresses that were named without their debug file: those of a closed file, of a
 * store and of a pprof file. The module's own file is not needed, only its build id. */
#pragma once

#include "collector/symbol/debug_cache.h"
#include "collector/symbol/symbolizer.h"

/* Whether it shows an offset or an address in place of a function. */
bool symbol_is_unnamed(const struct symbol *symbol);
/* Whether it has what only DWARF gives: a file, a line or inlined functions. */
bool symbol_has_source(const struct symbol *symbol);
/* Whether a debug file or a supplement could add to it. */
bool symbol_may_improve(const struct symbol *symbol);
/* Whether `found`, which comes from a debug file alone, says more than `known`. Either way, the
 * better of them is left with the shortfall that is to be told. */
bool symbol_is_improved_by(struct symbol *known, struct symbol *found);

/* For one module of a profile that was read from a store or a file. */
struct renaming {
    bool is_possible;
    struct missing_file missing;
    struct module_info module; /* under which the symbolizer knows the debug file */
    uint64_t shift;            /* from the profile's offsets to the file's addresses */
};

/* Looks for the debug file. With `is_needed`, one that is missing is noted and requested. */
void renaming_begin(struct renaming *renaming, const struct module_info *module, bool is_needed);
/* Replaces the symbol if there is a better one, which is valid as symbolizer_find's result is. */
void renaming_apply(struct renaming *renaming, struct symbolizer *symbolizer, uint64_t offset,
                    int64_t deadline_ns, struct symbol *symbol);
