/* Where live heap blocks were allocated: the gatherer's site_store. A site is a node in a store of
 * its own, since the one that serves requests may be in another process, and may be replaced while
 * the blocks live on. */
#pragma once

#include "collector/gather/gatherer.h"
#include "collector/store/store.h"

/* Zeroed, it is empty. */
struct sites {
    struct store store;
    uint32_t swept_count;
    bool held[MODULES_MAX]; /* the modules that it has pinned */
    /* Room for the site that was last described. */
    frame_t frames[SAMPLE_FRAMES_MAX + 1];
    char text[SAMPLE_TEXT_MAX];
};

struct site_store sites_open(struct sites *sites, struct modules *modules);
void sites_free(struct sites *sites);
