/* Reads a pprof file, whoever wrote it, gzipped or not. The bytes may be anything. */
#pragma once

#include "proto/output.h"
#include "proto/types.h"

/* Both before and after decompression. It is the most that pprofd writes. */
#define PPROF_FILE_BYTES_MAX OUTPUT_BYTES_MAX

enum { VALUE_NAME_MAX = 128 };

/* Zero one to begin. It points into itself, so it must not be moved. */
struct pprof_file {
    struct snapshot snapshot; /* with its names; the values are the file's own */
    /* The file's sample types, under the name of the route that they look like. It is neither
     * windowed nor cumulative, since there is only this one profile. */
    struct profile_type type;
    char value_names[SAMPLE_VALUES + 1][2][VALUE_NAME_MAX]; /* the last is the period's */
};

/* The caller frees the file whatever the result. -EBADMSG if it is no profile or a damaged one, and
 * -EFBIG past a limit. `name` is what the reason calls it. */
int pprof_file_parse(const void *bytes, size_t size, const char *name, struct pprof_file *file,
                     struct reason *why);
/* The same for a path, which may be a pipe's. */
int pprof_file_read(const char *path, struct pprof_file *file, struct reason *why);
void pprof_file_free(struct pprof_file *file);

/* The file's type as another route would show it, as `allocs` does a heap profile. False if the
 * file is not of that route's kind. */
bool pprof_file_type_as(const struct pprof_file *file, const struct profile_type *route,
                        struct profile_type *type);
