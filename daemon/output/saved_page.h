/* The flame-graph page as one file, with a profile inside. It needs no server and no network. */
#pragma once

#include "proto/output.h"
#include "proto/types.h"

struct saved_page {
    const char *name; /* of the service */
    pid_t pid;
    const struct profile_type *type;
    const char *description;
    const struct buffer *profile; /* gzipped pprof */
};

void saved_page_write(const struct saved_page *page, struct output *output);
