#include "proto/chunk_names.h"

#include "collector/base/clock.h"
#include "collector/store/timeline.h"
#include "proto/chunk_arguments.h"
#include "proto/chunk_shortfalls.h"
#include "proto/names.h"

#include <errno.h>
#include <string.h>

/* By a file's own addresses, so that it is the same mapping in every run. */
static uint64_t intern_mapping(struct chunk *chunk, const struct module_info *module)
{
    char build_id[BUILD_ID_TEXT_MAX];
    build_id_format(module->build_id, module->build_id_size, build_id);
    struct chunk_mapping mapping = {.is_generated = module->kind != MODULE_ELF,
                                    .start = module->start - module->bias,
                                    .limit = module->limit - module->bias,
                                    .file_offset = module->file_offset};
    mapping.path = chunk_intern_text(chunk, module->path);
    mapping.build_id = chunk_intern_text(chunk, build_id);
    return chunk_intern(chunk, CHUNK_MAPPINGS, &mapping);
}

/* The outermost line is the physical function, however many are passed over. */
static uint64_t intern_lines(struct chunk *chunk, const struct symbol *symbol)
{
    const uint32_t count = MINIMUM(symbol->count, (uint32_t)CHUNK_INLINED_MAX);
    uint64_t number = 0;
    for (uint32_t i = count; i-- > 0;) {
        const struct symbol_line *const from =
            &symbol->lines[i + 1 < count ? i : symbol->count - 1];
        struct chunk_line line = {
            .line = from->line, .start_line = from->start_line, .inlined_in = number};
        line.name = chunk_intern_text(chunk, from->name);
        line.system_name = chunk_intern_text(chunk, from->system_name);
        line.file = chunk_intern_text(chunk, from->file);
        number = chunk_intern(chunk, CHUNK_LINES, &line);
    }
    return number;
}

static uint64_t shortfall_index(enum shortfall shortfall)
{
    for (size_t i = 0; i < COUNT_OF(chunk_shortfalls); i++)
        if (chunk_shortfalls[i] == shortfall)
            return i;
    return CHUNK_SHORTFALL_EARLY;
}

/* The locations come by module, so each mapping is interned once. */
static void intern_locations(struct chunk *chunk, const struct names *names, uint64_t *numbers)
{
    const struct location *const locations = names->locations.data;
    const struct mapping *const mappings = names->mappings.data;
    struct chunk_location row = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&names->locations, struct location); i++) {
        const struct module_info *const module = mappings[locations[i].mapping].module;
        if (i == 0 || locations[i].mapping != locations[i - 1].mapping)
            row.mapping = module ? intern_mapping(chunk, module) : 0;
        row.address = module ? frame_offset(locations[i].frame) : 0;
        row.line = intern_lines(chunk, &locations[i].symbol);
        row.shortfall = shortfall_index(locations[i].symbol.shortfall);
        numbers[i] = chunk_intern(chunk, CHUNK_LOCATIONS, &row);
    }
}

struct stacks {
    const struct names *names;
    const uint64_t *locations; /* what each of its locations became */
    uint64_t *nodes;           /* and each of its snapshot's nodes, or 0 */
};

static uint64_t intern_stack(struct chunk *chunk, const struct stacks *stacks, int32_t leaf)
{
    int32_t missing[CHUNK_STACK_MAX];
    size_t count = 0;
    int32_t node = leaf;
    for (; node >= 0 && stacks->nodes[node] == 0 && count < COUNT_OF(missing);
         node = names_caller(stacks->names, node))
        missing[count++] = node;
    uint64_t number = node >= 0 ? stacks->nodes[node] : 0;
    while (count > 0) {
        node = missing[--count];
        const struct chunk_node row = {stacks->locations[names_location_index(stacks->names, node)],
                                       number};
        number = stacks->nodes[node] = chunk_intern(chunk, CHUNK_NODES, &row);
    }
    return number;
}

static void add_entries(struct chunk *chunk, const struct news *news, const struct stacks *stacks)
{
    const struct snapshot *const snapshot = &news->snapshot;
    const struct snapshot_sample *const samples = snapshot->samples.data;
    const struct news_span *const spans = news->spans.data;
    for (size_t i = 0; i < BUFFER_COUNT(&news->spans, struct news_span); i++) {
        struct chunk_site site = {.series = spans[i].series,
                                  .pid = (uint32_t)samples[i].pid,
                                  .key = samples[i].key,
                                  .span = spans[i].of_trace};
        site.node = intern_stack(chunk, stacks, samples[i].node);
        site.thread = chunk_intern_text(chunk, snapshot_text(snapshot, samples[i].thread));
        site.labels = chunk_intern_text(chunk, snapshot_text(snapshot, samples[i].labels));
        /* News sums every series over its seconds, but a chunk holds this one as a level. */
        const int64_t divisor = site.series == SERIES_RESIDENT ? MAXIMUM(spans[i].seconds, 1) : 1;
        const struct chunk_entry entry = {chunk_intern(chunk, CHUNK_SITES, &site),
                                          MAXIMUM(spans[i].first_second, 0),
                                          spans[i].seconds,
                                          {samples[i].values[0] / divisor, samples[i].values[1]}};
        chunk_append(chunk, CHUNK_ENTRIES, &entry);
    }
}

static void add_state(struct chunk *chunk, const struct news *news,
                      const struct chunk_origin *origin)
{
    char command[RUN_COMMAND_MAX] = "";
    for (size_t i = 0; i + 1 < MINIMUM(origin->command_line_size, sizeof command); i++)
        command[i] = (char)(origin->command_line[i] ? origin->command_line[i] : ' ');
    const struct buffer *const modules = &news->snapshot.modules;
    struct chunk_state state = {.since_ms = news->since_unix_ns / MILLISECOND_NS,
                                .until_ms = news->until_unix_ns / MILLISECOND_NS,
                                .clock_offset_ms = news->clock_offset_ns / MILLISECOND_NS,
                                .restates_live = news->restates_live,
                                .is_idle = news->is_idle,
                                .pid = (uint32_t)origin->pid,
                                .kinds = origin->kinds,
                                .hz = (uint64_t)origin->hz,
                                .heap_rate_bytes = (uint64_t)origin->heap_rate_bytes};
    state.program = modules->size > 0 ? intern_mapping(chunk, modules->data) : 0;
    state.command = chunk_intern_text(chunk, command);
    state.arguments =
        chunk_intern_arguments(chunk, origin->command_line, origin->command_line_size);
    chunk_append(chunk, CHUNK_STATES, &state);
}

int chunk_from_news(const struct news *news, const struct chunk_origin *origin,
                    struct symbolizer *symbolizer, int64_t deadline_ns, struct chunk *chunk)
{
    CLEANUP(names_free) struct names names = {0};
    if (names_collect(&names, &news->snapshot) < 0)
        return -ENOMEM;
    names_resolve(&names, symbolizer, deadline_ns, INT64_MAX);
    const size_t location_count = BUFFER_COUNT(&names.locations, struct location);
    const size_t node_count = BUFFER_COUNT(&news->snapshot.nodes, struct snapshot_node);
    CLEANUP(free_pointer)
    uint64_t *numbers = calloc(location_count + node_count + 1, sizeof *numbers);
    if (!numbers)
        return -ENOMEM;
    intern_locations(chunk, &names, numbers);
    add_entries(chunk, news, &(struct stacks){&names, numbers, numbers + location_count});
    add_state(chunk, news, origin);
    return chunk->error;
}
