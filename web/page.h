/* The files of the index and the flame-graph page, which are built into the web module. */
#pragma once

#include "collector/base/common.h"

/* Everything that it points to is static. */
struct page_asset {
    const void *bytes;
    size_t size;
    const char *content_type;
};

/* `path` is what follows /debug/pprof/: "" is the index and "ui" the flame-graph page. */
bool page_find(const char *path, struct page_asset *asset);
