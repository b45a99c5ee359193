/* The names and addresses of the frames that a snapshot's samples use. */
#pragma once

#include "collector/store/snapshot.h"
#include "collector/symbol/pool.h"
#include "collector/symbol/symbolizer.h"

/* Markers and a runtime's frames lie in a mapping of their own, beyond any real address. */
#define MADE_UP_START (UINT64_C(0x7fff) << FRAME_OFFSET_BITS)
#define MADE_UP_LIMIT (UINT64_C(0x7fffffffffff0000))

struct mapping {
    const struct module_info *module; /* null for the made-up mapping */
    uint64_t start;
    uint64_t limit;
    uint64_t file_offset;
    uint64_t bias;
};

/* One distinct frame. */
struct location {
    frame_t frame;
    uint64_t address; /* inside its mapping, and the same from one profile to the next */
    uint32_t mapping;
    struct symbol symbol;
    struct symbol_line made_up; /* what `symbol` points to for a frame with no module */
};

/* Zero one to begin. It points into its snapshot, and into the symbolizer until that is trimmed. */
struct names {
    const struct snapshot *snapshot;
    const struct snapshot_names *known; /* if it is set, no symbolizer is asked */
    struct buffer locations;            /* struct location, by module and offset */
    struct buffer mappings;             /* struct mapping: the main executable, then those in use */
    struct buffer node_locations;       /* uint32_t for each node in use */
    struct buffer text;
    struct pool demangled;              /* the names of generated code */
    size_t resolved;                    /* locations that have their symbol */
    size_t shortfalls[SHORTFALL_COUNT]; /* how many of them have each */
};

/* Lists the locations and mappings, as yet without symbols. */
int names_collect(struct names *names, const struct snapshot *snapshot);
/* Finds symbols until all are found, and returns true, or until `pause_ns`. Past `deadline_ns`
 * they are hurried. Both are on the monotonic clock. */
bool names_resolve(struct names *names, struct symbolizer *symbolizer, int64_t deadline_ns,
                   int64_t pause_ns);
/* Adds a comment for each kind of shortfall that some location has. */
int names_explain_shortfalls(const struct names *names, struct snapshot *snapshot);
void names_free(struct names *names);

static inline uint32_t names_location_index(const struct names *names, int32_t node)
{
    return ((const uint32_t *)names->node_locations.data)[node];
}

static inline const struct location *names_location(const struct names *names, int32_t node)
{
    return (const struct location *)names->locations.data + names_location_index(names, node);
}

static inline int32_t names_caller(const struct names *names, int32_t node)
{
    return ((const struct snapshot_node *)names->snapshot->nodes.data)[node].caller;
}
