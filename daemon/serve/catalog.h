/* The services in the runtime directory and in the store, as of the last scan. */
#pragma once

#include "daemon/serve/claims.h"

enum { SERVICES_MAX = 4096, SERVICES_PER_USER_MAX = 512 };

struct catalog {
    const char *path;            /* null for a store alone */
    struct disk *disk;           /* or null */
    struct buffer stored;        /* struct stored_service */
    struct reason store_trouble; /* why that is empty, if it could not be read */
    int directory_fd;
    struct service *services; /* by name; valid until the next scan */
    size_t count;
    size_t forbidden_count; /* sockets that we may not use */
    size_t excess_count;    /* sockets past the limits */
    size_t twin_count;      /* sockets that would have another's target */
    int64_t scanned_ns;
    struct claims claims;
};

/* Both must outlive the catalog. */
struct catalog *catalog_new(const char *path, struct disk *disk);
void catalog_free(struct catalog **catalog);
/* A directory that does not exist holds no services. */
int catalog_scan(struct catalog *catalog, struct reason *why);
/* Null if no service answers to `target`. That may be empty for a store of one service. */
const struct service *catalog_find(const struct catalog *catalog, const char *target);
/* Whether the list is empty or lacks something, and if so what to tell a person. */
bool catalog_describe_gaps(const struct catalog *catalog, struct reason *note);
