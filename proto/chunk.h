/* A chunk is a stretch of one service's history with its names, which needs nothing else to be
 * read. It is what a store on disk holds, and what a service sends to `pprofd serve`.
 *
 * It is a few tables, whose rows are words. Rows are numbered from 1, and 0 stands for none, or for
 * the empty text. A row refers only to earlier rows of its own table, and to earlier tables. */
#pragma once

#include "collector/channel/span.h"
#include "collector/store/series.h"
#include "proto/table.h"

/* Stores on disk hold these numbers and the order of each row's members, so new ones go last. */
enum chunk_table {
    CHUNK_TEXTS,
    CHUNK_MAPPINGS,
    CHUNK_LINES,
    CHUNK_LOCATIONS,
    CHUNK_NODES,
    CHUNK_SITES,
    CHUNK_ENTRIES,
    CHUNK_STATES,
    CHUNK_TABLE_COUNT,
};

enum { CHUNK_COLUMNS_MAX = 12, CHUNK_INLINED_MAX = 128, CHUNK_STACK_MAX = 1024 };

/* Seconds of Unix time are below this, so that no arithmetic on them overflows, in nanoseconds
 * either. That is the year 2242. */
#define CHUNK_SECOND_LIMIT (INT64_C(1) << 33)

struct chunk_mapping {
    uint64_t path;     /* a text */
    uint64_t build_id; /* a text, in hexadecimal */
    uint64_t is_generated;
    uint64_t start;
    uint64_t limit;
    uint64_t file_offset;
};

struct chunk_line {
    uint64_t name; /* these three are texts */
    uint64_t system_name;
    uint64_t file;
    uint64_t line;
    uint64_t start_line;
    uint64_t inlined_in; /* a line */
};

struct chunk_location {
    uint64_t mapping; /* none for a frame in brackets, or a runtime's */
    uint64_t address;
    uint64_t line;      /* the innermost */
    uint64_t shortfall; /* see chunk_shortfalls.h */
};

struct chunk_node {
    uint64_t location;
    uint64_t caller;
};

/* All that tells one sample from another. */
struct chunk_site {
    uint64_t series;
    uint64_t node; /* the leaf */
    uint64_t pid;
    uint64_t thread; /* these two are texts, as in struct snapshot_sample */
    uint64_t labels;
    uint64_t key;
    struct trace_span span; /* or none. Early writers left it out. */
};

/* See struct news_span. */
struct chunk_entry {
    uint64_t site;
    int64_t first_second;
    int64_t seconds;
    int64_t values[2];
};

/* What the chunk says of itself and of its process. The last row counts. */
struct chunk_state {
    int64_t since_ms; /* the time that it covers, as Unix time */
    int64_t until_ms;
    int64_t clock_offset_ms; /* this and the next two are as in struct news */
    uint64_t restates_live;
    uint64_t is_idle;
    uint64_t pid;
    uint64_t program; /* a mapping */
    uint64_t command; /* a text: the start of the arguments, with spaces between them */
    uint64_t kinds;   /* bit (1 << kind) for each profile that is on */
    uint64_t hz;
    uint64_t heap_rate_bytes;
    uint64_t arguments; /* a text, as in chunk_arguments.h. Early writers left it out. */
};

/* Zeroed, it is empty. The first failure sticks, and later additions give row 0. */
struct chunk {
    struct buffer rows[CHUNK_TABLE_COUNT]; /* a text's row is its offset in `text` */
    struct buffer text;
    struct table indexes[CHUNK_TABLE_COUNT];
    int error; /* 0, -ENOMEM, or -EFBIG past a table's limit */
};

struct chunk_schema {
    size_t columns;
    size_t rows_max;
    /* For each column that holds a row's number, that row's table plus one. */
    uint8_t refers_to[CHUNK_COLUMNS_MAX];
};

extern const struct chunk_schema chunk_schemas[CHUNK_TABLE_COUNT];

static inline size_t chunk_count(const struct chunk *chunk, enum chunk_table table)
{
    return chunk->rows[table].size / (chunk_schemas[table].columns * sizeof(uint64_t));
}

/* Row 0 is all zeros. Valid until the table changes. */
const void *chunk_row(const struct chunk *chunk, enum chunk_table table, uint64_t number);
const char *chunk_text(const struct chunk *chunk, uint64_t number);
const struct chunk_state *chunk_state(const struct chunk *chunk);

#define FOR_EACH_CHUNK_ENTRY(entry, chunk)                                                         \
    for (const struct chunk_entry *entry = (chunk)->rows[CHUNK_ENTRIES].data,                      \
                                  *end_ = entry ? entry + chunk_count(chunk, CHUNK_ENTRIES)        \
                                                : NULL;                                            \
         entry != end_; entry++)

bool chunk_has_spans(const struct chunk *chunk);

static inline const struct chunk_site *chunk_site_of(const struct chunk *chunk,
                                                     const struct chunk_entry *entry)
{
    return chunk_row(chunk, CHUNK_SITES, entry->site);
}

/* These return the number of an equal row, which they add if there is none. They and the next are
 * not for a chunk that was decoded, which has no indexes. */
uint64_t chunk_intern(struct chunk *chunk, enum chunk_table table, const void *row);
uint64_t chunk_intern_text(struct chunk *chunk, const char *text);
/* Adds its values to those of the entry with the same site and seconds. Not with chunk_append. */
void chunk_sum(struct chunk *chunk, const struct chunk_entry *entry);
/* Adds a row to CHUNK_ENTRIES or CHUNK_STATES, whatever is there. */
void chunk_append(struct chunk *chunk, enum chunk_table table, const void *row);
/* An entry of SERIES_COMMENT, by chunk_sum. */
void chunk_sum_comment(struct chunk *chunk, uint64_t kind, const char *text, int64_t first_second,
                       int64_t seconds);
/* Roughly, with its indexes. */
size_t chunk_memory_bytes(const struct chunk *chunk);
void chunk_free(struct chunk *chunk);

/* The part of an entry that lies within [from, to). False if there is none. However an entry is
 * cut, its parts add up to it. The values of SERIES_RESIDENT are not for this. */
bool chunk_entry_cut(const struct chunk_entry *entry, int64_t from_second, int64_t to_second,
                     struct chunk_entry *part);

/* Zero it and set the first two members. `from` must not change meanwhile. */
struct chunk_copier {
    struct chunk *to;
    const struct chunk *from;
    struct buffer numbers[CHUNK_TABLE_COUNT]; /* uint32_t: what each row became, or 0 */
    bool drops_spans;                         /* of the sites that it copies from now on */
};

/* Interns a row and all that it refers to, and returns its new number. */
uint64_t chunk_copy(struct chunk_copier *copier, enum chunk_table table, uint64_t number);
/* The last state, with its references copied, for the caller to append. */
struct chunk_state chunk_copy_state(struct chunk_copier *copier);
void chunk_copier_free(struct chunk_copier *copier);
