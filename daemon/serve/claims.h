/* Decides which user's service a plain name stands for.
 *
 * Any user can call a service anything. Of the users who claim a name, it goes to the most
 * trusted: root, then the daemon's own user, then a system account, then anyone else; among equals,
 * to the first. The holder keeps it while absent for a time, so it cannot be taken in a restart. */
#pragma once

#include "daemon/serve/service.h"

enum { CLAIMS_MAX = 4096, CLAIM_KEPT_SECONDS = 600 };

/* Starts zeroed. */
struct claims {
    size_t count;
    struct claim {
        char name[SERVICE_NAME_MAX];
        uid_t holder;
        int64_t seen_ns;
    } items[CLAIMS_MAX];
};

/* Sorts the services by name, then by the strength of their claim, and sets `holds_name`. */
void claims_settle(struct claims *claims, struct service *services, size_t count, int64_t now_ns);
