/* Where one process's live blocks were allocated. A site is a node in a store of the process's own,
 * since the leader's may be elsewhere, and may be replaced while the blocks live on. Node 0 stands
 * for stacks that there was no room to keep. */
#pragma once

#include "collector/base/estimate.h"
#include "collector/store/store.h"

struct site {
    struct weight live;      /* while they are being counted */
    struct weight allocated; /* what the leader has been told of, at least */
};

/* Zero it, and set `store.modules`. */
struct sites {
    struct store store;
    struct buffer table; /* struct site, by node */
    uint32_t swept_count;
    bool held[MODULES_MAX]; /* the modules that it has a reference to */
};

/* Room for a site's stack. */
struct site_text {
    frame_t frames[SAMPLE_FRAMES_MAX + 1];
    char text[SAMPLE_TEXT_MAX];
};

uint32_t sites_intern(struct sites *sites, const struct sample *sample);
/* Null if there is no memory. Valid until the next call. */
struct site *sites_get(struct sites *sites, uint32_t node);
/* Sets the stack, thread, labels and key of a zeroed sample. They last until `sites` changes. */
void sites_describe(const struct sites *sites, uint32_t node, struct site_text *room,
                    struct sample *sample);

bool sites_need_sweep(const struct sites *sites);
/* Keeps the sites that are marked in `store.tree`. */
void sites_sweep(struct sites *sites);
void sites_free(struct sites *sites);
