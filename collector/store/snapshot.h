/* A profile before it has names: a private copy of part of the store, which its owner may read
 * on any thread. Zero one and fill it with the snapshot_add functions. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/channel/frame.h"
#include "collector/channel/kind.h"
#include "collector/channel/span.h"

enum { SNAPSHOT_NO_NODE = -1 };

/* A node's caller always comes before it. */
struct snapshot_node {
    frame_t frame;  /* module FRAME_FIRST_MODULE + i is modules[i]; text is in `text` */
    int32_t caller; /* or SNAPSHOT_NO_NODE */
};

struct snapshot_sample {
    int32_t node; /* the leaf */
    int32_t pid;
    uint32_t thread; /* in `text`: the thread's name, or empty */
    uint32_t labels; /* in `text`: "key=value\n" for each string label, `state` among them */
    uint64_t key;
    int64_t values[SAMPLE_VALUES]; /* see enum profile_kind */
};

struct symbol;

/* The names of a snapshot that was read from a store or a file, whose modules cannot be opened. */
struct snapshot_names {
    void (*find)(const struct snapshot_names *names, const struct module_info *module,
                 uint64_t offset, struct symbol *symbol);
    void (*destroy)(struct snapshot_names *names);
};

struct snapshot {
    enum profile_kind kind;
    int64_t time_unix_ns;
    int64_t duration_ns;
    int64_t period;               /* nanoseconds for CPU and wall, bytes for the heap, else 1 */
    struct buffer nodes;          /* struct snapshot_node */
    struct buffer samples;        /* struct snapshot_sample */
    struct buffer modules;        /* struct module_info; the first is the main executable */
    struct buffer text;           /* strings from the host: any bytes but NUL */
    struct buffer comments;       /* strings, end to end */
    struct snapshot_names *names; /* its own, or null */
};

/* Modules that no process maps any more, and whose files are held only for their frames' names. */
struct unmapped_modules {
    struct buffer modules; /* struct module_info */
    struct buffer frames;  /* frame_t, numbered as in a snapshot; unsorted, and with repeats */
};

/* These return the new element's index or offset, or -ENOMEM. */
int32_t snapshot_add_node(struct snapshot *snapshot, frame_t frame, int32_t caller);
int32_t snapshot_add_sample(struct snapshot *snapshot, const struct snapshot_sample *sample);
int32_t snapshot_add_module(struct snapshot *snapshot, const struct module_info *module);
int32_t snapshot_add_text(struct snapshot *snapshot, const char *text);
/* A text that has a span's labels, and then those of the text at `labels`. */
int32_t snapshot_add_span_labels(struct snapshot *snapshot, const struct trace_span *span,
                                 uint32_t labels);
PRINTF_LIKE(2, 3) int32_t snapshot_add_comment(struct snapshot *snapshot, const char *format, ...);

static inline const char *snapshot_text(const struct snapshot *snapshot, uint64_t offset)
{
    return offset < snapshot->text.size ? (const char *)snapshot->text.data + offset : "";
}

/* Frees what the snapshot holds and leaves it empty. */
void snapshot_free(struct snapshot *snapshot);
