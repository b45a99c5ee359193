/* From a snapshot to the bytes of an answer: merge, fit, name, write, compress. */
#pragma once

#include "collector/symbol/symbolizer.h"
#include "proto/fit.h"
#include "proto/otlp.h"
#include "proto/output.h"
#include "proto/types.h"

/* Pyroscope refuses a profile beyond either; the size is before compression. */
enum { FITTED_SAMPLES_MAX = 16000 };
#define FITTED_PPROF_BYTES_MAX (2 * MIB)
#define FITTED_TEXT_BYTES_MAX (16 * MIB)

enum profile_format {
    FORMAT_PPROF,
    FORMAT_FOLDED,
    FORMAT_GROUPED,     /* debug=1, of a type that is not windowed */
    FORMAT_THREAD_DUMP, /* debug=2, of PROFILE_THREADS; never fitted */
    FORMAT_OTLP,        /* not compressed */
};

static inline bool format_is_binary(enum profile_format format)
{
    return format == FORMAT_PPROF || format == FORMAT_OTLP;
}

struct render_options {
    const struct profile_type *type;
    enum profile_format format;
    int value_index;         /* the one that FORMAT_FOLDED shows */
    bool full;               /* do not fit */
    bool omits_stacks;       /* from FORMAT_THREAD_DUMP, which then needs no names */
    struct trace_span trace; /* a filter */
};

struct render_job {
    struct render_options options;
    const struct snapshot *snapshot;
    const struct snapshot *baseline;  /* to subtract, or null */
    struct fit_plan *plan;            /* or null */
    struct symbolizer *symbolizer;    /* may be null if the snapshot has its names */
    int64_t deadline_ns;              /* for names, on the monotonic clock */
    const struct otlp_origin *origin; /* for FORMAT_OTLP */
};

struct rendering {
    struct output output;
    bool fitted;
    bool hurried;
};

/* Fills a zeroed rendering, whose output the caller frees whatever the result. -EFBIG past
 * OUTPUT_BYTES_MAX. */
int render_profile(const struct render_job *job, struct rendering *rendering);
