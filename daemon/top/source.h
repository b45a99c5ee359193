/* One profile from a server, a store or a file, added up by function. */
#pragma once

#include "daemon/output/functions.h"
#include "daemon/top/request.h"
#include "proto/pprof_file.h"

enum source_kind { SOURCE_FILE, SOURCE_STORE, SOURCE_SERVER };

/* Zero one to begin. It points into itself. */
struct source {
    struct profile_type type;
    struct snapshot merged; /* for its times, period and comments */
    struct functions functions;
    /* What those point into. */
    struct pprof_file file;
    struct snapshot stored;
    struct names names;
    struct symbolizer *symbolizer; /* or null */
};

/* A name that is neither a path that exists nor like an address is a missing file's. */
enum source_kind source_kind_of(const char *name);

/* The caller frees the source whatever the result. The reason may hold any bytes. */
int source_read(const struct top_request *request, struct source *source, struct reason *why);
void source_free(struct source *source);
