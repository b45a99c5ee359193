/* Gathers distinct frames, lays them out in mappings and asks the symbolizer about each. */
#include "proto/names.h"

#include "collector/base/clock.h"
#include "collector/symbol/demangle.h"
#include "proto/table.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { UNUSED_NODE = 0, USED_NODE = 1, PAGE_BYTES = 4096 };
enum {
    LISTED_MODULES_MAX = 3,
    LISTED_PATH_MAX = 96,
    LIST_BYTES = (LISTED_MODULES_MAX + 1) * LISTED_PATH_MAX
};

#define SYMBOLS_ONLY "have at best a symbol table's name, with no inlined frames, file or line"
#define INCOMPLETE "may lack names, inlined frames, files or lines"

static const struct {
    const char *cause;
    const char *effect;
} explanations[SHORTFALL_COUNT] = {
    [SHORTFALL_SPLIT_DWARF] =
        {"A .dwo or .dwp file made by -gsplit-dwarf is missing or does not match",
         "may lack inlined frames"},
    [SHORTFALL_NO_SUPPLEMENT] =
        {"A supplementary debug file made by dwz is missing or does not match", INCOMPLETE},
    [SHORTFALL_DEBUG_FILE_REFUSED] = {"A debug file cannot be read or belongs to another build",
                                      SYMBOLS_ONLY},
    [SHORTFALL_UNSUPPORTED] = {"Debug information is too large or in an unknown format",
                               INCOMPLETE},
    [SHORTFALL_MALFORMED] = {"Debug information is damaged", INCOMPLETE},
    [SHORTFALL_CLOSED_EARLY] =
        {"Time or memory ran out for naming code that has since been unloaded or stored",
         SYMBOLS_ONLY},
    [SHORTFALL_NO_FILE] = {"A file is gone, has changed or cannot be read",
                           "may show an offset in place of a name"},
    [SHORTFALL_NO_DESCRIPTOR] = {"No descriptor was free for reading names", INCOMPLETE},
    [SHORTFALL_NO_MEMORY] = {"Too little memory is spare for reading debug information",
                             SYMBOLS_ONLY},
    [SHORTFALL_NO_TIME] = {"Time ran out for reading debug information",
                           SYMBOLS_ONLY ". Ask again to get more"},
};

static void mark_used_nodes(const struct snapshot *snapshot, uint32_t *marks)
{
    const struct snapshot_node *const nodes = snapshot->nodes.data;
    const struct snapshot_sample *const samples = snapshot->samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        for (int32_t node = samples[i].node; node >= 0 && marks[node] == UNUSED_NODE;
             node = nodes[node].caller)
            marks[node] = USED_NODE;
}

/* Sorts the distinct frames into locations, and says where each of them went. */
static int sort_locations(struct names *names, const struct table *frames, struct buffer *places)
{
    const size_t count = table_count(frames);
    CLEANUP(buffer_free) struct buffer order = {0};
    frame_t *const sorted = buffer_extend(&order, count * sizeof *sorted);
    struct location *const locations = buffer_extend(&names->locations, count * sizeof *locations);
    uint32_t *const place_of = buffer_extend(places, count * sizeof *place_of);
    if (!sorted || !locations || !place_of)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        sorted[i] = *(const frame_t *)table_key(frames, i);
    qsort(sorted, count, sizeof *sorted, compare_words);
    for (uint32_t i = 0; i < count; i++) {
        locations[i].frame = sorted[i];
        place_of[table_find(frames, &sorted[i], sizeof *sorted)] = i;
    }
    return 0;
}

static int collect_locations(struct names *names)
{
    const struct snapshot_node *const nodes = names->snapshot->nodes.data;
    const size_t count = BUFFER_COUNT(&names->snapshot->nodes, struct snapshot_node);
    uint32_t *const of_node = buffer_extend(&names->node_locations, count * sizeof *of_node);
    if (!of_node)
        return -ENOMEM;
    mark_used_nodes(names->snapshot, of_node);
    CLEANUP(table_free) struct table frames = {0};
    for (size_t i = 0; i < count; i++) {
        if (of_node[i] == UNUSED_NODE)
            continue;
        const int32_t number = table_intern(&frames, &nodes[i].frame, sizeof(frame_t));
        if (number < 0)
            return number;
        of_node[i] = USED_NODE + (uint32_t)number;
    }
    CLEANUP(buffer_free) struct buffer places = {0};
    if (sort_locations(names, &frames, &places) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        if (of_node[i] != UNUSED_NODE)
            of_node[i] = ((const uint32_t *)places.data)[of_node[i] - USED_NODE];
    return 0;
}

static const struct module_info *module_of(const struct snapshot *snapshot, frame_t frame)
{
    const size_t index = (size_t)frame_module(frame) - FRAME_FIRST_MODULE;
    const bool exists = index < BUFFER_COUNT(&snapshot->modules, struct module_info);
    return exists ? (const struct module_info *)snapshot->modules.data + index : NULL;
}

/* Files of different processes, or loaded one after another, may have had the same addresses, and
 * Alloy tells stacks apart by address alone. The main executable, then the elder, stays put. */
static bool must_move(const struct snapshot *snapshot, const struct module_info *module)
{
    const struct module_info *const modules = snapshot->modules.data;
    if (module == modules || module->kind != MODULE_ELF)
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->modules, struct module_info); i++)
        if (modules[i].kind == MODULE_ELF && (i == 0 || modules[i].serial < module->serial) &&
            modules[i].start < module->limit && module->start < modules[i].limit)
            return true;
    return false;
}

static int add_mapping(struct names *names, const struct module_info *module)
{
    struct mapping mapping = {.start = MADE_UP_START, .limit = MADE_UP_LIMIT};
    if (module) {
        const uint64_t places = (MADE_UP_START >> FRAME_OFFSET_BITS) - 1;
        const uint64_t place = must_move(names->snapshot, module) ? 1 + module->serial % places : 0;
        const uint64_t shift = place << FRAME_OFFSET_BITS;
        mapping = (struct mapping){module, module->start + shift, module->limit + shift,
                                   module->file_offset, module->bias + shift};
    }
    return buffer_append(&names->mappings, &mapping, sizeof mapping);
}

/* A file may have code outside the one mapping that its module records. */
static void widen_mapping(struct mapping *mapping, uint64_t address)
{
    const uint64_t page = address / PAGE_BYTES * PAGE_BYTES;
    if (mapping->limit <= mapping->start)
        mapping->start = mapping->limit = page;
    if (address < mapping->start) {
        mapping->file_offset -= MINIMUM(mapping->file_offset, mapping->start - page);
        mapping->start = page;
    }
    if (address >= mapping->limit)
        mapping->limit = page + PAGE_BYTES;
}

/* Splits "NAME\nFILE\nLINE" in our copy of the text. */
static struct symbol_line read_text_frame(struct names *names, uint64_t offset)
{
    char *rest = offset < names->text.size ? (char *)names->text.data + offset : NULL;
    const char *const name = strsep(&rest, "\n");
    const char *const file = strsep(&rest, "\n");
    return (struct symbol_line){.name = name && *name ? name : marker_name(MARKER_NONE),
                                .system_name = "",
                                .file = file ? file : "",
                                .line = rest ? (uint32_t)strtoul(rest, NULL, 10) : 0};
}

static void make_up_location(struct names *names, struct location *location)
{
    const uint64_t offset = frame_offset(location->frame);
    if (frame_module(location->frame) == FRAME_TEXT) {
        const char *const text = snapshot_text(names->snapshot, offset);
        const uint64_t first = MADE_UP_START + PAGE_BYTES;
        location->address = first + hash_bytes(text, strlen(text)) % (MADE_UP_LIMIT - first);
        location->made_up = read_text_frame(names, offset);
    } else {
        const bool known = frame_module(location->frame) == FRAME_MARKER && offset < MARKER_COUNT;
        const enum marker marker = known ? (enum marker)offset : MARKER_NONE;
        location->address = MADE_UP_START + marker;
        location->made_up = (struct symbol_line){marker_name(marker), "", .file = ""};
    }
    location->symbol = (struct symbol){.lines = &location->made_up, .count = 1};
}

/* Places the locations that have a module, or else those that have none. */
static int place_locations(struct names *names, bool with_module)
{
    struct location *const locations = names->locations.data;
    for (size_t i = 0; i < BUFFER_COUNT(&names->locations, struct location); i++) {
        const struct module_info *const module = module_of(names->snapshot, locations[i].frame);
        if ((module != NULL) != with_module)
            continue;
        size_t count = BUFFER_COUNT(&names->mappings, struct mapping);
        if (count == 0 || ((struct mapping *)names->mappings.data)[count - 1].module != module) {
            if (add_mapping(names, module) < 0)
                return -ENOMEM;
            count++;
        }
        struct mapping *const mapping = (struct mapping *)names->mappings.data + count - 1;
        locations[i].mapping = (uint32_t)count - 1;
        if (module) {
            locations[i].address = frame_offset(locations[i].frame) + mapping->bias;
            widen_mapping(mapping, locations[i].address);
        } else {
            make_up_location(names, &locations[i]);
        }
    }
    return 0;
}

int names_collect(struct names *names, const struct snapshot *snapshot)
{
    names->snapshot = snapshot;
    if (buffer_append(&names->text, snapshot->text.data, snapshot->text.size) < 0 ||
        collect_locations(names) < 0 ||
        (snapshot->modules.size > 0 && add_mapping(names, snapshot->modules.data) < 0) ||
        place_locations(names, true) < 0)
        return -ENOMEM;
    return place_locations(names, false);
}

/* A JIT for C++ or Rust gives the names that a linker would see, and no file. */
static void demangle_made_up(struct names *names, struct symbol_line *line)
{
    if (line->name[0] != '_' || line->file[0])
        return;
    char name[SYMBOL_NAME_MAX];
    readable_name(line->name, name);
    const char *const kept = pool_string(&names->demangled, name);
    if (kept) {
        line->system_name = line->name;
        line->name = kept;
    }
}

bool names_resolve(struct names *names, struct symbolizer *symbolizer, int64_t deadline_ns,
                   int64_t pause_ns)
{
    const size_t count = BUFFER_COUNT(&names->locations, struct location);
    while (names->resolved < count) {
        struct location *const location =
            (struct location *)names->locations.data + names->resolved++;
        const struct module_info *const module = module_of(names->snapshot, location->frame);
        if (module && names->known)
            names->known->find(names->known, module, frame_offset(location->frame),
                               &location->symbol);
        else if (module)
            location->symbol =
                symbolizer_find(symbolizer, module, frame_offset(location->frame), deadline_ns);
        else
            demangle_made_up(names, &location->made_up);
        names->shortfalls[location->symbol.shortfall]++;
        if (pause_ns != INT64_MAX && monotonic_ns() >= pause_ns)
            break;
    }
    if (names->resolved == count && !names->known)
        symbolizer_close_files(symbolizer);
    return names->resolved == count;
}

/* The paths of the first few modules that have a shortfall, and how many others do. */
static void list_modules(const struct names *names, enum shortfall shortfall, char list[LIST_BYTES])
{
    const struct location *const locations = names->locations.data;
    const struct module_info *last = NULL;
    size_t count = 0;
    int length = 0;
    for (size_t i = 0; i < names->resolved; i++) {
        const struct module_info *const module = module_of(names->snapshot, locations[i].frame);
        if (locations[i].symbol.shortfall != shortfall || !module || module == last)
            continue;
        last = module;
        if (count++ < LISTED_MODULES_MAX)
            length += snprintf(list + length, LIST_BYTES - (size_t)length, "%s%.*s",
                               count > 1 ? ", " : "", LISTED_PATH_MAX,
                               module->path + MAXIMUM(strlen(module->path), LISTED_PATH_MAX) -
                                   LISTED_PATH_MAX);
    }
    if (count > LISTED_MODULES_MAX)
        (void)snprintf(list + length, LIST_BYTES - (size_t)length, " and %zu more",
                       count - LISTED_MODULES_MAX);
}

int names_explain_shortfalls(const struct names *names, struct snapshot *snapshot)
{
    for (enum shortfall shortfall = SHORTFALL_COUNT - 1; shortfall > SHORTFALL_NONE; shortfall--) {
        if (names->shortfalls[shortfall] == 0)
            continue;
        char list[LIST_BYTES] = "";
        list_modules(names, shortfall, list);
        if (snapshot_add_comment(snapshot, "%s: %zu of %zu locations %s. They are in %s",
                                 explanations[shortfall].cause, names->shortfalls[shortfall],
                                 names->resolved, explanations[shortfall].effect, list) < 0)
            return -ENOMEM;
    }
    return 0;
}

void names_free(struct names *names)
{
    buffer_free(&names->locations);
    buffer_free(&names->mappings);
    buffer_free(&names->node_locations);
    buffer_free(&names->text);
    pool_free(&names->demangled);
    *names = (struct names){0};
}
