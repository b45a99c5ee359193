/* For storing and pushing: keeps a subscription for each service in the runtime directory. */
#pragma once

#include "daemon/push/client.h"
#include "daemon/serve/catalog.h"
#include "web/loop.h"

struct subscriptions;

/* It stores to the catalog's disk, if any. Null, with errno set, if it cannot start. */
struct subscriptions *subscriptions_new(struct loop *loop, struct catalog *catalog,
                                        struct push_client *push);
/* Accepts null. */
void subscriptions_free(struct subscriptions *subscriptions);
/* The Unix time from which a live service can be trusted to hold its own history. `*is_current`
 * tells whether the store has its latest. */
int64_t subscriptions_held_since_ns(const struct subscriptions *subscriptions,
                                    const struct service *service, bool *is_current);
